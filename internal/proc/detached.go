//go:build unix

package proc

import (
	"context"
	"errors"
	"io"
	"os/exec"
	"syscall"
	"time"

	"github.com/google/uuid"
)

// gate runs the command only once a line arrives, so a parent that dies before
// it has recorded the process leaves nothing behind.
const gate = `read -r _ || exit; exec "$@" </dev/null`

// StartDetached runs cmd.Args in a session of its own, after record has stored
// what it is given. The caller should still wait for cmd.
func StartDetached(cmd *exec.Cmd, record func(Detached) error) error {
	d := Detached{Marker: "TENURE_PROCESS=" + uuid.NewString()}
	cmd.Path, cmd.Args, cmd.Err = "/bin/sh", append([]string{"sh", "-c", gate, "tenure"}, cmd.Args...), nil
	cmd.Env, cmd.SysProcAttr = append(cmd.Environ(), d.Marker), &syscall.SysProcAttr{Setsid: true}
	opener, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	d.PID, d.Birth = cmd.Process.Pid, birth(cmd.Process.Pid)
	if err = record(d); err == nil {
		_, err = io.WriteString(opener, "\n")
	}
	opener.Close()
	if err != nil {
		return errors.Join(err, cmd.Wait())
	}
	return nil
}

// Alive reports whether the first process still runs.
func (d Detached) Alive() bool { return d.PID > 1 && d.Birth != "" && birth(d.PID) == d.Birth }

// End sends SIGTERM, waits up to grace or the end of ctx, and kills whatever is left.
func (d Detached) End(ctx context.Context, grace time.Duration) {
	if d.PID <= 1 {
		return
	}
	// Once the first process is gone its number may be somebody else's, and only the marker is safe.
	session := 0
	if d.Alive() {
		session = d.PID
		_ = syscall.Kill(-d.PID, syscall.SIGTERM) // it may have just exited
		_ = syscall.Kill(-d.PID, syscall.SIGCONT)
		awaitGroup(ctx, d.PID, grace)
	}
	if session != 0 && groupRuns(d.PID) {
		_ = syscall.Kill(-d.PID, syscall.SIGKILL)
		awaitGroup(context.WithoutCancel(ctx), d.PID, time.Second)
	}
	KillMarked(d.Marker, session)
}

// Kill ends the process and its descendants without warning.
func (d Detached) Kill() {
	if d.Alive() {
		_ = syscall.Kill(-d.PID, syscall.SIGKILL) // it may have just exited
	}
}

func awaitGroup(ctx context.Context, group int, limit time.Duration) {
	deadline := time.Now().Add(limit)
	for pause := time.Millisecond; ctx.Err() == nil && time.Now().Before(deadline) && groupRuns(group); pause = min(2*pause, 50*time.Millisecond) {
		time.Sleep(pause)
	}
}
