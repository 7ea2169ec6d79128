package cli

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"unicode"

	"github.com/spf13/cobra"
)

// Printable keeps text from a file or a server from steering the terminal or a table.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Warnf prints a warning on standard error.
func Warnf(cmd *cobra.Command, format string, args ...any) {
	cmd.PrintErrln("tenure: warning:", Printable(fmt.Sprintf(format, args...)))
}

// WarnUnused warns of each of the flags that the user has set. Why completes "--FLAG has no effect".
func WarnUnused(cmd *cobra.Command, why string, flags ...string) {
	for _, name := range flags {
		if cmd.Flags().Changed(name) {
			Warnf(cmd, "--%s has no effect %s", name, why)
		}
	}
}

// Warnings returns a logger for readers of files. It prints each distinct
// warning once, as Warnf does, with its attributes' values and without their keys.
func Warnings(cmd *cobra.Command) *slog.Logger {
	return slog.New(warningHandler{cmd: cmd, printed: new(sync.Map)})
}

type warningHandler struct {
	cmd     *cobra.Command
	prefix  string
	printed *sync.Map
}

func (h warningHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (h warningHandler) WithGroup(string) slog.Handler { return h }

func (h warningHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h.prefix += attr.Value.String() + ": "
	}
	return h
}

func (h warningHandler) Handle(_ context.Context, record slog.Record) error {
	text := h.prefix + record.Message
	for attr := range record.Attrs {
		text += ": " + attr.Value.String()
	}
	if _, repeated := h.printed.LoadOrStore(text, true); !repeated {
		Warnf(h.cmd, "%s", text)
	}
	return nil
}
