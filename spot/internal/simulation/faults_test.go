package simulation

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var reinsert = flag.Bool("faults", false, "put known faults back into the controller, one at a time, and see each caught")

// An edit replaces the one place where a file, named from the module's root, has a text.
type edit struct{ file, text, with string }

// These are faults that the first release had.
var faults = []struct {
	name      string
	invariant string
	edits     []edit
}{
	{"a cancel throws away what was saved since the last heartbeat", "1", []edit{
		{"spot/internal/core/attempt.go", "	var result *Saved\n", "	if t.job.request.Want == WantCancel {\n		r.Manifests = nil\n	}\n	var result *Saved\n"},
	}},
	{"an outage discards good checkpoints", "1", []edit{
		{"spot/internal/core/lineage.go", "t.Lineage[i].Doubted, a.replan = true, true\n", "t.Lineage[i].Doubted, a.replan = true, true\n		defer func() { t.Lineage = slices.Delete(t.Lineage, i, i+1) }()\n"},
	}},
	{"a deposed controller skips the fence when it has nothing to write", "3", []edit{
		{"spot/internal/core/core.go", "	c.out.Fence = true\n", ""},
	}},
	{"an instance is charged until a controller notices its end", "4", []edit{
		{"internal/fleet/instance.go", "end.Before(f.now.Market) {", "end.IsZero() {"},
	}},
	{"a retry stays on the instance where the task failed", "5", []edit{
		{"spot/internal/core/failures.go", "(t.FailedOn == l.Spec.ID &&", "(false &&"},
		{"spot/internal/core/retries.go", "t.retryAt = j.wall().Add(pause)", "_ = pause"},
	}},
	{"a bucket's outage counts as an instance's silence", "5", []edit{
		{"internal/fleet/heartbeat.go", " && in.instructing.Failures == 0 && !in.readAt.Before(in.excusedUntil)", ""},
	}},
}

func (e edit) apply(t *testing.T, edited map[string]string) {
	path, err := filepath.Abs(filepath.Join("../../..", e.file))
	require.NoError(t, err)
	if edited[path] == "" {
		source, err := os.ReadFile(path)
		require.NoError(t, err)
		edited[path] = string(source)
	}
	require.Equal(t, 1, strings.Count(edited[path], e.text), "the code has changed; put the fault back anew in %s", e.file)
	edited[path] = strings.Replace(edited[path], e.text, e.with, 1)
}

func TestFaultsAreCaught(t *testing.T) {
	for _, fault := range faults {
		t.Run(fault.name, func(t *testing.T) {
			edited := map[string]string{}
			for _, e := range fault.edits {
				e.apply(t, edited)
			}
			if !*reinsert {
				t.Skip("needs -faults")
			}
			output, err := exec.CommandContext(t.Context(), "go", "test", "-overlay", overlay(t, edited), "-run", "TestInvariants", ".",
				"-events", "3000000", "-until", "invariant "+fault.invariant).CombinedOutput()
			require.Error(t, err, "the simulation has missed it")
			require.Contains(t, string(output), "invariant "+fault.invariant+" is broken")
			t.Logf("%s", output)
		})
	}
}

// overlay returns a file that makes the go command read the edited sources.
func overlay(t *testing.T, edited map[string]string) string {
	replace := map[string]string{}
	for path, source := range edited {
		replace[path] = filepath.Join(t.TempDir(), "source.go")
		require.NoError(t, os.WriteFile(replace[path], []byte(source), 0o600))
	}
	data, err := json.Marshal(map[string]map[string]string{"Replace": replace})
	require.NoError(t, err)
	name := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(name, data, 0o600))
	return name
}
