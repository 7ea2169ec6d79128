// Package firstrelease gives tests the first release, from the project's history, to check later ones against.
package firstrelease

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testservice"
)

const commit = "d2db0e2"

// Source returns a folder with the release's files.
func Source(t *testing.T) string {
	t.Helper()
	if testing.Short() {
		t.Skip("needs the first release")
	}
	if exec.Command("git", "cat-file", "-e", commit).Run() != nil {
		testservice.Missing(t, "the project's history")
	}
	return cached(t, "release-"+commit, func(dir string) *exec.Cmd {
		return exec.Command("bash", "-ec", `set -o pipefail; cd "$(git rev-parse --show-toplevel)"; git archive "$0" | tar -x -C "$1"`, commit, dir)
	})
}

// Command returns the path of the release's tenure command.
func Command(t *testing.T) string {
	t.Helper()
	source := Source(t)
	return filepath.Join(cached(t, "command-"+commit, func(dir string) *exec.Cmd {
		return exec.Command("go", "-C", source, "build", "-buildvcs=false", "-ldflags=-w", "-o", dir, "./cmd/tenure")
	}), "tenure")
}

// cached returns a folder in the user's cache, which the command fills the first time.
func cached(t *testing.T, name string, fill func(dir string) *exec.Cmd) string {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	dir := filepath.Join(cache, "tenure-services", name)
	_, err = os.Stat(dir)
	if err == nil {
		return dir
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(dir), 0o755))
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial")
	require.NoError(t, err)
	defer os.RemoveAll(partial)
	output, err := fill(partial).CombinedOutput()
	require.NoError(t, err, "%s", output)
	_ = os.Rename(partial, dir) // another test may have been quicker
	require.DirExists(t, dir)
	return dir
}
