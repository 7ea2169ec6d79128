//go:build unix

package release

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/firstrelease"
)

// TestReleasedJSONTagsRemain covers what apidiff ignores: the JSON names of exported fields.
func TestReleasedJSONTagsRemain(t *testing.T) {
	firstrelease.Source(t) // skips without the history
	tags := func(api string) map[string]string {
		byField := map[string]string{}
		for _, match := range regexp.MustCompile(`(?m)^(\S+: field \S+) .*?(json:".*")?$`).FindAllStringSubmatch(api, -1) {
			byField[match[1]] = match[2]
		}
		require.NotEmpty(t, byField)
		return byField
	}
	api, err := os.ReadFile(filepath.Join(root, "api.txt"))
	require.NoError(t, err)
	current := tags(string(api))
	releases := strings.Fields(run(t, root, nil, "git", "log", "--format=%h", "d2db0e2~..HEAD", "--", ".ci/released"))
	require.NotEmpty(t, releases)
	for _, release := range releases {
		for field, tag := range tags(run(t, root, nil, "git", "show", release+":api.txt")) {
			assert.Equal(t, tag, current[field], "%s of %s", field, release)
		}
	}
}

func TestReleasedCommandLinesStillWork(t *testing.T) {
	t.Parallel()
	released, current := firstrelease.Command(t), tenureCommand(t)

	t.Run("flags", func(t *testing.T) {
		checkFlagsRemain(t, flagsOf(t, helpTexts(t, released)), flagsOf(t, currentHelp(t)))
	})

	// The released manual holds job files, applications and requests as users wrote them.
	scripts := map[string]string{"other commands": otherCommands}
	for file, text := range pages(t, firstrelease.Source(t)) {
		if code := blocks(text, "sh test"); code != nil {
			scripts[filepath.Base(file)] = strings.Join(code, "")
		}
	}
	for name, script := range scripts {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			was, now := reportedFields(t, released, script), reportedFields(t, current, script)
			require.NotEmpty(t, was)
			for field := range was {
				assert.True(t, now[field], "lost: %s", field)
			}
		})
	}
}

// otherCommands are some that the released manual does not run.
const otherCommands = `
tenure version
tenure prices --provider local://
echo 'command: echo hello' > job.yaml
tenure run job.yaml
tenure logs
tenure cancel
tenure gc --data
`

// reportedFields runs a script in which each command gets --json, and returns the paths and types of what they print.
func reportedFields(t *testing.T, tenure, script string) map[string]bool {
	bin, reports := t.TempDir(), t.TempDir()
	const wrapper = `#!/bin/sh
case "$*" in *--mermaid* | "app serve"*) exec "$TENURE" "$@" ;; esac
exec "$TENURE" "$@" --json > "$REPORTS/$(ls "$REPORTS" | wc -l) $1"
`
	require.NoError(t, os.WriteFile(filepath.Join(bin, "tenure"), []byte(wrapper), 0o700))
	env := []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "TENURE=" + tenure, "REPORTS=" + reports}
	const keepAnswers = `curl() { command curl --fail "$@" > "$REPORTS/$(ls "$REPORTS" | wc -l) curl"; }` + "\n"
	run(t, t.TempDir(), env, "bash", "-ec", keepAnswers+script+"\nwait")

	files, err := os.ReadDir(reports)
	require.NoError(t, err)
	fields := map[string]bool{}
	for _, file := range files {
		report, err := os.ReadFile(filepath.Join(reports, file.Name()))
		require.NoError(t, err)
		if json.Valid(report) {
			collectFields(t, fields, file.Name()+": ", bytes.TrimSpace(report))
		}
	}
	return fields
}

func collectFields(t *testing.T, fields map[string]bool, path string, value json.RawMessage) {
	switch value[0] {
	case '{':
		var object map[string]json.RawMessage
		require.NoError(t, json.Unmarshal(value, &object))
		for key, member := range object {
			collectFields(t, fields, path+"."+key, member)
		}
	case '[':
		var array []json.RawMessage
		require.NoError(t, json.Unmarshal(value, &array))
		for _, element := range array {
			collectFields(t, fields, path+"[]", element)
		}
	case 'n':
	case '"':
		fields[path+" (string)"] = true
	case 't', 'f':
		fields[path+" (boolean)"] = true
	default:
		fields[path+" (number)"] = true
	}
}
