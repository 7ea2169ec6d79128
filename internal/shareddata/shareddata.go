// Package shareddata finds, for tests, the real data sets that are not ours to
// distribute. They lie in ../shared/data beside the checkout, or in $TENURE_DATA.
package shareddata

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"testing"
)

// Path returns the place of a file or folder of the data sets. If that is
// absent it skips the test, or fails it under TENURE_REQUIRE_DATA=1.
func Path(tb testing.TB, name string) string {
	tb.Helper()
	_, source, _, _ := runtime.Caller(0)
	root := cmp.Or(os.Getenv("TENURE_DATA"), filepath.Join(filepath.Dir(source), "../../../shared/data"))
	path := filepath.Join(root, name)
	_, err := os.Stat(path)
	if err != nil && os.Getenv("TENURE_REQUIRE_DATA") == "1" {
		tb.Fatalf("TENURE_REQUIRE_DATA is set, but the data set %s is missing: %v", name, err)
	} else if err != nil {
		tb.Skipf("needs the data set %s: %v", name, err)
	}
	return path
}

// Glob returns the files in a folder of the data sets that match pattern, and fails if none does.
func Glob(tb testing.TB, dir, pattern string) []string {
	tb.Helper()
	paths, err := filepath.Glob(filepath.Join(Path(tb, dir), pattern))
	if err != nil || len(paths) == 0 {
		tb.Fatalf("no %s in %s (%v)", pattern, dir, err)
	}
	return paths
}
