package criu

import (
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	self   = "/proc/self/exe"
	devShm = "/dev/shm"
	// As a first argument, initName makes a process a sandbox's first, and rootName the program's parent.
	initName = "tenure-sandbox"
	rootName = "tenure-sandbox-root"

	// rootScript is the root of the tree that criu saves. As a subreaper it keeps
	// daemons in that tree. It outlasts SIGTERM, so that the program gets to answer it.
	rootScript = `trap : TERM; (exec "$@"); exit`
	// Linux hands out no number below this one a second time. Starting the program
	// above it leaves those to criu, whose own would otherwise be in the way of a restore.
	reservedPIDs = "300"
)

// Both dump and restore need these.
var commonFlags = []string{"--no-default-config", "--manage-cgroups=ignore", "--file-locks", "--leave-stopped"}

func init() {
	var err error
	switch {
	case len(os.Args) == 1 && os.Args[0] == initName:
		err = serve(os.NewFile(3, "sandbox"))
	case len(os.Args) > 1 && os.Args[0] == rootName:
		err = becomeRoot(os.Args[1:])
	default:
		return
	}
	fmt.Fprintln(os.Stderr, "tenure:", err)
	syscall.Exit(127)
}

func becomeRoot(args []string) error {
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return err
	}
	// criu cannot save a descriptor that leaked in from outside the sandbox.
	fds, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range fds {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return syscall.Exec("/bin/sh", append([]string{"sh", "-c", rootScript, "tenure"}, args...), os.Environ())
}

// A sandboxInit is the first process of a sandbox.
type sandboxInit struct {
	setup
	root int
}

// serve exits with the program's status, and returns only a failure of its own.
func serve(socket *os.File) error {
	syscall.CloseOnExec(3)
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	requests, replies := gob.NewDecoder(socket), gob.NewEncoder(socket)
	answer := func(err error) {
		r := reply{Outside: writtenOutside()}
		if err != nil {
			r.Failure = err.Error()
		}
		_ = replies.Encode(r) // without the agent, the sandbox is about to be killed
	}
	var s sandboxInit
	if err := requests.Decode(&s.setup); err != nil {
		return err
	}
	err := s.begin()
	answer(err)
	if err != nil {
		syscall.Exit(127)
	}
	var dumping sync.Mutex
	go func() {
		for image := ""; requests.Decode(&image) == nil; {
			dumping.Lock()
			answer(s.dump(s.inSandbox(image)))
			dumping.Unlock()
		}
	}()
	var status syscall.WaitStatus
	for err = syscall.EINTR; errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(s.root, &status, 0, nil)
	}
	if err != nil {
		return err
	}
	dumping.Lock()
	if status.Signaled() {
		syscall.Exit(128 + int(status.Signal()))
	}
	syscall.Exit(status.ExitStatus())
	return nil
}

func (s *sandboxInit) begin() error {
	if err := s.mount(); err != nil {
		return fmt.Errorf("mounting the sandbox's folders: %w", err)
	}
	if s.Image != "" {
		s.Image = s.inSandbox(s.Image)
		return s.restore()
	}
	return s.start()
}

func (s *sandboxInit) mount() error {
	shared := filepath.Join(s.Folders.Task, SharedMemory)
	err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, ""), os.MkdirAll(shared, 0o777), os.Chmod(shared, os.ModeSticky|0o777))
	if err != nil {
		return err
	}
	// The folders may be in the machine's own /dev/shm, so that is covered last.
	return errors.Join(unix.Mount("proc", "/proc", "proc", 0, ""), bind(s.Folders.Task, Home), bind(s.Folders.Setup, SetupHome), bind(shared, devShm))
}

// inSandbox gives a path in the task's folder its name under Home, which no mount covers.
func (s *sandboxInit) inSandbox(path string) string {
	if rest, ok := strings.CutPrefix(path, s.Folders.Task+"/"); ok {
		return filepath.Join(Home, rest)
	}
	return path
}

func bind(dir, at string) error {
	if dir == "" {
		return nil
	}
	if err := os.MkdirAll(at, 0o755); err != nil {
		return err
	}
	return unix.Mount(dir, at, "", unix.MS_BIND, "")
}

func reservePIDs() error {
	return os.WriteFile("/proc/sys/kernel/ns_last_pid", []byte(reservedPIDs), 0)
}

func (s *sandboxInit) start() error {
	if err := reservePIDs(); err != nil {
		return err
	}
	root := &exec.Cmd{
		Path: self, Args: append([]string{rootName}, s.Args...), Env: s.Env, Dir: s.WorkDir, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if _, err := os.Stat("/proc/self/ns/time"); err == nil { // since Linux 5.6
		root.SysProcAttr.Unshareflags = unix.CLONE_NEWTIME
	}
	if err := root.Start(); err != nil {
		return err
	}
	s.root = root.Process.Pid
	// Until it has become the shell, it is a Go program that no image should hold.
	for {
		arguments, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", s.root))
		if !strings.HasPrefix(string(arguments), rootName) {
			return nil
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: 1e6}, nil)
	}
}

func (s *sandboxInit) dump(image string) (err error) {
	l := label{Format: labelFormat, CPU: CPU()}
	l.Output, err = os.Readlink("/proc/self/fd/1")
	if err != nil {
		return err
	}
	if err := os.MkdirAll(image, 0o700); err != nil {
		return err
	}
	// A ghost is a file that is open but has no name any more.
	if err := s.criu("dump", image, "--tree", strconv.Itoa(s.root), "--ghost-limit", "1G"); err != nil {
		return err
	}
	l.specials, err = findSpecials(Home)
	if err != nil {
		return err
	}
	text, err := json.Marshal(l)
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(image, labelFile), text, 0o600)
}

// writtenOutside lists the files outside Home that a process of the sandbox has open for writing.
func writtenOutside() (files []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/fd/*")
	for _, link := range links {
		var descriptor, file unix.Stat_t
		name, err := os.Readlink(link)
		if errors.Join(err, unix.Lstat(link, &descriptor), unix.Stat(link, &file)) != nil {
			continue
		}
		// criu saves a file that has no name any more.
		named := file.Mode&unix.S_IFMT == unix.S_IFREG && file.Nlink > 0 && filepath.IsAbs(name)
		inside := strings.HasPrefix(name, Home+"/") || strings.HasPrefix(name, devShm+"/")
		if named && descriptor.Mode&unix.S_IWUSR != 0 && !inside {
			files = append(files, name)
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

func (s *sandboxInit) restore() error {
	l, err := readLabel(s.Image)
	if err != nil {
		return err
	}
	if err := l.remake(); err != nil {
		return err
	}
	pidFile := filepath.Join(s.Image, "pid")
	if err := s.criu("restore", s.Image, "--restore-detached", "--pidfile", pidFile, "--inherit-fd", "fd[3]:"+l.Output); err != nil {
		return err
	}
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	s.root, err = strconv.Atoi(strings.TrimSpace(string(text)))
	if err := errors.Join(err, reservePIDs()); err != nil {
		return err
	}
	return syscall.Kill(-1, syscall.SIGCONT) // all others in the sandbox
}

func (s *sandboxInit) criu(action, image string, flags ...string) error {
	const logFile = "criu.log"
	cmd := exec.Command(s.CRIU, slices.Concat([]string{action, "--images-dir", image, "--log-file", logFile}, commonFlags, flags)...)
	cmd.Env, cmd.ExtraFiles = s.CRIUEnv, []*os.File{os.Stdout}
	err := cmd.Run()
	log, _ := os.ReadFile(filepath.Join(image, logFile))
	_ = os.Remove(filepath.Join(image, logFile))
	if err != nil {
		return explain(string(log), err)
	}
	return nil
}
