// Package overcommit learns how many tasks should share a slot: the part of an
// instance that one task would have to itself. That number is the degree.
// Tasks that mostly wait finish sooner at a high degree, and tasks that compete
// finish later, so the best one has to be measured.
//
// Before each launch, bound the degree with [History.Limit] and ask an
// [Estimator] which to use; afterwards, [History.Record] what happened.
// The package does no I/O and reads no clock.
package overcommit

import (
	"encoding/json"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/input"
)

const (
	historyFormat   = 1
	maxHistoryBytes = 1 << 20
	keptRuns        = 256
	maxDegree       = 1024

	// cpuHeadroom lets the limit pass the degree that saturates the processors,
	// since tasks that compute in bursts leave them idle until somewhat beyond it.
	cpuHeadroom = 1.5
	// memoryMargin allows for a task that needs more than any before it.
	memoryMargin = 1.25
)

// A Run is one measurement of some tasks sharing a slot.
type Run struct {
	Degree int `json:"degree"`
	// TimePerTask is the slot's time divided by the tasks that it finished:
	// if 4 tasks ran side by side for a minute, it is 15 seconds.
	TimePerTask time.Duration `json:"time_per_task"`
	// CPUs is one task's processor time divided by its wall time, or 0 if not measured.
	CPUs float64 `json:"cpus,omitempty"`
	// Memory is the peak of the largest task in bytes, or 0 if not measured.
	Memory int64 `json:"memory,omitempty"`
}

func (r Run) validate() error {
	if r.Degree < 1 || r.TimePerTask <= 0 || !(r.CPUs >= 0) || math.IsInf(r.CPUs, 0) || r.Memory < 0 {
		return fmt.Errorf("overcommit: a run needs a positive degree and time, and no negative usage: %+v", r)
	}
	return nil
}

// An Estimator chooses degrees. [Search] is the default.
type Estimator interface {
	// Next returns the degree to use, from 1 to limit, after runs, which are oldest first.
	Next(runs []Run, limit int) int
}

// A History is the latest 256 runs of one application on one size of slot.
// The zero value is empty and ready to use. It is not safe for concurrent use.
type History struct {
	runs []Run
}

// Record adds a run, or returns an error if its figures are impossible.
func (h *History) Record(run Run) error {
	if err := run.validate(); err != nil {
		return err
	}
	h.runs = append(h.runs[max(0, len(h.runs)+1-keptRuns):], run)
	return nil
}

// Runs returns a copy of the runs, oldest first.
func (h *History) Runs() []Run { return slices.Clone(h.runs) }

// A Slot is what the tasks share. A zero field sets no limit.
type Slot struct {
	CPUs   float64
	Memory int64 // bytes
}

// Limit returns the highest degree worth trying, from 1 to 1024.
//
// Memory is never over-committed: each task counts for taskMemory, its declared
// need, or for 1.25 times the largest peak recorded, whichever is more. While
// neither is known the limit is 1. Processors are over-committed up to 1.5
// times, going by the busiest task recorded.
func (h *History) Limit(slot Slot, taskMemory int64) int {
	memory, cpus := float64(taskMemory), 0.0
	for _, run := range h.runs {
		memory, cpus = max(memory, memoryMargin*float64(run.Memory)), max(cpus, run.CPUs)
	}
	limit := float64(maxDegree)
	if slot.Memory > 0 {
		if memory <= 0 {
			return 1
		}
		limit = min(limit, float64(slot.Memory)/memory)
	}
	if slot.CPUs > 0 && cpus > 0 {
		limit = min(limit, math.Ceil(cpuHeadroom*slot.CPUs/cpus))
	}
	return max(1, int(limit))
}

type storedHistory struct {
	Format int   `json:"format"`
	Runs   []Run `json:"runs"`
}

// Save writes the history as JSON that every later release can load.
func (h *History) Save(w io.Writer) error {
	return json.NewEncoder(w).Encode(storedHistory{historyFormat, h.runs})
}

// LoadHistory reads what [History.Save] wrote, up to 1 MiB.
func LoadHistory(r io.Reader) (*History, error) {
	text, err := input.Text(r, maxHistoryBytes)
	if err != nil {
		return nil, err
	}
	var stored storedHistory
	j := input.NewJSON(text)
	err = j.Documents(func() error { return j.Decode(&stored) })
	// A later format may not fit these types, and its version says more than that error would.
	if err == nil || stored.Format > historyFormat {
		err = format.Check("the over-commit history", stored.Format, historyFormat)
	}
	if err != nil {
		return nil, err
	}
	h := new(History)
	for i, run := range stored.Runs {
		if err := h.Record(run); err != nil {
			return nil, fmt.Errorf("run %d: %w", i+1, err)
		}
	}
	return h, nil
}
