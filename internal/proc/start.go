//go:build unix

package proc

import (
	"crypto/rand"
	"encoding/gob"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/tenure/tenure/internal/proc/reaper"
)

// parentCgroup is where programs' cgroups are made. Tests take it away.
var parentCgroup = reaper.OwnCgroup

// startReaper turns cmd into a reaper, and has that start what cmd described.
func startReaper(cmd *exec.Cmd, request reaper.Request) (reaper.Tree, *os.File, error) {
	self, err := reaper.Executable()
	if err != nil {
		return reaper.Tree{}, nil, err
	}
	ours, theirs, err := socketPair()
	if err != nil {
		return reaper.Tree{}, nil, err
	}
	request.Path, request.Args, request.Env = cmd.Path, cmd.Args, cmd.Environ()
	request.ExtraFiles, request.Namespaces = len(cmd.ExtraFiles), namespaces(cmd.SysProcAttr)
	if parent := parentCgroup(); parent != "" {
		request.Cgroup = parent + "/tenure-" + rand.Text()
	}
	cmd.Path, cmd.Args, cmd.Env = self, []string{reaper.Name}, os.Environ()
	cmd.ExtraFiles, cmd.SysProcAttr = append([]*os.File{theirs}, cmd.ExtraFiles...), reaperAttributes(request.Detached)
	err = cmd.Start()
	theirs.Close()
	if err != nil {
		ours.Close()
		return reaper.Tree{}, nil, err
	}
	reply, err := ask(ours, request)
	if err != nil {
		ours.Close()
		_ = cmd.Wait()
		return reaper.Tree{}, nil, err
	}
	return reply.Tree, ours, nil
}

func ask(socket *os.File, request reaper.Request) (reply reaper.Reply, err error) {
	err = gob.NewEncoder(socket).Encode(request)
	if err == nil {
		err = gob.NewDecoder(socket).Decode(&reply)
	}
	switch {
	case err != nil:
		return reply, fmt.Errorf("starting %s: %w", reaper.Name, err)
	case reply.Errno != 0:
		return reply, &fs.PathError{Op: "fork/exec", Path: request.Path, Err: reply.Errno}
	}
	return reply, nil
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
