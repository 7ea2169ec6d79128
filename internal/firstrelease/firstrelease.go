// Package firstrelease gives tests the first release, from the project's history, to check later ones against.
package firstrelease

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

const commit = "d2db0e2"

// Source returns a folder with the release's files. It skips the test if the history is absent,
// unless TENURE_REQUIRE_SERVICES is set.
func Source(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the first release")
	}
	err := exec.Command("git", "cat-file", "-e", commit).Run()
	if err != nil && os.Getenv("TENURE_REQUIRE_SERVICES") == "" {
		t.Skip("needs the project's history")
	}
	cache, err := os.UserCacheDir()
	require.NoError(t, err)

	// Go reuses compiled packages only while their folder stays the same.
	dir := filepath.Join(cache, "tenure-services", "release-"+commit)
	_, err = os.Stat(dir)
	if err == nil {
		return dir
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	require.NoError(t, err)
	defer os.RemoveAll(partial)
	output, err := exec.Command("bash", "-ec", `set -o pipefail; cd "$(git rev-parse --show-toplevel)"; git archive "$0" | tar -x -C "$1"`,
		commit, partial).CombinedOutput()
	require.NoError(t, err, "%s", output)
	_ = os.Rename(partial, dir) // another test may have been quicker
	require.DirExists(t, dir)
	return dir
}

// Command builds the release's tenure command, and returns its path.
func Command(t *testing.T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tenure")
	build := exec.CommandContext(t.Context(), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", path, "./cmd/tenure")
	build.Dir = Source(t)
	output, err := build.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}
