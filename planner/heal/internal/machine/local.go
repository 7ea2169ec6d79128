package machine

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/logfile"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
)

// Local is this machine. What its jobs leave outlives this program.
type Local struct {
	dir, workDir string
	grace        time.Duration
	jobs         map[string]localJob // by slot
}

// keeper outlasts its job, since all of a job's processes end with the first. It writes the exit status to descriptor 3.
const keeper = `"$@" 3>&-; echo $? >&3; exec sleep 2147483647 3>&-`

type localJob struct {
	process proc.Detached
	ended   chan struct{}
	failure *string // set once ended is closed
}

type slotRecord struct {
	Format  int           `json:"format"`
	Process proc.Detached `json:"process"`
}

// NewLocal returns a Machine that keeps its state and log in dir. Processes have grace to end after SIGTERM.
func NewLocal(dir, workDir string, grace time.Duration) *Local {
	return &Local{dir: dir, workDir: workDir, grace: grace, jobs: map[string]localJob{}}
}

func (l *Local) slotPath(slot string) string {
	return filepath.Join(l.dir, "script-"+label.For(slot)+".json")
}

// Locate implements Machine.
func (*Local) Locate(context.Context) (id, host string, err error) { return "local", "127.0.0.1", nil }

func (l *Local) command(ctx context.Context, job Job) (*exec.Cmd, map[string]string, error) {
	if _, err := os.Stat(l.workDir); err != nil {
		return nil, nil, fmt.Errorf("working folder: %w", err) // exec would blame the executable
	}
	secrets, err := secret.Resolve(ctx, job.Secrets, l.workDir)
	if err != nil {
		return nil, nil, err
	}
	args := slices.Clone(job.Command)
	if job.Script != "" {
		args = append(args, job.Script)
	}
	return probe.Command(args, l.workDir, job.Env, job.Files, secrets), secrets, nil
}

// Begin implements Machine.
func (l *Local) Begin(ctx context.Context, slot string, job Job) error {
	if err := l.End(ctx, slot); err != nil {
		return err
	}
	cmd, secrets, err := l.command(ctx, job)
	if err != nil {
		return err
	}
	path := filepath.Join(l.dir, logfile.Name)
	log, offset, err := logfile.Append(path)
	if err != nil {
		return err
	}
	defer log.Close()
	statusReader, statusWriter, err := os.Pipe()
	if err != nil {
		return err
	}
	defer statusWriter.Close()
	probe.ShieldEnv(cmd)
	cmd.Args = slices.Concat([]string{"/bin/sh", "-c", keeper, "tenure"}, separator(), cmd.Args)
	cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = log, log, []*os.File{statusWriter}
	begun := localJob{ended: make(chan struct{}), failure: new("")}
	err = proc.StartDetached(cmd, func(process proc.Detached) error {
		begun.process = process
		return record.Save(l.slotPath(slot), slotRecord{record.Format, process})
	})
	if err != nil {
		statusReader.Close()
		return err
	}
	l.jobs[slot] = begun
	go func() {
		line, _ := bufio.NewReader(statusReader).ReadString('\n')
		statusReader.Close()
		if status := strings.TrimSpace(line); status != "0" {
			*begun.failure = fmt.Sprintf("exit status %s%s (see %s)", cmp.Or(status, "unknown"), probe.LastOutput(path, offset, secrets), path)
		}
		close(begun.ended)
		_ = cmd.Wait() // for the keeper
	}()
	return nil
}

// Poll implements Machine.
func (l *Local) Poll(ctx context.Context, slot string) (Result, error) {
	job := l.jobs[slot]
	select {
	case <-job.ended:
	default:
		return Result{}, nil
	}
	var err error
	if !hasOthers(job.process) {
		err = l.End(ctx, slot) // the keeper has nothing to keep
	}
	return Result{true, *job.failure}, err
}

// Lingers implements Machine.
func (l *Local) Lingers(_ context.Context, slot string) (bool, error) {
	s, _, err := record.Load[slotRecord](l.slotPath(slot))
	return s.Process.Alive() && hasOthers(s.Process), err
}

// End implements Machine.
func (l *Local) End(ctx context.Context, slot string) error {
	s, _, err := record.Load[slotRecord](l.slotPath(slot))
	if err != nil && !errors.Is(err, record.ErrDamaged) {
		return err
	}
	s.Process.End(ctx, l.grace)
	return record.Remove(l.slotPath(slot))
}

// Check implements Machine.
func (l *Local) Check(ctx context.Context, job Job, limit time.Duration) error {
	cmd, _, err := l.command(ctx, job)
	if err != nil {
		return err
	}
	return probe.Exec(ctx, cmd, limit)
}
