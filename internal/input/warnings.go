package input

import (
	"fmt"
	"log/slog"
)

// FileLogger returns a logger that names a file, or nil for nil.
func FileLogger(logger *slog.Logger, path string) *slog.Logger {
	if logger == nil {
		return nil
	}
	return logger.With("file", path)
}

// Warn logs each warning, unless logger is nil.
func Warn(logger *slog.Logger, warnings ...string) {
	if logger == nil {
		return
	}
	for _, warning := range warnings {
		logger.Warn(warning)
	}
}

// A Tally counts the records that one warning is about.
type Tally struct {
	N     int
	first int // line
}

// Add counts a record on the given line, which is 0 if unknown.
func (t *Tally) Add(line int) {
	if t.N == 0 {
		t.first = line
	}
	t.N++
}

// Warning returns "WHAT: 3 (the first on line 7)", or nothing if none was counted.
func (t Tally) Warning(what string) []string {
	switch {
	case t.N == 0:
		return nil
	case t.first == 0:
		return []string{fmt.Sprintf("%s: %d", what, t.N)}
	}
	return []string{fmt.Sprintf("%s: %d (the first on line %d)", what, t.N, t.first)}
}
