//go:build unix

package agent

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

func (r *rig) upload(prefix string, files map[string]string) string {
	dir := r.TempDir()
	for name, text := range files {
		require.NoError(r, os.WriteFile(dir+"/"+name, []byte(text), 0o755))
	}
	info, err := r.store.Save(r.Context(), checkpoint.Dirs{Output: dir}, checkpoint.SaveOptions{Prefix: prefix})
	require.NoError(r, err)
	return info.Key
}

func TestInputsEnvironmentAndLog(t *testing.T) {
	r := newRig(t)
	a := r.attempt("a", wire.ModeNone, "")
	a.Command, a.TaskIndex, a.Number = []string{"tool", "$(two words)"}, 7, 2
	a.Env["PATH"] = "bin:" + os.Getenv("PATH")
	a.Secrets = map[string]string{"TOKEN": "exec:cat key"}
	a.Inputs = []wire.Input{
		{Manifest: r.upload("files/", map[string]string{"key": "hunter2\n"})},
		{Dir: "bin", Manifest: r.upload("tools/", map[string]string{"tool": `#!/bin/sh
			echo "$TENURE_TASK_INDEX $TENURE_ATTEMPT $1 $TOKEN" | tee "$TENURE_OUTPUT_DIR/out"; printf hunt >&2`})},
	}
	r.order(a)
	r.run(Options{})
	require.Equal(t, "7 2 $(two words) hunter2\n", r.result("a", "out"))
	require.Equal(t, "7 2 $(two words) [secret]\nhunt", r.log("a"))
}

func TestFailuresNameTheirCause(t *testing.T) {
	r := newRig(t)
	files := r.upload("files/", nil)
	cases := map[string]func(*wire.Attempt){
		`exit status 3 (last output: "no luck")`: func(a *wire.Attempt) { a.Command[2] = "echo first; echo no luck; exit 3" },
		"signal: killed":                         func(a *wire.Attempt) { a.Command[2] = "kill -9 $$" },
		"no-such-program":                        func(a *wire.Attempt) { a.Command = []string{"no-such-program"} },
		"unknown checkpoint mode":                func(a *wire.Attempt) { a.Checkpoint.Mode = "magic" },
		"unknown signal":                         func(a *wire.Attempt) { a.Checkpoint.Signal = "SIGNOPE" },
		"secret T":                               func(a *wire.Attempt) { a.Secrets = map[string]string{"T": "file:none"} },
		"is missing":                             func(a *wire.Attempt) { a.Inputs = []wire.Input{{Manifest: "none"}} },
		"escapes":                                func(a *wire.Attempt) { a.Inputs = []wire.Input{{Manifest: files, Dir: "../../x"}} },
	}
	var attempts []wire.Attempt
	for cause, spoil := range cases {
		a := r.attempt(cause, wire.ModeNone, "true")
		spoil(&a)
		attempts = append(attempts, a)
	}
	r.order(attempts...)
	r.run(Options{})
	for cause := range cases {
		require.Contains(t, r.awaitPhase(cause, wire.PhaseFailed).Error, cause)
		require.Empty(t, r.saved(cause))
	}
	require.Equal(t, 137, r.awaitPhase("signal: killed", wire.PhaseFailed).ExitCode)
}

func TestStopAndDrop(t *testing.T) {
	r := newRig(t)
	polite := r.attempt("polite", wire.ModeRequest, `trap 'echo bye; exit 0' TERM; echo up; `+waiter)
	dropped := r.attempt("dropped", wire.ModeNone, `trap '' TERM; sleep 600 & echo $! >"$RIG/pid"; wait`)
	r.order(polite, dropped)
	r.run(Options{})
	r.awaitLog("polite", "up")
	pid := r.awaitPID("pid")

	polite.Stop = wire.StopNow
	r.order(polite)
	r.awaitPhase("polite", wire.PhaseStopped)
	require.Contains(t, r.log("polite"), "bye")
	require.Empty(t, r.saved("polite"), "exit 0 on SIGTERM is no result")
	require.Len(t, r.status().Attempts, 1)
	r.awaitDeath(pid)
	r.eventually(func() bool {
		entries, _ := os.ReadDir(r.path("disk"))
		return len(entries) == 1
	})
}

func TestOlderControlIsIgnoredAndNewerFormatRefused(t *testing.T) {
	r := newRig(t)
	r.control.Version = 5
	r.order(r.attempt("a", wire.ModeNone, waiter))
	result := r.run(Options{})
	r.awaitPhase("a", wire.PhaseRunning)
	r.control.Version = 2
	r.order()
	beat := r.status().Beat
	r.eventually(func() bool { return r.status().Beat > beat+5 })
	require.Len(t, r.status().Attempts, 1)

	require.NoError(t, r.bucket.WriteAll(t.Context(), wire.ControlKey(r.prefix), []byte(`{"format": 3, "attempts": 1}`), nil))
	require.ErrorIs(t, <-result, format.ErrNewer)
}

func TestIdleAgentLeaves(t *testing.T) {
	r := newRig(t)
	r.control.Idle = 20 * time.Millisecond
	r.order(r.attempt("a", wire.ModeNone, "sleep 0.2"))
	require.NoError(t, <-r.run(Options{}))
	status := r.status()
	require.True(t, status.Exited)
	require.Equal(t, wire.PhaseSucceeded, status.Attempts[0].Phase)
	require.Greater(t, status.Attempts[0].Work, 3600*150*time.Millisecond)
}

func TestLifetimeEndsTheAgentWhateverItRuns(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.order(r.attempt("a", wire.ModeRequest, `trap '' TERM; `+waiter))
	require.NoError(t, <-r.run(Options{MaxLifetime: 2 * time.Second}))
	status := r.status()
	require.True(t, status.Exited && !status.Notice)
	require.Equal(t, wire.PhaseStopped, status.Attempts[0].Phase)
}

func TestNoticeTakesOneCheckpointAndGoesOn(t *testing.T) {
	r, notice := newRig(t), make(chan struct{})
	r.order(r.attempt("a", wire.ModeRequest, counter))
	r.run(Options{Notice: notice})
	r.awaitPhase("a", wire.PhaseRunning)
	close(notice)
	r.awaitCheckpoints("a", 1)
	require.True(t, r.status().Notice)
	r.touch("finish")
	require.Equal(t, 1, r.awaitPhase("a", wire.PhaseSucceeded).Checkpoints)
}

func TestSIGTERMTakesALastCheckpoint(t *testing.T) {
	r := newRig(t)
	r.order(r.attempt("a", wire.ModeRequest, counter), r.attempt("b", wire.ModeNone, waiter))
	agent := r.spawn()
	r.awaitPhase("a", wire.PhaseRunning)
	require.NoError(t, agent.Process.Signal(syscall.SIGTERM))
	require.NoError(t, agent.Wait())
	status := r.status()
	require.True(t, status.Notice && status.Exited)
	require.Equal(t, 1, r.awaitPhase("a", wire.PhaseStopped).Checkpoints)
	require.Zero(t, r.awaitPhase("b", wire.PhaseStopped).Checkpoints)
}

func TestRestartedAgentRunsNothingTwice(t *testing.T) {
	r := newRig(t)
	const mark = `echo x >>"$RIG/runs";`
	r.order(r.attempt("done", wire.ModeNone, mark), r.attempt("cut", wire.ModeNone, mark+"echo up;"+waiter))
	agent := r.spawn()
	r.awaitPhase("done", wire.PhaseSucceeded)
	r.awaitLog("cut", "up")
	kill(agent)
	beat := r.status().Beat
	r.spawn()
	r.awaitPhase("cut", wire.PhaseStopped)
	r.awaitPhase("done", wire.PhaseSucceeded)
	require.Greater(t, r.status().Beat, beat)
	runs, err := os.ReadFile(r.path("runs"))
	require.NoError(t, err)
	require.Equal(t, "x\nx\n", string(runs))
}

func TestUsageCoversChildren(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("a running program is measured only on Linux")
	}
	r := newRig(t)
	r.order(r.attempt("a", wire.ModeNone, `(big=$(head -c 20000000 /dev/zero | tr '\0' x); `+waiter+`); true`))
	r.run(Options{})
	status := r.await("a", func(s wire.AttemptStatus) bool { return s.Memory > 20e6 && s.CPU > 0 })
	require.Less(t, status.Memory, int64(200e6))
}

func TestLongLogArrivesWhole(t *testing.T) {
	r := newRig(t)
	r.control.Heartbeat = time.Hour
	r.order(r.attempt("a", wire.ModeNone, "seq 2000000"))
	r.run(Options{})
	r.awaitPhase("a", wire.PhaseSucceeded)
	require.Equal(t, 2_000_000, requireCount(t, r.log("a")))
}

func TestRedactionIgnoresHowOutputIsSplit(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	whole := strings.NewReplacer("abaab", redacted, "abaa", redacted, "bbbb", redacted)
	for range 2000 {
		r, text, got := newRedactor([]string{"abaa", "bbbb", "abaab", "a"}), "", ""
		for range 6 {
			piece := strings.NewReplacer("0", "a", "1", "b").Replace(fmt.Sprintf("%04b", random.IntN(16)))[random.IntN(4):]
			text, got = text+piece, got+string(r.filter([]byte(piece)))
		}
		require.Equal(t, whole.Replace(text), got+string(r.flush()))
	}
}
