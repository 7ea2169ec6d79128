package simulation

import (
	"cmp"
	"context"
	"fmt"
	"hash"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

const (
	poll    = 5 * time.Second
	silence = 3 * time.Minute
	// Faults and users' orders come during the storm. After it every job must end.
	storm = 2 * time.Hour
	calm  = 24 * time.Hour
)

var (
	epoch      = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	background = context.Background()
)

// A world is one run. Everything in it happens through its agenda.
type world struct {
	random *rand.Rand
	now    time.Time
	agenda []appointment // latest first
	// events counts the inputs that controllers have taken in.
	events  int
	trace   hash.Hash64
	log     func(format string, args ...any) // nil unless the run is replayed
	reached map[string]int

	cloud  *cloud
	bucket *bucket
	state  record.Memory
	// holder is the controller that holds the state, or nil.
	holder      *controller
	controllers int
	jobs        []*job
	nodes       map[string]node // by attempt's prefix
	limit       int
	books       books
	// disturbedAt is the last moment at which no controller could be expected to act.
	disturbedAt time.Time
	violation   error
}

type appointment struct {
	at time.Time
	do func()
}

func (w *world) after(d time.Duration, do func()) {
	at := w.now.Add(d)
	i, _ := slices.BinarySearchFunc(w.agenda, at, func(a appointment, at time.Time) int { return cmp.Or(at.Compare(a.at), 1) })
	w.agenda = slices.Insert(w.agenda, i, appointment{at, do})
}

func (w *world) chance(p float64) bool { return w.random.Float64() < p }

// fault is chance during the storm, and false after it.
func (w *world) fault(p float64) bool { return w.stormy() && w.chance(p) }

func (w *world) stormy() bool { return w.now.Sub(epoch) < storm }

func (w *world) upTo(d time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(d))).Truncate(time.Millisecond) + time.Millisecond
}

// recur does something at random moments of the storm, so many times on average.
func (w *world) recur(times float64, do func()) {
	if times == 0 {
		return
	}
	w.after(time.Duration(w.random.ExpFloat64()*float64(storm)/times), func() {
		if w.stormy() {
			do()
			w.recur(times, do)
		}
	})
}

// often is a rate that is 0 in some runs, so that a rare fault is not always hidden by a common one.
func (w *world) often(most float64) float64 {
	if w.chance(0.35) {
		return 0
	}
	return most * w.random.Float64()
}

// note adds to the trace, and counts how often a situation has been reached.
func (w *world) note(situation, detail string) {
	w.reached[situation]++
	fmt.Fprint(w.trace, w.now.UnixNano(), situation, detail)
	if w.log != nil {
		w.log("%v %s %s", w.now.Sub(epoch), situation, detail)
	}
}

func (w *world) violate(invariant int, format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf("invariant %d is broken at %v: %s", invariant, w.now.Sub(epoch), fmt.Sprintf(format, args...))
	}
}

func (w *world) At(string) fleet.Time { return fleet.Time{Wall: w.now, Market: w.now} }

func newWorld(seed uint64) *world {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), now: epoch, trace: fnv.New64a(), reached: map[string]int{}, books: newBooks(), nodes: map[string]node{}}
	w.cloud, w.bucket = newCloud(w), newBucket(w)
	if w.chance(0.6) {
		w.limit = 1 + w.random.IntN(5)
		var b record.Batch
		core.StateLimits.Put(&b, core.StateScope, core.Singleton, &core.Limits{Parallel: w.limit})
		w.commit(&b)
	}
	w.after(0, w.submit)
	w.recur(2+4*w.random.Float64(), w.submit)
	w.recur(w.often(10), w.order)
	w.recur(w.often(6), w.edit)
	w.recur(w.often(8), w.crash)
	w.recur(w.often(8), w.takeOver)
	w.after(0, w.startController)
	w.after(0, w.tick)
	return w
}

func (w *world) tick() {
	if w.holder == nil || w.bucket.down() || w.cloud.down() {
		w.disturbedAt = w.now
	}
	w.cloud.tick()
	w.checkOverTime()
	w.after(poll, w.tick)
}

func (w *world) run() error {
	for w.violation == nil && !w.settled() {
		next := w.agenda[len(w.agenda)-1]
		w.agenda, w.now = w.agenda[:len(w.agenda)-1], next.at
		next.do()
		if w.now.Sub(epoch) > storm+calm {
			w.violate(6, "a day after the last fault, there is still work or an instance: %s", w.unsettled())
		}
	}
	if w.violation == nil {
		w.checkAtTheEnd()
	}
	return w.violation
}

func (w *world) settled() bool { return !w.stormy() && w.unsettled() == "" }

func (w *world) unsettled() string {
	for _, j := range w.jobs {
		if stored := w.books.jobs[j.ID]; stored == nil || stored.State == core.JobRunning || stored.Revision < j.Revision {
			return "job " + j.ID
		}
	}
	if len(w.cloud.running) > 0 {
		return w.cloud.running[0].ID
	}
	return ""
}
