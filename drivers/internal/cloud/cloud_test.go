package cloud

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
)

func readSettings(query string) (setup string, err error) {
	params, _ := NewParams(&url.URL{Scheme: "x", RawQuery: query}, 0, "x://")
	params.List("types")
	params.RateScale()
	setup = params.Setup()
	return setup, params.Err()
}

func setupFile(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "setup.sh")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return "setup=" + url.QueryEscape(path)
}

func TestSetupSavedOnWindows(t *testing.T) {
	setup, err := readSettings(setupFile(t, "\ufeffexport A=1\r\nexport B=2\r\n"))
	require.NoError(t, err)
	assert.Equal(t, "export A=1\nexport B=2\n", setup)
}

func TestBadSettings(t *testing.T) {
	for query, message := range map[string]string{
		"type=a":          "type: unknown setting (there are rate_scale, setup, types)",
		"types=a&types=b": "types: given twice",
		"types=[a":        "types: syntax error in pattern",
		"types=a;b":       "semicolon",
		"rate_scale=NaN":  "rate_scale: must be a number",
		"setup=absent.sh": "absent.sh",
		setupFile(t, strings.Repeat("#", maxSetupBytes+1)): "setup.sh",
	} {
		_, err := readSettings(query)
		require.ErrorIs(t, err, drivers.ErrInvalid, query)
		assert.ErrorContains(t, err, message)
	}
}
