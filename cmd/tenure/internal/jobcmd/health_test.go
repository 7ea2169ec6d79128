//go:build linux

package jobcmd_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// failingMachine is a Redfish service whose system is critical from when fail is set.
func failingMachine(t *testing.T) (source string, fail *atomic.Bool) {
	fail = new(atomic.Bool)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		health := map[bool]string{false: "OK", true: "Critical"}[fail.Load()]
		fmt.Fprintf(w, `{"Systems":{"@odata.id":"/system"},"Name":"System","Status":{"Health":%q}}`, health)
	}))
	t.Cleanup(server.Close)
	return server.URL + "?every=20ms", fail
}

// The task ends once it is asked for a checkpoint. None is due for hours, so only the warning can ask.
const untilAsked = `command: 'touch "$STARTED"; until [ -e "$TENURE_CHECKPOINT_REQUEST" ]; do sleep 0.05; done'
env: {STARTED: %q}
work: 100h
checkpoint: {mode: request}
`

func TestAMachineAtRiskHasItsTasksCheckpoint(t *testing.T) {
	t.Parallel()
	for _, command := range []string{"run", "submit"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			source, fail := failingMachine(t)
			p := &project{T: t, dir: t.TempDir()}
			started := filepath.Join(p.dir, "started")
			p.write("job.yaml", fmt.Sprintf(untilAsked, started))
			follower := p.start(command, "job.yaml", "--health", source)
			if command == "submit" {
				require.NoError(t, follower.wait(), "%s", &follower.said)
			}
			require.Eventually(t, func() bool {
				_, err := os.Stat(started)
				return err == nil
			}, time.Minute, 10*time.Millisecond)
			if command == "submit" {
				again := p.start("submit", "job.yaml", "--health", source)
				require.NoError(t, again.wait())
				require.Contains(t, again.said.String(), "--health has no effect")
				follower = p.start("wait")
			}
			fail.Store(true)
			require.NoError(t, follower.wait(), "%s", &follower.said)
			if command == "run" { // wait may have begun to follow too late for the event
				require.Contains(t, follower.said.String(), "at risk: localhost: System, reported as critical")
			}
			p.checkNothingRuns()
		})
	}
}
