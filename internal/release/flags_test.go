//go:build unix

package release

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// flagsFile has a line for each flag of each command: its name, shorthand and default, and whether it takes a value.
const flagsFile = "testdata/flags.tsv"

type flagSpec struct {
	shorthand  string
	takesValue bool
	byDefault  string
}

// flagSpecs are keyed by command line, such as "tenure app up --json".
type flagSpecs map[string]flagSpec

// TestFlagsAreRecorded holds the flags of later releases without building them. -update only adds to the record.
func TestFlagsAreRecorded(t *testing.T) {
	t.Parallel()
	current := flagsOf(t, currentHelp(t))
	recorded, err := os.ReadFile(flagsFile)
	require.NoError(t, err)
	checkFlagsRemain(t, parseFlags(t, string(recorded)), current)
	if *update && !t.Failed() {
		require.NoError(t, os.WriteFile(flagsFile, []byte(current.String()), 0o644))
		return
	}
	require.Equal(t, string(recorded), current.String(), "if this is meant, run: go test ./internal/release -run Recorded -update")
}

func checkFlagsRemain(t *testing.T, released, current flagSpecs) {
	for name, was := range released {
		is, remains := current[name]
		// A list of things to report on may grow at its end.
		items, isList := strings.CutSuffix(was.byDefault, "]")
		if isList && strings.HasPrefix(is.byDefault, items+",") {
			is.byDefault = was.byDefault
		}
		if assert.True(t, remains, "lost: %s", name) {
			assert.Equal(t, was, is, name)
		}
	}
}

// flagsOf reads the flags that a tenure command's help texts list.
func flagsOf(t *testing.T, helps map[string]string) flagSpecs {
	line := regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \S+)?  .*?(?:\(default (.*)\))?$`)
	flags := flagSpecs{}
	for command, help := range helps {
		for _, match := range line.FindAllStringSubmatch(help, -1) {
			name := strings.TrimSpace("tenure "+command) + " " + match[2]
			flags[name] = flagSpec{shorthand: match[1], takesValue: match[3] != "", byDefault: match[4]}
		}
	}
	require.NotEmpty(t, flags)
	return flags
}

func (flags flagSpecs) String() string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(flags)) {
		spec := flags[name]
		fmt.Fprintf(&text, "%s\t%s\t%s\t%t\n", name, spec.shorthand, spec.byDefault, spec.takesValue)
	}
	return text.String()
}

func parseFlags(t *testing.T, text string) flagSpecs {
	flags := flagSpecs{}
	for line := range strings.Lines(text) {
		fields := strings.Split(strings.TrimSpace(line), "\t")
		require.Len(t, fields, 4, line)
		flags[fields[0]] = flagSpec{shorthand: fields[1], byDefault: fields[2], takesValue: fields[3] == "true"}
	}
	return flags
}
