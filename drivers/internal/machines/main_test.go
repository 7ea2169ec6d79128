//go:build linux

package machines

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot/runner"
)

// patience bounds a test. Emulation on a busy machine is very slow.
const patience = 40 * time.Minute

// setting returns a variable of .ci/machines, and skips the test without it.
func setting(t *testing.T, variable string) string {
	value := os.Getenv(variable)
	if value == "" {
		t.Skipf("needs %s, which .ci/machines sets", variable)
	}
	return value
}

// requireIsolation keeps a guest, which calls the clouds by their real names, off any real network.
func requireIsolation(t *testing.T) {
	interfaces, err := net.Interfaces()
	require.NoError(t, err)
	for _, i := range interfaces {
		require.True(t, i.Flags&net.FlagLoopback != 0 || i.Flags&net.FlagUp == 0, "the network namespace has the interface %s", i.Name)
	}
}

// savesOnce finishes only after a restore. Its job is too long for any checkpoint but the last.
const savesOnce = `
if [ -e "$TENURE_CHECKPOINT_DIR/state" ]; then
	echo "$(cat "$TENURE_CHECKPOINT_DIR/state"), finished by attempt $TENURE_ATTEMPT" >"$TENURE_OUTPUT_DIR/result"
	exit
fi
echo waiting
until [ -e "$TENURE_CHECKPOINT_REQUEST" ]; do sleep 1; done
sleep 3 # in which a shutdown must not kill it
echo "saved by attempt $TENURE_ATTEMPT" >"$TENURE_CHECKPOINT_DIR/state"
rm "$TENURE_CHECKPOINT_REQUEST"
sleep 1000`

const savedAndFinished = "saved by attempt 1, finished by attempt 2\n"

// A controller is a Runner with the real agent.
type controller struct {
	*runner.Runner
	t      *testing.T
	ctx    context.Context
	output string
}

func startController(t *testing.T, opts runner.Options) controller {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	opts.Output, opts.Agents = t.TempDir(), []string{setting(t, "TENURE_TEST_AGENT")}
	opts.Poll, opts.Silence = 2*time.Second, 10*time.Minute
	react := opts.OnEvent
	opts.OnEvent = func(e runner.Event) {
		if e.Kind != runner.EventProgress {
			t.Log(e)
		}
		if react != nil {
			react(e)
		}
	}
	r, err := runner.New(ctx, t.TempDir(), opts)
	require.NoError(t, err)
	t.Cleanup(func() { r.Close() })
	return controller{r, t, ctx, opts.Output}
}

func (c controller) result(task string) string {
	text, err := os.ReadFile(filepath.Join(c.output, task, "result"))
	require.NoError(c.t, err)
	return string(text)
}

func (c controller) logs(task string) string {
	var text strings.Builder
	_ = c.Logs(c.ctx, "", &text, runner.LogOptions{Task: task}) // the test misses what it looks for
	return text.String()
}

// whenWaiting calls do once a task's program has said that it waits.
func (c controller) whenWaiting(task string, do func()) {
	go func() {
		for retry.Sleep(c.ctx, time.Second) == nil {
			if strings.Contains(c.logs(task), "waiting") {
				do()
				return
			}
		}
	}()
}
