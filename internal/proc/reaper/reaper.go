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

// A Request is sent to a new reaper, in gob, on the socket that is its descriptor 3.
// The program gets the reaper's standard streams and working directory.
type Request struct {
	Path      string
	Args, Env []string
	// ExtraFiles is how many descriptors after the socket are the program's, from 3.
	ExtraFiles int
	// Namespaces holds the CLONE_NEW flags of those to start the program in.
	Namespaces uintptr
	// Cgroup is the folder of a cgroup to make for the program, if that is allowed.
	Cgroup string
	// Detached gives the program a session, and lets it outlive the socket.
	Detached bool
	// Cleanup is a command, by absolute path, to run once the program has exited.
	Cleanup []string
}

// A Reply answers a Request.
type Reply struct {
	Tree  Tree
	Errno syscall.Errno // why the program did not start
}

// A Tree is a program and all its descendants. Outside Linux it is the program's process group.
type Tree struct {
	Main   int
	Reaper int
	// ReaperBirth tells the reaper from a later process with its number.
	ReaperBirth string
	Cgroup      string // empty if none could be had
}

func init() {
	if len(os.Args) != 1 || os.Args[0] != Name {
		return
	}
	status, err := serve(os.NewFile(3, "socket"))
	switch {
	case err != nil:
		syscall.Exit(127)
	case status.Signaled():
		// Go's runtime would answer some signals with a stack trace.
		setDeaf(false)
		_ = syscall.Exec("/bin/sh", []string{"sh", "-c", "ulimit -c 0; kill -" + strconv.Itoa(int(status.Signal())) + " $$"}, nil)
		syscall.Exit(128 + int(status.Signal()))
	}
	syscall.Exit(status.ExitStatus())
}

func serve(socket *os.File) (syscall.WaitStatus, error) {
	var request Request
	if err := gob.NewDecoder(socket).Decode(&request); err != nil {
		return 0, err
	}
	files := []uintptr{0, 1, 2}
	syscall.CloseOnExec(3)
	for fd := 4; fd < 4+request.ExtraFiles; fd++ {
		syscall.CloseOnExec(fd)
		files = append(files, uintptr(fd))
	}
	tree, err := start(request, &syscall.ProcAttr{
		Env: request.Env, Files: files,
		Sys: &syscall.SysProcAttr{Setsid: request.Detached, Setpgid: !request.Detached},
	})
	setDeaf(true) // only now, or the program would inherit it
	reply := Reply{Tree: tree}
	errors.As(err, &reply.Errno)
	_ = gob.NewEncoder(socket).Encode(reply) // an owner that has died is noticed below
	if err != nil {
		return 0, err
	}
	for _, fd := range files[3:] {
		syscall.Close(int(fd))
	}

	exited, abandoned := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go func() { exited <- reapUntil(tree.Main) }()
	if !request.Detached {
		go func() {
			_, _ = socket.Read(make([]byte, 1)) // returns however the owner dies
			if len(request.Cleanup) > 0 {
				// The cleanup may need the others, such as a container's monitor.
				_ = syscall.Kill(tree.Main, syscall.SIGKILL)
			} else {
				tree.Kill()
			}
			time.Sleep(settleLimit)
			close(abandoned)
		}()
	}
	status := syscall.WaitStatus(syscall.SIGKILL)
	select {
	case status = <-exited:
	case <-abandoned:
	}
	if len(request.Cleanup) > 0 {
		tree.Resume()
		cleanUp(request.Cleanup)
	}
	tree.finish()
	return status, nil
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
