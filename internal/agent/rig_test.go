//go:build unix

package agent

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

const timeout, tick = time.Minute, 5 * time.Millisecond

// TestMain lets the test binary stand in for tenure-agent, and for a Go task.
func TestMain(m *testing.M) {
	var err error
	switch args := os.Args[1:]; {
	case len(args) == 4 && args[0] == "agent":
		err = Serve(context.Background(), args[1], Options{Prefix: args[2], Dir: args[3]})
	case len(args) == 1 && args[0] == "count":
		err = countInGo()
	case len(args) == 1 && args[0] == "tick":
		for n := 1; !exists(filepath.Join(os.Getenv("RIG"), "finish")); n++ {
			fmt.Println(n)
			time.Sleep(tick)
		}
	case len(args) == 1 && args[0] == "pauses":
		printPauses()
	default:
		os.Exit(m.Run())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// A rig plays the controller. Agents reach its bucket through a link that can be broken.
type rig struct {
	testing.TB
	dir, agentURL string
	bucket        *blob.Bucket
	store         *checkpoint.Store
	prefix        string
	control       wire.Control
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, dir: t.TempDir(), prefix: "i/", control: wire.Control{Speed: 3600, Poll: tick, Heartbeat: 20 * time.Millisecond}}
	url, err := link.BucketURL(r.path("bucket"))
	require.NoError(t, err)
	r.bucket, err = blob.OpenBucket(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(func() { r.bucket.Close() })
	r.store = checkpoint.NewStore(r.bucket)
	r.pointBucketAt("bucket")
	r.agentURL, err = link.BucketURL(r.path("link"))
	require.NoError(t, err)
	return r
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) pointBucketAt(target string) {
	require.NoError(r, os.Symlink(target, r.path("link.new")))
	require.NoError(r, os.Rename(r.path("link.new"), r.path("link")))
}

func (r *rig) touch(name string) { require.NoError(r, os.WriteFile(r.path(name), nil, 0o600)) }

// run starts an agent in this process. The channel carries its result.
func (r *rig) run(opts Options) <-chan error {
	bucket, err := blob.OpenBucket(r.Context(), r.agentURL)
	require.NoError(r, err)
	opts.Prefix, opts.Dir = r.prefix, r.path("disk")
	result := make(chan error, 1)
	go func() {
		defer close(result)
		defer bucket.Close()
		result <- Run(r.Context(), bucket, opts)
	}()
	r.Cleanup(func() {
		for range result {
		}
	})
	return result
}

// spawn starts an agent as a process of its own, behind the wrapper command if there is one.
func (r *rig) spawn(wrapper ...string) *exec.Cmd {
	args := slices.Concat(wrapper, []string{self(r), "agent", r.agentURL, r.prefix, r.path("disk/" + r.prefix)})
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Stderr = os.Stderr
	require.NoError(r, cmd.Start())
	r.Cleanup(func() { kill(cmd) })
	return cmd
}

func self(t testing.TB) string {
	name, err := os.Executable()
	require.NoError(t, err)
	return name
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

// attempt runs a script, in which $RIG is the rig's folder.
func (r *rig) attempt(id, mode, script string) wire.Attempt {
	return wire.Attempt{
		ID: id, Prefix: id + "/", Number: 1, Command: []string{"sh", "-c", script},
		Env: map[string]string{"RIG": r.dir}, Checkpoint: wire.Checkpoint{Mode: mode},
	}
}

func (r *rig) order(attempts ...wire.Attempt) {
	r.control.Version++
	r.control.Attempts = attempts
	require.NoError(r, link.WriteControl(r.Context(), r.bucket, r.prefix, r.control))
}

func (r *rig) status() wire.Status {
	status, err := link.ReadStatus(r.Context(), r.bucket, r.prefix)
	require.NoError(r, err)
	return status
}

func (r *rig) eventually(condition func() bool) {
	r.Helper()
	for start := time.Now(); !condition(); time.Sleep(tick) {
		if time.Since(start) > timeout {
			r.Fatalf("still waiting, with status %+v", r.status())
		}
	}
}

func (r *rig) await(id string, condition func(wire.AttemptStatus) bool) (found wire.AttemptStatus) {
	r.Helper()
	r.eventually(func() bool {
		for _, found = range r.status().Attempts {
			if found.ID == id {
				met := condition(found)
				require.False(r, !met && found.Phase.Over(), "ended early: %+v\n%s", found, r.log(id))
				return met
			}
		}
		return false
	})
	return found
}

func (r *rig) awaitPhase(id string, phase wire.Phase) wire.AttemptStatus {
	r.Helper()
	return r.await(id, func(s wire.AttemptStatus) bool { return s.Phase == phase })
}

func (r *rig) awaitCheckpoints(id string, n int) wire.AttemptStatus {
	r.Helper()
	return r.await(id, func(s wire.AttemptStatus) bool { return s.Checkpoints >= n })
}

func (r *rig) awaitWarning(id, text string) wire.AttemptStatus {
	r.Helper()
	return r.await(id, func(s wire.AttemptStatus) bool { return strings.Contains(s.Warning, text) })
}

func (r *rig) awaitLog(id, text string) {
	r.Helper()
	r.eventually(func() bool { return strings.Contains(r.log(id), text) })
}

func (r *rig) log(id string) string {
	var text strings.Builder
	_, _ = link.CopyLog(r.Context(), r.bucket, id+"/", "", &text) // a folder's listing fails if a file is renamed meanwhile
	return text.String()
}

// awaitPID reads the process ID that a script has written to $RIG/name.
func (r *rig) awaitPID(name string) (pid int) {
	r.eventually(func() bool {
		text, _ := os.ReadFile(r.path(name))
		pid, _ = strconv.Atoi(strings.TrimSpace(string(text)))
		return pid > 0
	})
	return pid
}

func (r *rig) awaitDeath(pid int) {
	r.Helper()
	r.eventually(func() bool {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		return syscall.Kill(pid, 0) != nil || strings.Contains(string(stat), ") Z ")
	})
}

func (r *rig) saved(id string) (infos []checkpoint.Info) {
	r.eventually(func() bool {
		var err error
		infos, err = r.store.List(r.Context(), id+"/")
		return err == nil
	})
	return infos
}

// file reads "checkpoint/NAME" or "output/NAME" from a manifest.
func (r *rig) file(key, name string) string {
	dir := r.TempDir()
	_, err := r.store.Restore(r.Context(), key, dirsIn(dir))
	require.NoError(r, err)
	text, err := os.ReadFile(filepath.Join(dir, name))
	require.NoError(r, err)
	return string(text)
}

// result waits for an attempt to succeed, and reads one of its outputs.
func (r *rig) result(id, name string) string {
	r.Helper()
	status := r.awaitPhase(id, wire.PhaseSucceeded)
	infos := r.saved(id)
	last := infos[len(infos)-1]
	require.True(r, last.Result)
	require.Equal(r, status.Checkpoints+1, last.Sequence)
	return r.file(last.Key, "output/"+name)
}

// counter appends 1, 2, 3... to its output as fast as it can until $RIG/finish
// exists. It repeats lines if a checkpoint's output is newer than its state.
const counter = `
n=$(cat "$TENURE_CHECKPOINT_DIR/n" 2>/dev/null || echo 0)
echo "from $n"
until [ -e "$RIG/finish" ]; do
	n=$((n + 1))
	echo $n >>"$TENURE_OUTPUT_DIR/lines"
	if [ -e "$TENURE_CHECKPOINT_REQUEST" ]; then
		echo $n >"$TENURE_CHECKPOINT_DIR/n"
		rm "$TENURE_CHECKPOINT_REQUEST"
	elif [ $((n % 20)) = 0 ]; then
		sleep 0.01
	fi
done`

// waiter does nothing until $RIG/finish exists.
const waiter = `until [ -e "$RIG/finish" ]; do sleep 0.02; done`

func countInGo() error {
	task, n := checkpoint.CurrentTask(), 0
	if _, err := task.Load(&n); err != nil {
		return err
	}
	fmt.Println("from", n)
	lines, err := os.OpenFile(filepath.Join(task.Output, "lines"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	for err == nil {
		if _, err := os.Stat(filepath.Join(os.Getenv("RIG"), "finish")); err == nil {
			break
		}
		n++
		fmt.Fprintln(lines, n)
		if n%100 == 0 {
			time.Sleep(time.Millisecond)
		}
		err = task.SaveIfRequested(n)
	}
	return err
}

// printPauses prints, in nanoseconds, each gap in its own running that is the longest so far.
func printPauses() {
	var longest time.Duration
	for last := time.Now(); ; time.Sleep(time.Millisecond) {
		if gap := time.Since(last); gap > longest {
			longest = gap
			fmt.Println(int64(gap))
		}
		last = time.Now()
	}
}

// requireCount checks that lines are 1, 2, 3... and returns the last.
func requireCount(t testing.TB, lines string) int {
	t.Helper()
	numbers := strings.Fields(lines)
	for i, number := range numbers {
		if number != strconv.Itoa(i+1) {
			t.Fatalf("line %d is %s", i+1, number)
		}
	}
	return len(numbers)
}
