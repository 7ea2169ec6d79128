package trace

import (
	"bytes"
	"io"
	"regexp"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

// Formats without a header are known by their first row. In each pattern _
// stands for a separator, the first of which is captured.
var headerlessFormats = []struct {
	firstRow *regexp.Regexp
	columns  string
	read     func(*input.Table, *collector) error
}{
	{rowPattern(`SpotPriceHistory(_)F_F-az\d+_F_F_N_F`), "tag zone id type os price time", readAWSText},
	{rowPattern(`SpotPriceHistory(_)F_F_F_N_F`), "tag zone type os price time", readAWSText},
	{rowPattern(`F(_)F-az\d+_F_F_N_F`), "zone id type os price time", readPoints},
	{rowPattern(`F(_)F_F_N_F`), "zone type os price time", readPoints},
	{rowPattern(`N(_)(?:add|remove)_F`), "offset action node", readMembership},
}

// rowPattern expands F to any field and N to a number, each perhaps in quotes.
func rowPattern(shape string) *regexp.Regexp {
	expand := strings.NewReplacer("(_)", ` *"?([,;\t|]) *"? *`, "_", ` *"?[,;\t|] *"? *`, "F", `[^,;\t|]+`, "N", `\d+(?:[.,]\d+)?(?:e[-+]?\d+)?`)
	return regexp.MustCompile(`(?i)^ *"?` + expand.Replace(shape) + `[,;\t|\s]*$`)
}

// title matches a line with at most one cell, which cannot be a damaged record.
var title = regexp.MustCompile(`^[^,;\t|]*[,;\t|\s]*$`)

func readHeaderless(text io.Reader, head []byte, c *collector) (found bool, err error) {
	above, lines := 0, 0
	for line := range bytes.Lines(head) {
		if title.Match(line) {
			above, lines = above+len(line), lines+1
			continue
		}
		for _, format := range headerlessFormats {
			match := format.firstRow.FindSubmatch(line)
			if match == nil {
				continue
			}
			comma := rune(match[1][0])
			if _, err := io.CopyN(io.Discard, text, int64(above)); err != nil {
				return true, err
			}
			// Empty lines in place of the title keep the line numbers right.
			text = io.MultiReader(strings.NewReader(strings.Repeat("\n", lines)), text)
			return true, format.read(input.NewBareTable(text, comma, strings.Fields(format.columns)...), c)
		}
		break
	}
	return false, nil
}

// readMembership reads a Bamboo trace. A removal is a revocation, and a node
// still present at the end gives a lower bound.
func readMembership(t *input.Table, c *collector) error {
	offset, action, node := t.Column("offset"), t.Column("action"), t.Column("node")
	added := map[string]time.Time{}
	start := c.start()
	now := start
	var cluster *series
	err := eachRow(t, c, func(s *series) error {
		cluster = s
		elapsed, err := seconds(t.Float(offset) / 1000)
		if err != nil {
			return err
		}
		if start.Add(elapsed).Before(now) {
			t.Failf("the offset %s is before the one above it", t.String(offset))
		}
		now = start.Add(elapsed)
		name := t.String(node)
		since, present := added[name]
		switch verb := strings.ToLower(t.String(action)); {
		case verb == "add" && !present:
			added[name] = now
			return c.admit(s, now)
		case verb == "remove" && present:
			delete(added, name)
			return c.addLifetime(s, spot.Lifetime{Start: since, Duration: now.Sub(since), Revoked: true})
		}
		t.Failf("cannot %.40q the node %.40q: each node must be added, then removed", t.String(action), name)
		return nil
	})
	if err != nil {
		return err
	}
	c.warn(input.Tally{N: len(added)}, "nodes never removed, taken as still running at the trace's last time")
	for _, since := range added {
		cluster.lifetimes = append(cluster.lifetimes, spot.Lifetime{Start: since, Duration: now.Sub(since)})
	}
	return nil
}
