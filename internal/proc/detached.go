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

	"github.com/tenure/tenure/internal/proc/reaper"
)

// gate runs the command only once a line arrives, so a parent that dies before
// it has recorded the process leaves nothing behind.
const gate = `read -r _ || exit; exec "$@" </dev/null`

// StartDetached runs cmd.Args in a session of its own, after record has stored
// what it is given. The caller should still wait for cmd, which becomes the
// program's reaper and ends as the program does.
func StartDetached(cmd *exec.Cmd, record func(Detached) error) error {
	d := Detached{Marker: "TENURE_PROCESS=" + uuid.NewString()}
	cmd.Path, cmd.Args, cmd.Err = "/bin/sh", append([]string{"sh", "-c", gate, "tenure"}, cmd.Args...), nil
	cmd.Env = append(cmd.Environ(), d.Marker)
	opener, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	request := newRequest(cmd)
	request.Detached, request.ExtraFiles = true, len(cmd.ExtraFiles)
	link, err := startReaper(cmd, true)
	if err != nil {
		return err
	}
	tree, err := link.start(request, nil)
	if err != nil {
		return errors.Join(err, cmd.Wait())
	}
	link.socket.Close()
	d.PID, d.Birth = tree.Main, reaper.Birth(tree.Main)
	d.Reaper, d.ReaperBirth, d.Cgroup = tree.Reaper, tree.ReaperBirth, tree.Cgroup
	err = record(d)
	if err == nil {
		_, err = io.WriteString(opener, "\n")
	}
	opener.Close()
	if err != nil {
		return errors.Join(err, cmd.Wait())
	}
	return nil
}

func (d Detached) tree() reaper.Tree {
	return reaper.Tree{Main: d.PID, Reaper: d.Reaper, ReaperBirth: d.ReaperBirth, Cgroup: d.Cgroup}
}

// Alive reports whether the first process still runs.
func (d Detached) Alive() bool { return d.PID > 1 && d.Birth != "" && reaper.Birth(d.PID) == d.Birth }

// End sends SIGTERM, waits up to grace or the end of ctx, and kills whatever is left.
func (d Detached) End(ctx context.Context, grace time.Duration) {
	if d.PID <= 1 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, grace)
	defer cancel()
	// Once the first process is gone its number may be somebody else's, and only the marker is safe.
	session := 0
	switch {
	case d.ReaperBirth != "" && reaper.Birth(d.Reaper) == d.ReaperBirth:
		terminate(ctx, d.tree())
	case d.Alive(): // an earlier release started it, or its reaper was killed
		session = d.PID
		_ = syscall.Kill(-d.PID, syscall.SIGTERM) // it may have just exited
		_ = syscall.Kill(-d.PID, syscall.SIGCONT)
		await(ctx, func() bool { return !reaper.GroupRuns(d.PID) })
	}
	d.Kill()
	if session != 0 && reaper.GroupRuns(session) {
		_ = syscall.Kill(-session, syscall.SIGKILL)
	}
	KillMarked(d.Marker, session)
}

// Kill ends the process and its descendants without warning.
func (d Detached) Kill() {
	if d.Alive() {
		_ = syscall.Kill(-d.PID, syscall.SIGKILL) // it may have just exited
	}
	d.tree().Kill()
}
