package compose

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

// A gate is a resource loader that claims the includes that must not be read, in order to refuse them.
type gate struct {
	// dirs hold the files let through so far. compose-go does not say which file
	// a relative path is written in, so it is checked against each.
	dirs []string
}

// newGate returns the gate for a file in dir. With no dir it refuses everything.
func newGate(dir string) *gate {
	if dir == "" {
		return &gate{}
	}
	return &gate{[]string{dir}}
}

func (g *gate) Accept(path string) bool { return g.check(path) != nil }
func (g *gate) Dir(path string) string  { return path }

func (g *gate) Load(_ context.Context, path string) (string, error) {
	return "", fmt.Errorf("%s: %w", path, g.check(path))
}

func (g *gate) check(path string) error {
	switch {
	case len(g.dirs) == 0:
		return errors.New("no other file may be read")
	case strings.Contains(path, "://") || strings.HasPrefix(path, "git@"):
		return errors.New("only local files are read")
	}
	for _, dir := range g.dirs {
		file := path
		if !filepath.IsAbs(path) {
			file = filepath.Join(dir, path)
		}
		if err := checkSize(file); err != nil {
			return err
		}
		if home := filepath.Dir(file); isRegular(file) && !slices.Contains(g.dirs, home) {
			g.dirs = append(g.dirs, home)
		}
	}
	return nil
}
