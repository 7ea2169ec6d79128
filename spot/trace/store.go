package trace

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

const storedFormat = 1

// Write stores histories as JSON, one record to a line. [Read], in this and
// every later release, gives them back as they were, but ordered by market.
func Write(w io.Writer, histories []spot.History) error {
	out := storeWriter{Writer: bufio.NewWriter(w)}
	out.text(fmt.Sprintf(`{"format":%d,"histories":[`, storedFormat))
	for i, h := range histories {
		if i > 0 {
			out.text(",")
		}
		out.value("\n{\"market\":", h.Market)
		out.value(`,"end":`, h.End)
		writeSeries(&out, "prices", h.Prices)
		writeSeries(&out, "availability", h.Availability)
		writeSeries(&out, "lifetimes", h.Lifetimes)
		out.text("}")
	}
	out.text("\n]}\n")
	return cmp.Or(out.err, out.Flush())
}

type storeWriter struct {
	*bufio.Writer
	err error
}

func (w *storeWriter) text(s string) { _, _ = w.WriteString(s) } // Flush reports the error

func (w *storeWriter) value(before string, v any) {
	encoded, err := json.Marshal(v)
	w.err = cmp.Or(w.err, err)
	w.text(before)
	w.text(string(encoded))
}

func writeSeries[T any](w *storeWriter, name string, records []T) {
	if len(records) == 0 {
		return
	}
	w.value(`,"`+name+"\":[\n", records[0])
	for _, record := range records[1:] {
		w.value(",\n", record)
	}
	w.text("]")
}

func readVersion(j *input.JSON, version *int) error {
	if err := j.Decode(version); err != nil {
		return fmt.Errorf("format: %w", err)
	}
	return format.Check("the trace", *version, storedFormat)
}

// readStored keeps each history apart and applies no defaults, so that it is as Write was given it.
func readStored(j *input.JSON, c *collector, version int) error {
	if err := format.Check("the trace", version, storedFormat); err != nil {
		return err
	}
	return j.Array(func() error {
		s, err := c.separate()
		if err != nil {
			return err
		}
		return j.Object(func(key string) error {
			switch key {
			case "market":
				return j.Decode(&s.market)
			case "end":
				end := s.end
				err := j.Decode(&s.end)
				if end.After(s.end) {
					s.end = end
				}
				return err
			case "prices":
				return readSeries(j, func(p spot.PricePoint) error {
					if p.Price < 0 {
						return checkPrice(p.Price)
					}
					s.prices.add(p.Time, p.Price) // whatever Write has stored must open
					return c.admit(s, p.Time)
				})
			case "availability":
				return readSeries(j, func(p spot.AvailabilityPoint) error { return c.addCount(s, p.Time, float64(p.Count)) })
			case "lifetimes":
				return readSeries(j, func(life spot.Lifetime) error { return c.addLifetime(s, life) })
			}
			return fmt.Errorf("unknown key %.40q", key)
		})
	})
}

func readSeries[T any](j *input.JSON, add func(T) error) error {
	return j.Array(func() error {
		var record T
		if err := j.Decode(&record); err != nil {
			return err
		}
		return add(record)
	})
}
