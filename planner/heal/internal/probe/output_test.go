package probe_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal/internal/probe"
)

func TestLastOutput(t *testing.T) {
	const earlier = "of an earlier run\n"
	secrets := map[string]string{"SHORT": "hunter", "LONG": "hunter22", "KEY": "first\r\nsecond\n", "EMPTY": ""}
	for output, want := range map[string]string{
		"":                                     "",
		"one\r\ntwo\r\n\n":                     `"two"`,
		"\x1b[2Jred":                           `"\x1b[2Jred"`,
		"bad hunter22 or hunter":               `"bad [secret] or [secret]"`,
		"key: first\r\nsecond\n":               `"[secret]"`,
		strings.Repeat("x", 300):               `"` + strings.Repeat("x", 200) + `"`,
		strings.Repeat("hunter22", 5000):       "",
		strings.Repeat("line\n", 5000) + "end": `"end"`,
	} {
		path := filepath.Join(t.TempDir(), "output.log")
		require.NoError(t, os.WriteFile(path, []byte(earlier+output), 0o600))
		assert.Equal(t, want, strings.TrimPrefix(probe.LastOutput(path, int64(len(earlier)), secrets), ", last output "))
	}
}
