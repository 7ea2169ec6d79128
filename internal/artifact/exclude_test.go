package artifact

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExclusionsAgreeWithGit(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("git is not installed")
	}
	dir := t.TempDir()
	git := func(args ...string) string {
		out, err := exec.CommandContext(t.Context(), "git", append([]string{"-C", dir}, args...)...).Output()
		require.NoError(t, err)
		return string(out)
	}
	git("init", "--quiet")
	for _, name := range strings.Fields("a.pyc keep.pyc build src/b.pyc src/build/c src/doc/d.md doc/e.md doc/deep/f.md .venv/g") {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), nil, 0o600))
	}
	for _, text := range []string{
		"*.pyc\n!keep.pyc", "build/", "/build", "build", "doc/*.md", "**/doc", "doc/**\n!doc/e.md", "src/**/*.md",
		"src\n!src/b.pyc", "\ufeff.venv\r\n\r\n# a.pyc\r\n[ab].py? \r\n", "*\n!*/\n!*.md",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, ignoreFile), []byte(text), 0o600))
		exclusions, err := ReadExclusions(dir, nil)
		require.NoError(t, err)
		files, err := exclusions.ListFiles(dir, []string{"."}, filepath.Join(dir, ".git"))
		require.NoError(t, err)
		var names []string
		for _, file := range files {
			if file.Mode.IsRegular() {
				names = append(names, filepath.ToSlash(file.Name))
			}
		}
		require.ElementsMatch(t, strings.Fields(git("ls-files", "--others", "--exclude-from", ignoreFile)), names, text)
	}
}
