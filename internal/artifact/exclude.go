package artifact

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tenure/tenure/internal/input"
)

const (
	ignoreFile    = ".tenureignore"
	maxIgnoreFile = 1 << 20
)

// Exclusions are patterns as in a .gitignore. The last that matches a name decides.
type Exclusions []exclusion

type exclusion struct {
	glob            string
	keeps, onlyDirs bool
}

// Add appends a pattern.
func (e *Exclusions) Add(pattern string) error {
	var x exclusion
	x.glob, x.keeps = strings.CutPrefix(pattern, "!")
	x.glob, x.onlyDirs = strings.CutSuffix(x.glob, "/")
	if x.glob == "" || !doublestar.ValidatePattern(x.glob) {
		return fmt.Errorf("%q is not a pattern such as *.pyc or build/", pattern)
	}
	if !strings.Contains(x.glob, "/") {
		x.glob = "**/" + x.glob
	}
	if strings.HasSuffix(x.glob, "/**") { // what is inside, and not the folder itself
		x.glob += "/*"
	}
	x.glob = strings.TrimPrefix(strings.TrimPrefix(x.glob, "./"), "/")
	*e = append(*e, x)
	return nil
}

// ReadExclusions returns the patterns, followed by those of the .tenureignore in dir if there is one.
func ReadExclusions(dir string, patterns []string) (Exclusions, error) {
	var all Exclusions
	for _, pattern := range patterns {
		if err := all.Add(pattern); err != nil {
			return nil, err
		}
	}
	withFile, err := input.File(filepath.Join(dir, ignoreFile), all.read)
	if errors.Is(err, fs.ErrNotExist) {
		return all, nil
	}
	return withFile, err
}

func (e *Exclusions) read(r io.Reader) (Exclusions, error) {
	text, err := input.ReadAll(r, maxIgnoreFile)
	if err != nil {
		return nil, err
	}
	lines := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text))
	for i, line := range strings.Split(lines, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || strings.HasPrefix(line, "#") {
			continue
		}
		if err := e.Add(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
	}
	return *e, nil
}

func (e Exclusions) excludes(file File) bool {
	for _, x := range slices.Backward(e) {
		if (file.Mode.IsDir() || !x.onlyDirs) && doublestar.MatchUnvalidated(x.glob, filepath.ToSlash(file.Name)) {
			return !x.keeps
		}
	}
	return false
}
