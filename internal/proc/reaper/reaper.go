//go:build unix

package reaper

import (
	"encoding/gob"
	"errors"
	"os"
	"strconv"
	"syscall"
	"time"
)

// Name, as the only argument of a process, makes it a reaper.
const Name = "tenure-reaper"

// spared, in the environment of a cleanup command, exempts it from KillMarked.
const spared = "TENURE_CLEANUP=1"

// settleLimit bounds the wait for a process that is stuck in the kernel.
const settleLimit = 5 * time.Second

// maxFiles bounds the descriptors that come with a Request.
const maxFiles = 16

// A Request is sent to a reaper on the socket that is its descriptor 3: one byte
// that carries the program's descriptors, and then this in gob. Without any, the
// program gets the reaper's standard streams.
type Request struct {
	Path, Dir string
	Args, Env []string
	// Namespaces holds the CLONE_NEW flags of those to start the program in.
	Namespaces uintptr
	// Cgroup is the folder of a cgroup to make for the program, if that is allowed.
	Cgroup string
	// Detached gives the program a session, and lets it outlive the socket. The reaper then exits as it did.
	Detached bool
	// ExtraFiles is how many of the reaper's descriptors, from 4 on, follow its standard streams.
	ExtraFiles int
	// Cleanup is a command, by absolute path, to run once the program has exited.
	Cleanup []string
}

// A Reply answers a Request.
type Reply struct {
	Tree  Tree
	Errno syscall.Errno // why the program did not start
}

// An Exit follows the Reply once a program that is not detached, and all that
// it started, has ended. The reaper then awaits another Request.
type Exit struct {
	Status syscall.WaitStatus
	CPU    time.Duration
	// MaxRSS is the system's figure for the largest of all the reaper's programs so far.
	MaxRSS int64
}

// A Tree is a program and all its descendants. Outside Linux it is the program's process group.
type Tree struct {
	Main   int
	Reaper int
	// ReaperBirth tells the reaper from a later process with its number.
	ReaperBirth string
	Cgroup      string // empty if none could be had
	// EarlierCPU is what the reaper's earlier programs have used.
	EarlierCPU time.Duration
}

func init() {
	if len(os.Args) != 1 || os.Args[0] != Name {
		return
	}
	syscall.CloseOnExec(3)
	socket := os.NewFile(3, "socket")
	s := server{encoder: gob.NewEncoder(socket), orders: make(chan order)}
	go s.receive(gob.NewDecoder(socket))
	for o := range s.orders {
		s.serve(o)
	}
	syscall.Exit(0)
}

type server struct {
	encoder *gob.Encoder
	orders  chan order // closed when the owner closes the socket, or dies
}

type order struct {
	Request
	files []uintptr
}

func (s server) receive(decoder *gob.Decoder) {
	defer close(s.orders)
	for {
		rights := make([]byte, syscall.CmsgSpace(4*maxFiles))
		n, size, _, _, err := syscall.Recvmsg(3, make([]byte, 1), rights, 0)
		if errors.Is(err, syscall.EINTR) {
			continue
		}
		var o order
		if err != nil || n == 0 || decoder.Decode(&o.Request) != nil {
			return
		}
		messages, _ := syscall.ParseSocketControlMessage(rights[:size]) // the owner sends nothing else
		for _, message := range messages {
			fds, _ := syscall.ParseUnixRights(&message)
			for _, fd := range fds {
				syscall.CloseOnExec(fd)
				o.files = append(o.files, uintptr(fd))
			}
		}
		s.orders <- o
	}
}

func (s server) serve(o order) {
	attr := &syscall.ProcAttr{Dir: o.Dir, Env: o.Env, Files: o.files, Sys: &syscall.SysProcAttr{Setsid: o.Detached, Setpgid: !o.Detached}}
	if len(o.files) == 0 {
		for fd := 4; fd < 4+o.ExtraFiles; fd++ {
			syscall.CloseOnExec(fd)
			o.files = append(o.files, uintptr(fd))
		}
		attr.Files = append([]uintptr{0, 1, 2}, o.files...)
	}
	before, _ := childrenUsage()
	setDeaf(false) // or the program would inherit it
	tree, err := start(o.Request, attr)
	setDeaf(true)
	for _, fd := range o.files {
		syscall.Close(int(fd))
	}
	tree.EarlierCPU = before
	reply := Reply{Tree: tree}
	errors.As(err, &reply.Errno)
	_ = s.encoder.Encode(reply) // an owner that has died is noticed below
	if err != nil {
		return
	}
	status := s.await(tree, o.Request)
	if len(o.Cleanup) > 0 {
		tree.Resume()
		cleanUp(o.Cleanup)
	}
	tree.finish()
	if o.Detached {
		exitAs(status)
	}
	cpu, maxRSS := childrenUsage()
	_ = s.encoder.Encode(Exit{status, cpu - before, maxRSS})
}

// await returns when the main process has exited, and kills it if the owner goes away first.
func (s server) await(tree Tree, request Request) syscall.WaitStatus {
	if request.Detached {
		return reapUntil(tree.Main)
	}
	exited := make(chan syscall.WaitStatus, 1)
	go func() { exited <- reapUntil(tree.Main) }()
	select {
	case status := <-exited:
		return status
	case <-s.orders:
	}
	if len(request.Cleanup) > 0 {
		// The cleanup may need the others, such as a container's monitor.
		_ = syscall.Kill(tree.Main, syscall.SIGKILL)
	} else {
		tree.Kill()
	}
	select {
	case status := <-exited:
		return status
	case <-time.After(settleLimit):
		return syscall.WaitStatus(syscall.SIGKILL)
	}
}

func exitAs(status syscall.WaitStatus) {
	if !status.Signaled() {
		syscall.Exit(status.ExitStatus())
	}
	// Go's runtime would answer some signals with a stack trace.
	setDeaf(false)
	_ = syscall.Exec("/bin/sh", []string{"sh", "-c", "ulimit -c 0; kill -" + strconv.Itoa(int(status.Signal())) + " $$"}, nil)
	syscall.Exit(128 + int(status.Signal()))
}

func childrenUsage() (cpu time.Duration, maxRSS int64) {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_CHILDREN, &usage)                             // fails only on a bad argument
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), int64(usage.Maxrss) //nolint:unconvert // 32 bits on some systems
}

func cleanUp(command []string) {
	null, err := os.OpenFile(os.DevNull, os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer null.Close()
	attr := &syscall.ProcAttr{Env: append(os.Environ(), spared), Files: []uintptr{null.Fd(), null.Fd(), null.Fd()}}
	if pid, err := syscall.ForkExec(command[0], command, attr); err == nil {
		reapUntil(pid)
	}
}

// reapUntil collects children until the given one has exited.
func reapUntil(main int) syscall.WaitStatus {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if pid == main || errors.Is(err, syscall.ECHILD) {
			return status
		}
	}
}

// settle repeats step until it reports true, or for settleLimit.
func settle(step func() bool) bool {
	for began := time.Now(); !step(); time.Sleep(min(100*time.Microsecond+time.Since(began)/4, 20*time.Millisecond)) {
		if time.Since(began) > settleLimit {
			return false
		}
	}
	return true
}
