package core

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/cbr"
)

const (
	// UnknownWork stands in for the work of a task that is like no earlier one.
	UnknownWork = time.Hour
	// samples is how many runs stand for a bag, and how many each index offers for comparison.
	samples = 16
	// maxPastRuns is how many of the newest runs a state keeps.
	maxPastRuns = 100_000
)

// estimates is a case base of past runs. A task is compared only with the
// newest runs of its program that have its name, its command or neither, so an
// estimate costs the same however many runs there are.
type estimates struct {
	index map[runKey][]*run // newest first
	ids   []string          // oldest first; a run that was repeated is there more than once
	count map[string]int
}

type run struct {
	PastRun
	words []string // of its command, sorted
}

type runKey struct{ program, task, command string }

var runSimilarity, _ = cbr.Sum( // it fails only for weights that are not positive
	cbr.Value("command", 4, func(r *run) []string { return r.words }, jaccard),
	cbr.Value("task", 2, func(r *run) string { return r.Task }, cbr.Equal),
	cbr.Value("job", 1, func(r *run) string { return r.Job }, cbr.Equal),
	cbr.Value("cpus", 1, func(r *run) float64 { return r.CPUs }, cbr.Equal),
)

func newEstimates(stored []*PastRun) *estimates {
	e := &estimates{index: map[runKey][]*run{}, count: map[string]int{}}
	slices.SortStableFunc(stored, func(a, b *PastRun) int { return a.At.Compare(b.At) })
	for _, past := range stored {
		e.retain(*past)
	}
	return e
}

// Words splits a command, looking inside a string for the shell.
func Words(command []string) []string {
	if len(command) == 3 && command[1] == "-c" {
		return strings.Fields(command[2])
	}
	return command
}

func describe(past PastRun) (*run, [3]runKey) {
	words, program := Words(past.Command), ""
	if len(words) > 0 {
		program = words[0]
	}
	keys := [3]runKey{{program, "=" + past.Task, ""}, {program, "", "=" + strings.Join(words, " ")}, {program, "", ""}}
	return &run{past, slices.Compact(slices.Sorted(slices.Values(words)))}, keys
}

// jaccard is the share of words that two sorted sets have in common.
func jaccard(a, b []string) float64 {
	shared := 0
	for _, word := range a {
		if _, found := slices.BinarySearch(b, word); found {
			shared++
		}
	}
	return float64(shared) / float64(max(len(a)+len(b)-shared, 1))
}

// retain adds a run, and returns the ID of one that is no longer kept, if there is one.
func (e *estimates) retain(past PastRun) (dropped string) {
	r, keys := describe(past)
	for _, key := range keys {
		others := slices.DeleteFunc(e.index[key], func(other *run) bool { return other.ID == r.ID })
		e.index[key] = slices.Insert(others[:min(len(others), samples-1)], 0, r)
	}
	e.ids = append(e.ids, r.ID)
	e.count[r.ID]++
	if len(e.ids) <= maxPastRuns {
		return ""
	}
	dropped, e.ids = e.ids[0], e.ids[1:]
	e.count[dropped]--
	if e.count[dropped] > 0 {
		return ""
	}
	delete(e.count, dropped)
	return dropped
}

// of returns the work of the past runs most like a task.
func (e *estimates) of(task PastRun) (work time.Duration, known bool) {
	query, keys := describe(task)
	var matches []cbr.Match[*run]
	for _, key := range keys {
		for _, r := range e.index[key] {
			if slices.ContainsFunc(matches, func(m cbr.Match[*run]) bool { return m.Case == r }) {
				continue
			}
			if similarity := runSimilarity.Compare(query, r); similarity >= 0.5 {
				matches = append(matches, cbr.Match[*run]{Case: r, Similarity: similarity, Score: similarity})
			}
		}
	}
	if len(matches) == 0 {
		return UnknownWork, false
	}
	// Runs of the very same task are not to be diluted by its cousins'.
	best := slices.MaxFunc(matches, func(a, b cbr.Match[*run]) int { return cmp.Compare(a.Score, b.Score) }).Score
	matches = slices.DeleteFunc(matches, func(m cbr.Match[*run]) bool { return m.Score < 0.95*best })
	mean, _ := cbr.Mean(matches, func(r *run) float64 { return float64(r.Work) })
	return max(time.Duration(mean), time.Millisecond), true
}

func (t *task) asPastRun() PastRun {
	spec := t.spec()
	return PastRun{Job: t.job.request.Name, Task: spec.Name, Command: spec.Orders.Command, CPUs: spec.Resources.CPUs}
}

// reestimate lets a task that is about to start learn from those that have just finished.
func (t *task) reestimate() {
	if t.spec().Work == 0 && t.job.spec.Deadline == 0 { // the lanes rest on the first estimates
		t.estimate, _ = t.job.core.estimates.of(t.asPastRun())
		t.recount()
	}
}

func (t *task) rememberRun() {
	if t.index >= samples && t.index < t.job.spec.Bag {
		return
	}
	c, past := t.job.core, t.asPastRun()
	id := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %v", past.Job, t.Name, past.Command, past.CPUs))
	past.ID, past.Work, past.At = fmt.Sprintf("%x", id[:12]), t.Result.Work, t.job.now()
	PastRuns.Put(&c.out.Writes, StateScope, past.ID, &past)
	if dropped := c.estimates.retain(past); dropped != "" {
		PastRuns.Delete(&c.out.Writes, StateScope, dropped)
	}
}
