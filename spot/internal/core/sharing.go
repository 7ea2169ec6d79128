package core

import (
	"bytes"
	"fmt"
	"time"

	"github.com/tenure/tenure/sched/overcommit"
)

// sharings has a history for each job's name and size of instance.
type sharings map[string]*overcommit.History

// A trial is the tasks that have finished on a full instance at its present degree.
type trial struct {
	tasks     int
	work, cpu time.Duration
}

// newSharings passes over a history that it cannot read, which is then measured anew.
func newSharings(stored []*SharingRecord) sharings {
	s := sharings{}
	for _, record := range stored {
		if history, err := overcommit.LoadHistory(bytes.NewReader(record.History)); err == nil {
			s[record.Key] = history
		}
	}
	return s
}

func (l *lease) sharingHistory() (string, *overcommit.History) {
	key, s := fmt.Sprintf("%s/%g/%d", l.job.request.Name, l.Offer.Resources.CPUs, l.Offer.Resources.Memory), l.job.core.sharings
	if s[key] == nil {
		s[key] = &overcommit.History{}
	}
	return key, s[key]
}

// capacity is how many attempts an instance may run at once. What tasks turn
// out to use counts, with a quarter to spare, whatever they declared.
func (l *lease) capacity() int {
	memory, each := l.Offer.Resources.Memory, l.job.peakMemory+l.job.peakMemory/4
	if l.slots <= 1 || memory == 0 || each == 0 {
		return max(l.slots, 1)
	}
	return int(max(min(int64(l.slots), memory/each), 1))
}

func (l *lease) setSlots() {
	l.slots, l.trial = max(l.job.spec.Share, 1), trial{}
	// A trial of a higher degree would slow tasks beyond the estimates on which a deadline rests.
	if l.job.spec.Share == ShareAuto && l.job.spec.Deadline == 0 {
		_, history := l.sharingHistory()
		slot := overcommit.Slot{CPUs: l.Offer.Resources.CPUs, Memory: l.Offer.Resources.Memory}
		l.slots = overcommit.Search{}.Next(history.Runs(), history.Limit(slot, l.Spec.Resources.Memory))
	}
	l.save()
}

// noteDegree marks the attempts that run from the beginning on a full instance, for they make a fair trial.
func (l *lease) noteDegree() {
	if l.job.spec.Share != ShareAuto || len(l.attempts) != l.slots {
		return
	}
	for _, a := range l.attempts {
		if a.degree == 0 && len(a.Restore) == 0 {
			a.degree = l.slots
		}
	}
}

// endTrial is told of each success. Once as many tasks have finished as ran at a time, it begins the next trial.
func (a *attempt) endTrial() error {
	l, j := a.lease, a.task.job
	if j.spec.Share != ShareAuto || a.degree != l.slots {
		return nil
	}
	l.trial = trial{l.trial.tasks + 1, l.trial.work + max(a.task.Result.Work, time.Millisecond), l.trial.cpu + a.cpu}
	if l.trial.tasks < l.slots {
		return nil
	}
	key, history := l.sharingHistory()
	err := history.Record(overcommit.Run{
		Degree: l.slots, TimePerTask: l.trial.work / time.Duration(l.slots*l.slots),
		CPUs: j.site.Market(l.trial.cpu).Seconds() / l.trial.work.Seconds(), Memory: j.peakMemory,
	})
	l.setSlots()
	var saved bytes.Buffer
	if err == nil {
		err = history.Save(&saved)
	}
	if err == nil {
		Sharings.Put(&j.core.out.Writes, StateScope, key, &SharingRecord{Key: key, History: saved.Bytes()})
	}
	return err
}
