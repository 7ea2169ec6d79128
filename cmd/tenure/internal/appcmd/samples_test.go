package appcmd

import (
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

// TestRealFiles holds inspect to the counts published with the data sets, and plans each file.
func TestRealFiles(t *testing.T) {
	for _, set := range []string{"tosca", "compose"} {
		dir := shareddata.Path(t, set)
		rows := expected(t, dir)
		for _, row := range rows[1:] {
			want := map[string]int{}
			for i, column := range rows[0] {
				want[column], _ = strconv.Atoi(strings.Replace(row[i], "true", "1", 1))
			}
			t.Run(set+"/"+row[0], func(t *testing.T) {
				app, err := new(fileLoader).load(filepath.Join(dir, row[0]))
				require.NoError(t, err)
				got := inspect(app)
				warnings := strings.Join(got.Warnings, "\n")
				assert.Equal(t, want["nodes"], got.Nodes)
				assert.Equal(t, want["edges"]+want["implicit_edges"], got.Edges)
				assert.Equal(t, want["cyclic"] == 1, got.Cyclic)
				assert.Equal(t, want["unbound"], strings.Count(warnings, "is unbound"), warnings)
				assert.Equal(t, want["external_imports"], strings.Count(warnings, "is not resolved"), warnings)
				if set == "tosca" {
					bound := 0
					for _, node := range app.Topology.Nodes() {
						bound += len(node.Requirements)
					}
					assert.Equal(t, want["bound"], bound)
				}
				checkDeployment(t, app.Topology, got.Cyclic)
			})
		}
	}
}

func checkDeployment(t *testing.T, topology *protocol.Topology, cyclic bool) {
	target := protocol.Configuration{protocol.All: protocol.Started}
	plan, err := planner.New(planner.Options{}).Plan(t.Context(), topology, nil, target)
	if cyclic {
		assert.ErrorIs(t, err, planner.ErrCycle)
		return
	}
	require.NoError(t, err)
	assert.True(t, plan.Optimal)
	assert.NoError(t, planner.Validate(topology, nil, target, plan))
}

// TestRealFilesPassADryRun holds the Compose files to it, and counts why templates cannot run.
// Their scripts are not in the data set, so a template that lacks nothing else counts as runnable.
func TestRealFilesPassADryRun(t *testing.T) {
	dryRun := func(path string) error {
		cmd := upCommand()
		cmd.SetArgs([]string{"--dry-run", "--state", t.TempDir(), path})
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		return cmd.ExecuteContext(t.Context())
	}
	t.Setenv("DOCKER_HOST", "unix://"+filepath.Join(t.TempDir(), "none"))
	for _, path := range realFiles(t, "compose") {
		// That one is laid over another file. Compose too refuses it alone.
		if err := dryRun(path); filepath.Base(path) == "docker-compose.logging.yml" {
			assert.ErrorContains(t, err, "no command or image")
		} else {
			assert.NoError(t, err, path)
		}
	}
	counts := map[string]int{}
	for _, path := range realFiles(t, "tosca") {
		problems := fmt.Sprint(dryRun(path))
		reason := "runnable with its scripts"
		for _, cause := range []string{
			"anything to run", "not known before", "it is a container", "has no value",
		} {
			if strings.Contains(problems, cause) {
				reason = cause
				break
			}
		}
		if reason == "runnable with its scripts" && problems != "<nil>" {
			assert.Equal(t, strings.Count(problems, "invalid application"), strings.Count(problems, "there is no file"), problems)
		}
		counts[reason]++
	}
	t.Log(counts)
}

func realFiles(t *testing.T, set string) (paths []string) {
	dir := shareddata.Path(t, set)
	for _, row := range expected(t, dir)[1:] {
		paths = append(paths, filepath.Join(dir, row[0]))
	}
	return paths
}

func expected(t *testing.T, dir string) [][]string {
	table, err := os.ReadFile(filepath.Join(dir, "expected.csv"))
	require.NoError(t, err)
	rows, err := csv.NewReader(strings.NewReader(string(table))).ReadAll()
	require.NoError(t, err)
	return rows
}
