package runner

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/sched/overcommit"
)

// sharing decides how many tasks run at once on an instance.
type sharing struct {
	c *controller
	// histories has one entry for each size of instance that the job has run on.
	histories  map[string]*overcommit.History
	peakMemory int64
}

// A trial is the tasks that have finished on a full instance at its present degree.
type trial struct {
	tasks     int
	work, cpu time.Duration
}

func newSharing(ctx context.Context, c *controller) (*sharing, error) {
	s := &sharing{c: c, histories: map[string]*overcommit.History{}}
	records, err := sharingTable.All(ctx, c.store, stateScope)
	for _, record := range records {
		if s.histories[record.Key], err = overcommit.LoadHistory(bytes.NewReader(record.History)); err != nil {
			break
		}
	}
	return s, err
}

func (s *sharing) history(in *instance) (string, *overcommit.History) {
	key := fmt.Sprintf("%s/%g/%d", s.c.job.Name, in.Offer.Resources.CPUs, in.Offer.Resources.Memory)
	if s.histories[key] == nil {
		s.histories[key] = &overcommit.History{}
	}
	return key, s.histories[key]
}

func (s *sharing) hasRoom(in *instance) bool {
	n, memory := len(in.attempts), in.Offer.Resources.Memory
	// What tasks turn out to use counts, with a quarter to spare, whatever they declared.
	return n == 0 || n < in.Slots && (memory == 0 || int64(n+1)*(s.peakMemory+s.peakMemory/4) <= memory)
}

// began is told of each attempt once it is assigned.
func (s *sharing) began(a *attempt) {
	in := a.instance
	if in.Slots == 0 {
		s.setDegree(in)
	}
	if len(in.attempts) == in.Slots {
		for _, sibling := range in.attempts {
			if sibling.degree == 0 && len(sibling.Restore) == 0 {
				sibling.degree = in.Slots
			}
		}
	}
}

func (s *sharing) setDegree(in *instance) {
	in.Slots, in.trial = max(s.c.job.Share, 1), trial{}
	if s.c.job.Share == ShareAuto {
		_, history := s.history(in)
		slot := overcommit.Slot{CPUs: in.Offer.Resources.CPUs, Memory: in.Offer.Resources.Memory}
		in.Slots = overcommit.Search{}.Next(history.Runs(), history.Limit(slot, in.Spec.Resources.Memory))
	}
	s.c.saveInstance(in)
}

func (s *sharing) used(a *attempt, status wire.AttemptStatus) {
	a.cpu, s.peakMemory = status.CPU, max(s.peakMemory, status.Memory)
}

// succeeded ends a trial once as many tasks have finished as ran at a time, and begins the next.
func (s *sharing) succeeded(a *attempt) error {
	in := a.instance
	if s.c.job.Share != ShareAuto || a.degree != in.Slots {
		return nil
	}
	in.trial = trial{in.trial.tasks + 1, in.trial.work + max(a.task.Result.Work, time.Millisecond), in.trial.cpu + a.cpu}
	if in.trial.tasks < in.Slots {
		return nil
	}
	key, history := s.history(in)
	err := history.Record(overcommit.Run{
		Degree: in.Slots, TimePerTask: in.trial.work / time.Duration(in.Slots*in.Slots),
		CPUs: s.c.site.market(in.trial.cpu).Seconds() / in.trial.work.Seconds(), Memory: s.peakMemory,
	})
	s.setDegree(in)
	var saved bytes.Buffer
	if err == nil {
		err = history.Save(&saved)
	}
	if err == nil {
		sharingTable.Put(&s.c.batch, stateScope, key, &sharingRecord{Key: key, History: saved.Bytes()})
	}
	return err
}
