package core

import "github.com/tenure/tenure/internal/fleet"

const (
	// WaitingForController is the Waiting.For of a job that the controller cannot run.
	WaitingForController = "a controller that can run it"
	waitingForCapacity   = "capacity"
	waitingForTurn       = "its turn"
)

// noteWaiting keeps the job's record saying what holds it up, and since when.
func (j *job) noteWaiting() {
	was, now := j.record.Waiting, Waiting{}
	if j.record.State == JobRunning {
		now = j.waitingFor()
	}
	if now.For == was.For {
		now.Since = was.Since
	} else if now.For != "" {
		now.Since = j.now()
	}
	if now != was {
		j.record.Waiting, j.unsaved = now, true
	}
}

func because(what string, err error) Waiting {
	if err == nil {
		return Waiting{For: what}
	}
	return Waiting{For: what, Detail: err.Error()}
}

func (j *job) waitingFor() Waiting {
	switch err := j.site.fleet.BucketErr(); {
	case err != nil && len(j.leases) > 0:
		return because("the bucket", err)
	case j.deliveries.err != nil:
		return because("the bucket", j.deliveries.err)
	case j.record.FilesLost && j.halting == nil:
		return because("its files to be uploaded again", j.uploading.Err)
	case j.stalled.For != "" && j.wantsInstance():
		return j.stalled
	}
	var first Waiting
	for _, l := range j.leases {
		waiting := l.waitingFor()
		if waiting.For == "" {
			return waiting
		}
		if first.For == "" {
			first = waiting
		}
	}
	switch {
	case first.For != "":
		return first
	case len(j.delayed) > 0 && j.halting == nil:
		return Waiting{For: "the pause before a retry", Detail: j.delayed[0].Error}
	case j.tally.ready > 0 && j.halting == nil:
		return Waiting{For: "the providers to answer other launches"}
	case len(j.deliveries.pending)+j.deliveries.inFlight > 0:
		return Waiting{For: "its outputs to be fetched"}
	}
	return Waiting{For: "the clean-up"}
}

// waitingFor is zero if the instance is running a task.
func (l *lease) waitingFor() Waiting {
	switch l.State {
	case fleet.Requested, fleet.Unconfirmed:
		if l.job.refusal != "" && l.Trouble() == nil { // it is only asking again
			return Waiting{For: waitingForCapacity, Detail: l.job.refusal}
		}
		return because("a launch", l.Trouble())
	case fleet.Booting:
		return Waiting{For: "an instance to boot"}
	case fleet.Lost, fleet.Terminating:
		return because("an instance to be terminated", l.Trouble())
	}
	for _, a := range l.attempts {
		if a.State == AttemptRunning && !a.ended && l.End == "" {
			return Waiting{}
		}
	}
	for _, a := range l.attempts {
		if a.ended || l.End != "" {
			return because("the list of what an attempt has saved", a.settling.Err)
		}
	}
	if l.group != nil && l.group.forming() {
		return l.group.waiting
	}
	waiting := because("a task to start", l.Trouble())
	for _, status := range l.Status.Attempts {
		if !status.Phase.Over() && waiting.Detail == "" {
			waiting.Detail = status.Warning
		}
	}
	return waiting
}
