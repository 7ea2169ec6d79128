package probe

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

// LastOutput returns a clause that quotes the last line written to a log from
// the given offset on, with secrets hidden. It is empty if there is no such line.
func LastOutput(path string, from int64, secrets map[string]string) string {
	const window = 8 << 10
	log, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer log.Close()
	size, _ := log.Seek(0, io.SeekEnd)
	if from > size { // the log has been rotated
		from = 0
	}
	start := max(from, size-window)
	tail, _ := io.ReadAll(io.NewSectionReader(log, start, window))
	text := strings.TrimSpace(string(tail))
	if !strings.ContainsAny(text, "\r\n") && start > from { // a line cut short may begin within a secret
		return ""
	}
	return LastLine(text, secrets)
}

// LastLine is LastOutput for output that is at hand.
func LastLine(output string, secrets map[string]string) string {
	text := strings.TrimSpace(output)
	if text == "" {
		return ""
	}
	lineBreak := strings.LastIndexAny(text, "\r\n")
	return fmt.Sprintf(", last output %.200q", hide(strings.TrimSpace(text[lineBreak+1:]), secrets))
}

// hide takes secrets line by line, since one line of a key may be all that is quoted.
func hide(line string, secrets map[string]string) string {
	var parts []string
	for _, secret := range secrets {
		for _, part := range strings.FieldsFunc(secret, func(r rune) bool { return r == '\r' || r == '\n' }) {
			part = strings.TrimSpace(part)
			if part != "" {
				parts = append(parts, part)
			}
		}
	}
	slices.SortFunc(parts, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	var pairs []string
	for _, part := range parts {
		pairs = append(pairs, part, "[secret]")
	}
	return strings.NewReplacer(pairs...).Replace(line)
}
