//go:build unix

package secret

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestResolve(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("SECRET_TEST", "one")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "key"), []byte("two\r\n"), 0o600))
	values, err := Resolve(t.Context(), map[string]string{"A": "env:SECRET_TEST", "B": "file:key", "C": "exec:echo three; echo noise >&2"}, dir)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"A": "one", "B": "two", "C": "three"}, values)

	for _, reference := range []string{"hunter2", "env:SECRET_TEST_UNSET", "file:none", "exec:echo hunter2; echo hunter2 >&2; false"} {
		_, err := Resolve(t.Context(), map[string]string{"TOKEN": reference}, dir)
		require.ErrorContains(t, err, "TOKEN")
		require.NotContains(t, err.Error(), "hunter2")
	}
}
