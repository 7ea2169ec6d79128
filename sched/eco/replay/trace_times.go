package replay

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
)

const (
	// maxSeconds admits Unix times until 2096 and keeps an arrival plus a lifetime within a Duration.
	maxSeconds = 4e9
	// stillRunning stands for a lifetime until the trace's last time is known.
	stillRunning time.Duration = -1
)

// A timeReader reads each row's times, as seconds or as dates, whichever the first one is.
type timeReader struct {
	table                  *input.Table
	arrival, lifetime, end input.Column
	decided, dates         bool

	last           time.Duration // the latest time so far
	early, running input.Tally
}

func newTimeReader(t *input.Table) *timeReader {
	return &timeReader{table: t, arrival: t.Column(arrivalColumn), lifetime: t.Column(lifetimeColumn), end: t.Column(endColumn)}
}

// read returns the part of the VM's life that lies from time 0 on.
func (r *timeReader) read() (arrival, lifetime time.Duration) {
	began := r.clock(r.arrival)
	if began < 0 {
		r.early.Add(r.table.Line())
	}
	arrival = max(began, 0)
	var ended time.Duration
	switch {
	case r.given(r.lifetime):
		ended = began + r.seconds(r.table.Large(r.lifetime))
	case r.given(r.end):
		ended = r.clock(r.end)
	default:
		r.running.Add(r.table.Line())
		r.last = max(r.last, arrival)
		return arrival, stillRunning
	}
	if ended < began {
		r.table.Failf("the VM ends before it starts")
	}
	r.last = max(r.last, arrival, ended)
	return arrival, max(ended-arrival, 0)
}

// given is false for the marks that traces have for a VM that has not ended.
func (r *timeReader) given(c input.Column) bool {
	x, _ := strconv.ParseFloat(r.table.String(c), 64)
	isInfinite := math.IsInf(x, 1) && strings.HasPrefix(strings.ToLower(r.table.String(c)), "inf")
	return !r.table.Missing(c) && x != -1 && !isInfinite
}

func (r *timeReader) clock(column input.Column) time.Duration {
	if !r.decided {
		_, notNumber := input.ParseFloat(r.table.String(column))
		r.decided, r.dates = true, notNumber != nil && strings.ContainsAny(r.table.String(column), "-/: ")
	}
	if !r.dates {
		return r.seconds(r.table.Large(column))
	}
	when := r.table.Time(column)
	if when.Unix() < 0 {
		r.table.Failf("%.40q is before 1970", r.table.String(column))
	}
	return r.seconds(float64(when.UnixMilli()) / 1000).Round(time.Millisecond)
}

func (r *timeReader) seconds(s float64) time.Duration {
	if math.Abs(s) > maxSeconds {
		r.table.Failf("%g is not a number of seconds up to %g, or a date from 1970 to 2096", s, maxSeconds)
		return 0
	}
	return time.Duration(s * float64(time.Second))
}
