package core

import (
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/retry"
)

// maxRetries is how often in a row, with no new checkpoint, a task may ask for
// another try. Each further exit is a failure, so that the task ends.
const maxRetries = 100

// asksForRetry reports whether a failed attempt has exited with a status of limits.retry_on.
func (a *attempt) asksForRetry() bool {
	return a.ExitCode != nil && slices.Contains(a.task.spec().Orders.RetryOn, *a.ExitCode) && a.task.Retries < maxRetries
}

// retryLater counts nothing against the task, its checkpoint or its instance.
func (a *attempt) retryLater() {
	t, poll := a.task, a.task.job.site.Poll
	t.Retries++
	t.pauseFor(retry.Pause(2*poll, 32*pollsBeforeRetry*poll, t.Retries))
	a.emit(EventRetrying, a.Work, fmt.Sprintf("%s, which is in limits.retry_on", a.failure))
}

// pauseFor delays a task's next attempt, by less if a deadline is near.
func (t *task) pauseFor(pause time.Duration) {
	j := t.job
	if !t.due.IsZero() {
		pause = min(pause, j.site.Wall(t.due.Sub(j.now())-t.workLeft(t.savedWork()))/20)
	}
	t.retryAt = j.wall().Add(pause)
}
