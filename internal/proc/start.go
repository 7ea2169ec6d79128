//go:build unix

package proc

import (
	"crypto/rand"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/tenure/tenure/internal/proc/reaper"
)

// parentCgroup is where programs' cgroups are made. Tests take it away.
var parentCgroup = reaper.OwnCgroup

// keptIdle is how long a reaper waits for another program.
const keptIdle = time.Second

// A reaperLink is the owner's end of a reaper's socket.
type reaperLink struct {
	socket  *os.File
	encoder *gob.Encoder
	decoder *gob.Decoder
}

// startReaper makes cmd a reaper, and starts it.
func startReaper(cmd *exec.Cmd, detached bool) (*reaperLink, error) {
	self, err := reaper.Executable()
	if err != nil {
		return nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	cmd.Path, cmd.Args, cmd.Env = self, []string{reaper.Name}, os.Environ()
	cmd.ExtraFiles, cmd.SysProcAttr = append([]*os.File{theirs}, cmd.ExtraFiles...), reaperAttributes(detached)
	if err := cmd.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	return &reaperLink{ours, gob.NewEncoder(ours), gob.NewDecoder(ours)}, nil
}

// idleReapers passes a reaper from a program that has ended to one that is to start.
var idleReapers = make(chan *reaperLink)

func (l *reaperLink) offer() {
	select {
	case idleReapers <- l:
	case <-time.After(keptIdle):
		l.socket.Close()
	}
}

// startAttached has an idle reaper start a program, or else a new one.
func startAttached(request reaper.Request, files []*os.File) (*reaperLink, reaper.Tree, error) {
	select {
	case l := <-idleReapers:
		// It may have been killed meanwhile.
		if tree, err := l.start(request, files); !errors.Is(err, errReaperGone) {
			return l, tree, err
		}
	default:
	}
	cmd := &exec.Cmd{Dir: "/"}
	l, err := startReaper(cmd, false)
	if err != nil {
		return nil, reaper.Tree{}, err
	}
	go func() { _ = cmd.Wait() }() // the socket tells of its end
	tree, err := l.start(request, files)
	return l, tree, err
}

func newRequest(cmd *exec.Cmd) reaper.Request {
	request := reaper.Request{Path: cmd.Path, Args: cmd.Args, Env: cmd.Environ(), Namespaces: namespaces(cmd.SysProcAttr)}
	if parent := parentCgroup(); parent != "" {
		request.Cgroup = parent + "/tenure-" + rand.Text()
	}
	return request
}

var errReaperGone = errors.New(reaper.Name + " has ended")

// start closes the link if it fails.
func (l *reaperLink) start(request reaper.Request, files []*os.File) (reaper.Tree, error) {
	var rights []byte
	if len(files) > 0 {
		fds := make([]int, len(files))
		for i, file := range files {
			fds[i] = int(file.Fd())
		}
		rights = syscall.UnixRights(fds...)
	}
	var reply reaper.Reply
	err := syscall.Sendmsg(int(l.socket.Fd()), []byte{0}, rights, nil, 0)
	runtime.KeepAlive(files)
	if err == nil {
		err = l.encoder.Encode(request)
	}
	if err == nil {
		err = l.decoder.Decode(&reply)
	}
	switch {
	case err != nil:
		err = fmt.Errorf("%w: %w", errReaperGone, err)
	case reply.Errno != 0:
		err = &fs.PathError{Op: "fork/exec", Path: request.Path, Err: reply.Errno}
	}
	if err != nil {
		l.socket.Close()
	}
	return reply.Tree, err
}

func socketPair() (ours, theirs *os.File, err error) {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return os.NewFile(uintptr(fds[0]), "socket"), os.NewFile(uintptr(fds[1]), "socket"), nil
}
