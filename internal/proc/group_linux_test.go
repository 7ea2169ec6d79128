package proc

import (
	"context"
	"crypto/rand"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/proc/reaper"
)

// withAndWithoutCgroup runs a test as root would, and as a user who can have no cgroup.
func withAndWithoutCgroup(t *testing.T, test func(*testing.T, sandbox)) {
	t.Run("cgroup", func(t *testing.T) {
		s := sandbox{t, t.TempDir()}
		if group := s.start("true"); group.started.Cgroup == "" {
			t.Skip("no cgroup can be had here")
		}
		test(t, s)
	})
	t.Run("subreaper", func(t *testing.T) {
		parentCgroup = func() string { return "" }
		defer func() { parentCgroup = reaper.OwnCgroup }()
		test(t, sandbox{t, t.TempDir()})
	})
}

type sandbox struct {
	*testing.T
	dir string
}

func (s sandbox) command(script string) *exec.Cmd {
	cmd := exec.Command("sh", "-c", script)
	cmd.Dir = s.dir
	return cmd
}

func (s sandbox) start(script string) *Group {
	group, err := NewGroup()
	require.NoError(s, err)
	require.NoError(s, group.Start(s.command(script)))
	s.Cleanup(group.Close)
	return group
}

func (s sandbox) read(name string) string {
	text, _ := os.ReadFile(filepath.Join(s.dir, name))
	return string(text)
}

func (s sandbox) eventually(condition func() bool) {
	s.Helper()
	require.Eventually(s, condition, time.Minute, 2*time.Millisecond)
}

func (s sandbox) awaitPID(name string) (pid int) {
	s.eventually(func() bool {
		pid, _ = strconv.Atoi(strings.TrimSpace(s.read(name)))
		return pid > 0
	})
	return pid
}

// daemon leaves its parent, session and environment, and then counts.
const daemon = `(env -i /usr/bin/setsid /bin/sh -c 'echo $$ >daemon; while :; do echo >>count; done' &); `

func TestDaemonIsPausedMeasuredAndEnded(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		group := s.start(daemon + "sleep 600")
		pid := s.awaitPID("daemon")
		s.eventually(func() bool { return group.Usage().CPU > 50*time.Millisecond })
		for range 5 {
			group.Pause()
			paused := s.read("count")
			time.Sleep(10 * time.Millisecond)
			require.Len(t, s.read("count"), len(paused))
			group.Resume()
			s.eventually(func() bool { return len(s.read("count")) > len(paused) })
		}
		group.Pause()
		group.Close()
		require.Empty(t, reaper.Birth(pid))
		require.NoDirExists(t, group.started.Cgroup)
	})
}

func TestExitEndsTheRestAndKeepsItsStatus(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		for ending, want := range map[string]string{
			"exit 3": "exit status 3", "kill -TERM $$": "signal: terminated", "kill -KILL $$": "signal: killed",
			"ulimit -c 0; kill -SEGV $$": "signal: segmentation fault",
		} {
			group := s.start("rm -f daemon;" + daemon + "until [ -s daemon ]; do sleep 0.01; done;" + ending)
			require.EqualError(t, group.Wait(), want)
			require.Empty(t, reaper.Birth(s.awaitPID("daemon")))
		}
	})
}

func TestTerminateWaitsForTheProgramBehindAShell(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		group := s.start(`setsid sh -c 'trap "sleep 0.2; echo saved >state; exit" TERM; echo $$ >up; while :; do sleep 0.01; done'; true`)
		s.awaitPID("up")
		require.True(t, group.Terminate(t.Context()))
		require.Equal(t, "saved\n", s.read("state"))

		group = s.start(`trap '' TERM; echo $$ >deaf; sleep 600`)
		pid := s.awaitPID("deaf")
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		require.False(t, group.Terminate(ctx))
		require.Empty(t, reaper.Birth(pid))
	})
}

func TestNotifyPassesWrappers(t *testing.T) {
	s := sandbox{t, t.TempDir()}
	group := s.start(`timeout -k 0.01 600 sh -c 'trap "echo x >>got" TERM; echo $$ >up; while :; do sleep 0.01; done'; true`)
	s.awaitPID("up")
	require.False(t, group.Notify(syscall.SIGUSR2))
	for _, want := range []string{"x\n", "x\nx\n"} {
		require.True(t, group.Notify(syscall.SIGTERM))
		s.eventually(func() bool { return s.read("got") == want })
	}
}

func TestRemovalStopsAnotherProcessGroupAtOnce(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		group := s.start(`mkdir d; timeout 600 sh -c 'echo $$ >up; until rm d/request 2>/dev/null; do :; done; echo late >late; sleep 600'; true`)
		s.awaitPID("up")
		request := filepath.Join(s.dir, "d", "request")
		_, err := group.PauseOnRemoval(filepath.Dir(request))
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(request, nil, 0o600))
		s.eventually(func() bool { _, err := os.Stat(request); return err != nil })
		time.Sleep(30 * time.Millisecond)
		require.Empty(t, s.read("late"))
		group.Resume()
		s.eventually(func() bool { return s.read("late") != "" })
	})
}

func TestResumeUntilRemovalStopsAtTheVeryNextOne(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		group := s.start(`mkdir d; echo $$ >up; while :; do rm d/request 2>/dev/null && echo >>passed; done`)
		s.awaitPID("up")
		request := filepath.Join(s.dir, "d", "request")
		for passed := range 10 {
			group.Pause()
			require.NoError(t, os.WriteFile(request, nil, 0o600))
			require.NoError(t, group.ResumeUntilRemoval(filepath.Dir(request)))
			s.eventually(func() bool { _, err := os.Stat(request); return err != nil })
			time.Sleep(10 * time.Millisecond)
			require.Len(t, s.read("passed"), passed)
		}
	})
}

func TestAReaperServesTheNextProgramAfresh(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		var first, next *Group
		s.eventually(func() bool {
			first = s.start(`i=0; while [ $i -lt 50000 ]; do i=$((i + 1)); done`)
			require.NoError(t, first.Wait())
			first.Close()
			time.Sleep(10 * time.Millisecond)
			next = s.start("exec sleep 600")
			return next.started.Reaper == first.started.Reaper
		})
		first.Terminate(t.Context())
		require.Less(t, next.Usage().CPU, first.Usage().CPU/2)
		require.False(t, next.isOver())
		require.NoError(t, syscall.Kill(next.PID(), syscall.SIGINT))
		require.EqualError(t, next.Wait(), "signal: interrupt")
	})
}

func TestStartReportsWhyItFailed(t *testing.T) {
	group, err := NewGroup()
	require.NoError(t, err)
	defer group.Close()
	require.ErrorIs(t, group.Start(exec.Command("/no/such/program")), fs.ErrNotExist)
	require.ErrorIs(t, group.Start(exec.Command("no-such-program")), exec.ErrNotFound)
}

func TestDetachedTakesItsDaemonsWithIt(t *testing.T) {
	withAndWithoutCgroup(t, func(t *testing.T, s sandbox) {
		for name, end := range map[string]func(Detached){
			"crash": func(d Detached) { require.NoError(t, syscall.Kill(d.PID, syscall.SIGKILL)) },
			"end":   func(d Detached) { d.End(t.Context(), time.Minute) },
			"kill":  Detached.Kill,
		} {
			_ = os.Remove(filepath.Join(s.dir, "daemon"))
			var process Detached
			cmd := s.command(daemon + "sleep 600")
			require.NoError(t, StartDetached(cmd, func(d Detached) error { process = d; return nil }))
			pid := s.awaitPID("daemon")
			require.True(t, process.Alive())
			end(process)
			require.ErrorContains(t, cmd.Wait(), "signal", name)
			require.False(t, process.Alive(), name)
			require.Empty(t, reaper.Birth(pid), name)
			require.NoDirExists(t, process.Cgroup, name)
		}
	})
}

// A container belongs to its runtime's daemon, so only the cleanup command can end it.
func TestCleanupRunsAfterKillMarked(t *testing.T) {
	s, mark := sandbox{t, t.TempDir()}, rand.Text()
	t.Setenv("PROC_TEST", mark)
	group, err := NewGroup("touch", filepath.Join(s.dir, "cleaned"))
	require.NoError(t, err)
	defer group.Close()
	member := s.command("echo $$ >up; sleep 600; true")
	require.NoError(t, group.Start(member))
	s.awaitPID("up")

	KillMarked("PROC_TEST="+mark, 0)
	require.ErrorContains(t, group.Wait(), "killed")
	require.FileExists(t, filepath.Join(s.dir, "cleaned"))
}

func BenchmarkStart(b *testing.B) {
	for b.Loop() {
		group, err := NewGroup()
		require.NoError(b, err)
		cmd := exec.Command("/bin/true")
		require.NoError(b, group.Start(cmd))
		require.NoError(b, group.Wait())
		group.Close()
	}
}
