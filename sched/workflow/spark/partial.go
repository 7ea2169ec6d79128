package spark

import "strings"

// partialf warns that the log does not show a whole, successful run.
func (b *builder) partialf(format string, args ...any) {
	b.profile.Partial = true
	b.warnf(format, args...)
}

// failed reports whether a job's end means that the run did less than it should.
// An adaptive query cancels the jobs that it no longer needs.
func (e *event) failed() bool {
	return e.JobResult.Result == "JobFailed" && !strings.Contains(strings.ToLower(e.JobResult.Exception.Message), "adaptive query execution")
}

// checkWhole looks for what a run that was cut short, or a log that has lost events, would lack.
func (b *builder) checkWhole() {
	p := &b.profile
	if !b.started {
		b.partialf("the log lacks the application's start")
	}
	if n := p.unfinishedJobs(); n > 0 {
		b.partialf("the log stops before the end of %d of its %d jobs", n, len(p.Jobs))
	} else if !b.ended {
		b.partialf("the log is partial: it stops before the application's end")
	}
	if b.failedJobs > 0 {
		b.partialf("the run is partial: %d of its %d jobs failed", b.failedJobs, len(p.Jobs))
	}
	// Spark numbers jobs from 0.
	if n := len(p.Jobs); n > 0 && p.Jobs[n-1].ID >= n {
		b.partialf("the log is partial: it has %d of the jobs numbered 0 to %d", n, p.Jobs[n-1].ID)
	}
	if n := len(b.stages) - len(p.firstJobs()); n > 0 {
		b.partialf("no job lists %d of the %d stages, so the log has lost events", n, len(b.stages))
	}
	lost := 0
	for id, want := range b.completedTasks {
		lost += max(want-len(b.tasks[id]), 0)
	}
	if lost > 0 {
		b.partialf("the log is partial: it lacks %d tasks of stages that completed", lost)
	}
}

func (p *Profile) unfinishedJobs() (n int) {
	for _, job := range p.Jobs {
		if !job.Ended {
			n++
		}
	}
	return n
}

// whole does not rest on Partial alone, which the first release did not store.
func (p *Profile) whole() bool { return !p.Partial && len(p.Jobs) > 0 && p.unfinishedJobs() == 0 }
