package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/market"
)

// A class is the tasks of a job that can run on the same instances.
type class struct {
	classKey
	ready      []*task // the first to start is last
	unfinished int
	// duration is the recent mean of the wall time that its tasks took. It is 0 until one has succeeded.
	duration time.Duration
	// dearAt is when spot was last found dearer for it than on-demand, and zero if it is not.
	dearAt time.Time
}

type classKey struct {
	need  market.Need
	image string
	criu  bool
	nodes int
}

func (k *class) position(t *task) int {
	i, _ := slices.BinarySearchFunc(k.ready, t.rank, func(other *task, rank int) int { return cmp.Compare(rank, other.rank) })
	return i
}

func (k *class) add(t *task) { k.ready = slices.Insert(k.ready, k.position(t), t) }

func (k *class) remove(t *task) {
	i := k.position(t)
	k.ready = slices.Delete(k.ready, i, i+1)
}

func (k *class) first() *task { return k.ready[len(k.ready)-1] }

// readyClasses returns the classes that have a ready task, in the order of their first.
func (j *job) readyClasses() (classes []*class) {
	for _, k := range j.classes {
		if len(k.ready) > 0 {
			classes = append(classes, k)
		}
	}
	slices.SortFunc(classes, func(a, b *class) int { return cmp.Compare(a.first().rank, b.first().rank) })
	return classes
}

func (j *job) delay(t *task) {
	i, _ := slices.BinarySearchFunc(j.delayed, t.retryAt, func(other *task, at time.Time) int { return cmp.Or(other.retryAt.Compare(at), -1) })
	j.delayed = slices.Insert(j.delayed, i, t)
}

func (j *job) undelay(t *task) {
	if i := slices.Index(j.delayed, t); i == 0 {
		j.delayed = j.delayed[1:]
	} else {
		j.delayed = slices.Delete(j.delayed, i, i+1)
	}
}

// endDelays readies the tasks whose pause before a retry is over.
func (j *job) endDelays() {
	for len(j.delayed) > 0 && !j.wall().Before(j.delayed[0].retryAt) {
		j.delayed[0].refresh()
	}
}
