//go:build unix

package release

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testservice"
)

// pages maps each file of the manual in a source tree to its text.
func pages(t *testing.T, tree string) map[string]string {
	top, _ := filepath.Glob(filepath.Join(tree, "*.md"))
	docs, _ := filepath.Glob(filepath.Join(tree, "docs", "*.md"))
	require.NotEmpty(t, docs)
	texts := map[string]string{}
	for _, file := range slices.Concat(top, docs) {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		texts[file] = string(text)
	}
	return texts
}

// blocks returns the code in the fences whose label matches.
func blocks(text, label string) (code []string) {
	for _, match := range regexp.MustCompile("(?ms)^```(?:"+label+")\n(.*?)^```$").FindAllStringSubmatch(text, -1) {
		code = append(code, match[1])
	}
	return code
}

func TestDocumentedCommands(t *testing.T) {
	t.Parallel()
	tenure := tenureCommand(t)
	bin := filepath.Dir(tenure)
	env := []string{"PATH=" + bin + ":" + os.Getenv("PATH")}

	// The blocks labelled "sh test" of a page run in order, in an empty folder.
	for file, text := range pages(t, root) {
		if script := blocks(text, "sh test"); script != nil {
			t.Run(filepath.Base(file), func(t *testing.T) {
				t.Parallel()
				run(t, t.TempDir(), env, "bash", "-ec", strings.Join(script, ""))
			})
		}
	}

	t.Run("README with CRIU", func(t *testing.T) {
		t.Parallel()
		criu := filepath.Dir(testservice.Get(t, "TENURE_TEST_CRIU"))
		script := blocks(pages(t, root)[filepath.Join(root, "README.md")], "sh criu")
		require.Len(t, script, 1)
		run(t, t.TempDir(), []string{"PATH=" + bin + ":" + criu + ":" + os.Getenv("PATH")}, "bash", "-ec", script[0])
	})

	// The others need a cloud or a data set. Asking for help checks their commands and flags, and runs nothing.
	t.Run("flags", func(t *testing.T) {
		invocation := regexp.MustCompile(`(?m)^\s*tenure ((?:[a-z]+ )?[a-z]+)\b([^|#\n]*)`)
		for file, text := range pages(t, root) {
			script := strings.ReplaceAll(strings.Join(blocks(text, "sh"), ""), "\\\n", " ")
			for _, match := range invocation.FindAllStringSubmatch(script, -1) {
				help := run(t, bin, nil, slices.Concat([]string{tenure}, strings.Fields(match[1]), []string{"--help"})...)
				for _, flag := range regexp.MustCompile(` --[a-z-]+`).FindAllString(match[2], -1) {
					require.Contains(t, help, flag+" ", "%s: %s", file, match[0])
				}
			}
		}
	})

	t.Run("help", func(t *testing.T) {
		for name, help := range currentHelp(t) {
			require.Regexp(t, "Available Commands:|Examples:", help, "%s has no example", name)
		}
		require.Contains(t, run(t, bin, nil, tenure, "version"), "tenure ")
		require.Contains(t, run(t, bin, nil, tenure, "completion", "bash"), "__complete")
		require.Contains(t, run(t, bin, nil, tenure, "__complete", "run", "--dry"), "--dry-run")
	})
}

func TestDocumentedGoCompiles(t *testing.T) {
	t.Parallel()
	for file, text := range pages(t, root) {
		for i, code := range blocks(text, "go") {
			t.Run(fmt.Sprint(filepath.Base(file), i), func(t *testing.T) {
				// An overlay puts the file in this module without touching the checkout.
				dir := t.TempDir()
				source, overlay := filepath.Join(dir, "main.go"), filepath.Join(dir, "overlay.json")
				mapping, err := json.Marshal(map[string]map[string]string{"Replace": {filepath.Join(root, "snippet", "main.go"): source}})
				require.NoError(t, err)
				require.NoError(t, os.WriteFile(source, []byte(code), 0o600))
				require.NoError(t, os.WriteFile(overlay, mapping, 0o600))
				run(t, root, nil, "go", "list", "-export", "-overlay", overlay, "./snippet") // compiles without linking
			})
		}
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, heading, punctuation := regexp.MustCompile(`\]\(([^):]+)\)`), regexp.MustCompile(`(?m)^#+ (.*)`), regexp.MustCompile(`[^\w -]`)
	all := pages(t, root)
	for file, text := range all {
		for _, match := range link.FindAllStringSubmatch(regexp.MustCompile("(?ms)^```.*?^```$").ReplaceAllString(text, ""), -1) {
			path, anchor, _ := strings.Cut(match[1], "#")
			target := file
			if path != "" {
				target = filepath.Join(filepath.Dir(file), path)
			}
			_, err := os.Stat(target)
			if err != nil || anchor != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool {
				return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(h[1]), ""), " ", "-") == anchor
			}) {
				t.Errorf("%s links to %s, which does not exist", file, match[1])
			}
		}
		if name := filepath.Base(file); name != "README.md" && !strings.Contains(all[filepath.Join(root, "README.md")], name) {
			t.Errorf("the README does not list %s", name)
		}
	}
}

func TestExamplesRun(t *testing.T) {
	t.Parallel()
	for example, want := range map[string]string{
		"quickstart": "3562115 primes below 60000000",
		"workflow":   "the mean of 1 to 1000 is 500.5",
	} {
		t.Run(example, func(t *testing.T) { require.Contains(t, run(t, root, nil, "go", "run", "./examples/"+example), want) })
	}
}
