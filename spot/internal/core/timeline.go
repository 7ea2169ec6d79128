package core

import (
	"cmp"
	"time"
)

// maxSaves bounds the size of an attempt's record.
const maxSaves = 32

// latest is the last moment at which the attempt can have run.
func (a *attempt) latest() time.Time { return cmp.Or(a.lease.EndedAt, a.task.job.now()) }

// timeOfWork estimates when the task had done so much work, from the latest report.
func (a *attempt) timeOfWork(work time.Duration) time.Time {
	at := a.latest().Add(-max(a.Work-work, 0))
	if earliest := cmp.Or(a.Started, a.Created); at.Before(earliest) {
		return earliest
	}
	return at
}

func (a *attempt) noteSave(work time.Duration) {
	if len(a.Saves) == maxSaves {
		for i := range maxSaves / 2 {
			a.Saves[i] = a.Saves[2*i]
		}
		a.Saves = a.Saves[:maxSaves/2]
	}
	a.Saves = append(a.Saves, a.timeOfWork(work))
}
