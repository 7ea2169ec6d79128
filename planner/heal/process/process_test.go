package process_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
	"github.com/tenure/tenure/planner/heal/process"
)

func TestMain(m *testing.M) { healtest.Main(m) }

func controller(t *testing.T, program heal.Program, dir string) *process.Controller {
	c, err := process.New(program, dir, process.Options{WorkDir: dir, Grace: 200 * time.Millisecond})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Execute(context.Background(), "release", nil)) })
	return c
}

func script(t *testing.T, text string) heal.Program {
	program := healtest.Program(t)
	program.Command, program.Check = []string{"sh", "-c", text}, heal.Check{}
	return program
}

func TestLifeCycle(t *testing.T) {
	t.Setenv("PASSWORD_SOURCE", "hunter2")
	program, dir := healtest.Program(t), t.TempDir()
	program.Secrets = map[string]string{"PASSWORD": "env:PASSWORD_SOURCE"}
	c := controller(t, program, dir)
	healtest.Await(t, c, "unavailable")

	first := healtest.Do(t, c, "start", heal.Addresses{"db": "here:1"}, "started")
	assert.Equal(t, "here:1", healtest.Get(t, first.Address, "/env/DB_ADDRESS"))
	assert.Equal(t, "hunter2", healtest.Get(t, first.Address, "/env/PASSWORD"))
	assert.NotContains(t, healtest.Get(t, first.Address, "/file/process.json"), "hunter2")

	healtest.Do(t, c, "stop", nil, "stopped")
	assert.Empty(t, healtest.Running(program))
	second := healtest.Do(t, c, "restart", heal.Addresses{"db": "there:2"}, "started")
	assert.Equal(t, first.Address, second.Address)
	assert.Equal(t, heal.Addresses{"db": "there:2"}, second.Uses)
	assert.Equal(t, "there", healtest.Get(t, second.Address, "/env/DB_HOST"))
	assert.Equal(t, "serving\nserving\n", healtest.Get(t, second.Address, "/file/output.log"))

	hit, err := c.KillProgram(t.Context())
	require.True(t, hit, err)
	assert.Contains(t, healtest.Await(t, c, "stopped").Detail, "signal: killed")
	hit, err = c.KillHost(t.Context())
	require.True(t, hit, err)
	healtest.Await(t, c, "failed")
	require.ErrorContains(t, c.Execute(t.Context(), "restart", nil), "host is lost")
	healtest.Do(t, c, "release", nil, "unavailable")
	healtest.Do(t, c, "start", nil, "started")
}

func TestAdoption(t *testing.T) {
	program, dir := healtest.Program(t), t.TempDir()
	before := healtest.Do(t, controller(t, program, dir), "start", nil, "started")
	program.Check = heal.Check{TCP: true}
	assert.Equal(t, before, healtest.Await(t, controller(t, program, dir), "started"), "another check is no reason to restart")

	program.Env["MODE"] = "new"
	edited := controller(t, program, dir)
	assert.Equal(t, "its definition has changed", healtest.Await(t, edited, "stopped").Detail)
	after := healtest.Do(t, edited, "restart", nil, "started")
	assert.Equal(t, "new", healtest.Get(t, after.Address, "/env/MODE"))
}

func TestFailingChecksStopARunningProgram(t *testing.T) {
	t.Run("http", func(t *testing.T) {
		c := controller(t, healtest.Program(t), t.TempDir())
		healtest.Get(t, healtest.Do(t, c, "start", nil, "started").Address, "/sicken")
		time.Sleep(2 * time.Millisecond) // the check's interval
		once, _ := c.Observe(t.Context())
		assert.Equal(t, "started", once.State, "one failure is allowed")
		assert.Contains(t, healtest.Await(t, c, "stopped").Detail, "status 503")
		healtest.Do(t, c, "restart", nil, "started")
	})
	t.Run("exec", func(t *testing.T) {
		program, dir := script(t, "sleep 0.1; touch ready-$PORT; exec sleep 600"), t.TempDir()
		program.Check = heal.Check{Exec: []string{"test", "-e", "ready-$(PORT)"}, Interval: time.Millisecond}
		c := controller(t, program, dir)
		_, port, _ := net.SplitHostPort(healtest.Do(t, c, "start", nil, "started").Address)
		require.NoError(t, os.Remove(filepath.Join(dir, "ready-"+port)))
		healtest.Await(t, c, "stopped")
	})
}

func TestFailedStartsLeaveNothing(t *testing.T) {
	t.Run("it exits", func(t *testing.T) {
		program := script(t, "sleep 600 & exit 3")
		program.Check.TCP = true
		require.ErrorContains(t, controller(t, program, t.TempDir()).Execute(t.Context(), "start", nil), "exit status 3 (see ")
		assert.Empty(t, healtest.Running(program))
	})
	t.Run("its check hangs", func(t *testing.T) {
		program := script(t, "sleep 600")
		program.Check = heal.Check{Exec: []string{"sh", "-c", "sleep 600; true"}, Timeout: 20 * time.Millisecond}
		ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
		defer cancel()
		require.ErrorIs(t, controller(t, program, t.TempDir()).Execute(ctx, "start", nil), context.DeadlineExceeded)
		assert.Empty(t, healtest.Running(program))
	})
	t.Run("its port is taken", func(t *testing.T) {
		squatter, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		defer squatter.Close()
		program := script(t, "sleep 600")
		program.Port, program.Check.TCP = squatter.Addr().(*net.TCPAddr).Port, true
		require.ErrorContains(t, controller(t, program, t.TempDir()).Execute(t.Context(), "start", nil), "in use")
	})
}

func TestStopEndsStubbornDescendants(t *testing.T) {
	program := script(t, `trap '' TERM; (setsid sleep 600 &); sleep 600 & wait`)
	c := controller(t, program, t.TempDir())
	healtest.Do(t, c, "start", nil, "started")
	healtest.Do(t, c, "stop", nil, "stopped")
	assert.Empty(t, healtest.Running(program))
}

func TestStopWaitsForAProgramBehindAShell(t *testing.T) {
	program, dir := script(t, `sh -c 'trap "sleep 0.2; touch saved; exit" TERM; touch ready; while sleep 0.05; do :; done; sleep 600'; true`), t.TempDir()
	program.Check.Exec = []string{"test", "-e", "ready"}
	c, err := process.New(program, dir, process.Options{WorkDir: dir, Grace: healtest.Patience})
	require.NoError(t, err)
	healtest.Do(t, c, "start", nil, "started")
	healtest.Do(t, c, "release", nil, "unavailable")
	assert.FileExists(t, filepath.Join(dir, "saved"))
}

// The stored process number now belongs to a stranger, as it may after a reboot.
func TestFormat1AndAReusedProcessNumber(t *testing.T) {
	program, dir := healtest.Program(t), t.TempDir()
	stranger := exec.Command("cat")
	input, err := stranger.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, stranger.Start())
	fixture, err := os.ReadFile("testdata/format1/process.json")
	require.NoError(t, err)
	store := func(old, replacement string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, "process.json"), []byte(strings.Replace(string(fixture), old, replacement, 1)), 0o600))
	}
	c := controller(t, program, dir)

	store(`"format": 1`, `"format": 2`)
	_, err = c.Observe(t.Context())
	require.ErrorContains(t, err, "newer release")

	store(`"pid": 4242`, fmt.Sprintf(`"pid": %d`, stranger.Process.Pid))
	seen := healtest.Await(t, c, "stopped")
	assert.Equal(t, "127.0.0.1:40123", seen.Address)
	assert.Equal(t, heal.Addresses{"db": "127.0.0.1:5432"}, seen.Uses)
	healtest.Do(t, c, "release", nil, "unavailable")
	require.NoError(t, input.Close())
	require.NoError(t, stranger.Wait(), "the stranger was signalled")
}

func TestAFailureQuotesTheLastOutputButNoSecret(t *testing.T) {
	t.Setenv("PASSWORD_SOURCE", "hunter2")
	program, dir := script(t, `echo starting; echo "$PASSWORD is refused" >&2; exit 3`), t.TempDir()
	program.Secrets, program.Check = map[string]string{"PASSWORD": "env:PASSWORD_SOURCE"}, heal.Check{TCP: true}
	require.ErrorContains(t, controller(t, program, dir).Execute(t.Context(), "start", nil), `exit status 3, last output "[secret] is refused"`)

	program.Command = []string{"false"}
	require.ErrorContains(t, controller(t, program, dir).Execute(t.Context(), "restart", nil), "exit status 1 (see ", "the line is an earlier run's")
}

func TestStopSignal(t *testing.T) {
	for _, finite := range []bool{false, true} {
		program, dir := script(t, `trap 'sleep 0.2; touch flushed; exit' USR1; touch ready; while :; do sleep 0.05; done`), t.TempDir()
		program.Check.Exec = []string{"test", "-e", "ready"}
		c, err := process.New(program, dir, process.Options{WorkDir: dir, Grace: healtest.Patience, StopSignal: "usr1", Finite: finite})
		require.NoError(t, err)
		healtest.Do(t, c, "start", nil, "started")
		healtest.Do(t, c, "stop", nil, "stopped")
		assert.FileExists(t, filepath.Join(dir, "flushed"))
		_, succeeded, err := c.Outcome(t.Context())
		require.NoError(t, err)
		assert.False(t, succeeded, "it did not end by itself")
	}
}

func TestALaterControllerLearnsTheOutcome(t *testing.T) {
	for status, want := range map[string]bool{"0": true, "3": false} {
		program, dir := script(t, "until [ -e go ]; do sleep 0.02; done; exit "+status), t.TempDir()
		open := func() *process.Controller {
			c, err := process.New(program, dir, process.Options{WorkDir: dir, Finite: true})
			require.NoError(t, err)
			return c
		}
		healtest.Do(t, open(), "start", nil, "started")
		require.NoError(t, os.WriteFile(filepath.Join(dir, "go"), nil, 0o600))
		later := open()
		assert.Contains(t, healtest.Await(t, later, "stopped").Detail, "exit status "+status)
		_, succeeded, err := later.Outcome(t.Context())
		require.NoError(t, err)
		assert.Equal(t, want, succeeded)
		healtest.Do(t, later, "release", nil, "unavailable")
	}
}

func TestUser(t *testing.T) {
	if runtime.GOOS != "linux" || os.Geteuid() != 0 {
		t.Skip("needs root on Linux")
	}
	program, dir := script(t, `echo $(id -u):$(id -G); exec sleep 600`), t.TempDir()
	program.Check.Exec = []string{"sh", "-c", `[ $(id -u) = 4242 ]`}
	_, err := process.New(program, dir, process.Options{User: "no-such-user"})
	require.ErrorContains(t, err, "no user")
	c, err := process.New(program, dir, process.Options{WorkDir: "/", User: "4242:4343"})
	require.NoError(t, err)
	healtest.Do(t, c, "start", nil, "started")
	assert.Eventually(t, func() bool {
		log, _ := os.ReadFile(filepath.Join(dir, "output.log"))
		return string(log) == "4242:4343\n"
	}, healtest.Patience, 5*time.Millisecond)
	healtest.Do(t, c, "release", nil, "unavailable")
}
