package criu

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/tenure/tenure/internal/proc"
)

// A Sandbox holds one program. One goroutine at a time may use it.
type Sandbox struct {
	socket   *os.File
	requests *gob.Encoder
	replies  *gob.Decoder
}

// setup is the first request to a sandbox; each later one is a folder to dump
// into. Each gets a reply.
type setup struct {
	Folders       Folders
	CRIU, WorkDir string
	// CRIUEnv is the agent's environment: the program's could break criu.
	Args, Env, CRIUEnv []string
	Image              string
}

type reply struct {
	Failure string
	Outside []string
}

// Start has group run cmd in a sandbox. cmd.Dir is a path in there, and its
// standard output and error are one pipe. Given an image, Start resumes that
// instead. After an error cmd needs no Wait.
func Start(group *proc.Group, cmd *exec.Cmd, folders Folders, image string) (*Sandbox, error) {
	criu, err := find()
	if err != nil {
		return nil, err
	}
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	ours, theirs := os.NewFile(uintptr(fds[0]), "sandbox"), os.NewFile(uintptr(fds[1]), "sandbox")
	first := setup{CRIU: criu, Folders: folders, WorkDir: cmd.Dir, Args: cmd.Args, Env: cmd.Environ(), CRIUEnv: os.Environ(), Image: image}
	cmd.Path, cmd.Args, cmd.Err, cmd.Dir, cmd.Env = self, []string{initName}, nil, "/", nil
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{theirs}, &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNS}
	err = group.Start(cmd)
	theirs.Close()
	if err != nil {
		ours.Close()
		return nil, fmt.Errorf("making namespaces: %w", err)
	}
	s := &Sandbox{ours, gob.NewEncoder(ours), gob.NewDecoder(ours)}
	if _, err := s.receive(s.requests.Encode(first)); err != nil {
		s.Close()
		group.Close()
		return nil, err
	}
	return s, nil
}

// Dump writes an image of the program into a new folder. If it succeeds, the
// program is left stopped, as by SIGSTOP, so that its files can be copied.
// It returns the files outside Home that the program has open for writing.
func (s *Sandbox) Dump(image string) (outside []string, err error) {
	return s.receive(s.requests.Encode(image))
}

func (s *Sandbox) receive(sendErr error) (outside []string, err error) {
	var r reply
	if sendErr != nil || s.replies.Decode(&r) != nil {
		return nil, errors.New("the program has ended")
	} else if r.Failure != "" {
		return nil, errors.New(r.Failure)
	}
	return r.Outside, nil
}

// Close leaves the program running.
func (s *Sandbox) Close() { s.socket.Close() }

func find() (string, error) {
	for _, name := range []string{"criu", "/usr/sbin/criu", "/usr/local/sbin/criu"} {
		if path, err := exec.LookPath(name); err == nil {
			if os.Geteuid() != 0 {
				return "", errors.New("criu needs the agent to run as root")
			}
			return path, nil
		}
	}
	return "", errors.New("criu is not installed")
}

// Check saves and restores a small program, using the folder dir. "criu check"
// also passes on kernels that are too new for that criu.
func Check(ctx context.Context, dir string) error {
	if _, err := find(); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(dir, "criu-check")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	image := filepath.Join(dir, "image")
	dump := func(s *Sandbox) error {
		_, err := s.Dump(image)
		return err
	}
	if err := rehearse(ctx, dir, "", dump); err != nil {
		return fmt.Errorf("criu cannot save a program here: %w", err)
	}
	if err := rehearse(ctx, dir, image, func(*Sandbox) error { return nil }); err != nil {
		return fmt.Errorf("criu cannot restore a program here: %w", err)
	}
	return nil
}

func rehearse(ctx context.Context, dir, image string, use func(*Sandbox) error) error {
	group, err := proc.NewGroup()
	if err != nil {
		return err
	}
	reader, output, err := os.Pipe()
	if err != nil {
		return err
	}
	defer reader.Close()
	defer output.Close()
	cmd := exec.Command("sleep", "3600")
	cmd.Dir, cmd.Stdout, cmd.Stderr = Home, output, output
	s, err := Start(group, cmd, Folders{Task: dir}, image)
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, group.Close)()
	err = use(s)
	group.Close()
	return err
}
