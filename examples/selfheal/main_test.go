//go:build unix

package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// TestMain lets the test binary stand in for the example, which starts itself.
func TestMain(m *testing.M) {
	if os.Getenv("BE_SELFHEAL") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestTheDashboardAnswersAgain(t *testing.T) {
	self, err := os.Executable()
	require.NoError(t, err)
	t.Setenv("BE_SELFHEAL", "1")
	output, err := exec.CommandContext(t.Context(), self).CombinedOutput()
	require.NoError(t, err, "%s", output)
	assert.Equal(t, 2, strings.Count(string(output), "answers: dashboard(forum(forumdb()) ws(wsdb()))"))
	assert.Regexp(t, `(?s)dashboard: stop\n.*forum: stop\n.*forumdb: release\n.*forumdb: start\n.*forum: restart\n.*dashboard: restart\n`, string(output))
	assert.NotContains(t, string(output), "ws: stop")
}
