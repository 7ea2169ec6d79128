package spot

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/units"
)

// A Task is what remains of one task, and what saving and restoring it cost.
type Task struct {
	// Work is the run time left, counted from the last checkpoint.
	Work time.Duration
	// Checkpoint is how long a checkpoint holds up the work.
	Checkpoint time.Duration
	// Restart is the time from a launch until work resumes.
	Restart time.Duration
	// Startup is the time until work begins on the instance in question: up to
	// Restart for a new one, and 0 for one that is working.
	Startup time.Duration
	// Notice is the warning before a revocation.
	Notice time.Duration
	// MissedNotices is the share of revocations whose notice does not come, or comes late. 0 stands for a tenth.
	MissedNotices float64
	// MaxInterval is the most work between checkpoints. 0 is no limit.
	MaxInterval time.Duration
}

// A CheckpointPolicy decides when to checkpoint. It is asked at a launch and
// again after each checkpoint, each time with a new forecast.
type CheckpointPolicy interface {
	// Schedule returns the amounts of work, counted from the last checkpoint, after
	// which to take the next ones: ascending, above 0 and below the task's Work.
	Schedule(Task, Forecast) []time.Duration
}

// ParseCheckpointPolicy reads "default" or "" (Optimal), "daly", "safe-time", or an interval such as "fixed-30m".
func ParseCheckpointPolicy(s string) (CheckpointPolicy, error) {
	name := strings.ToLower(strings.TrimSpace(s))
	switch name {
	case "", "default":
		return Optimal{}, nil
	case "daly":
		return Daly{}, nil
	case "safe-time":
		return SafeTime{}, nil
	}
	if text, ok := strings.CutPrefix(name, "fixed-"); ok {
		if interval, err := units.ParseDuration(text); err == nil && interval > 0 {
			return Fixed{interval}, nil
		}
	}
	return nil, fmt.Errorf("%w: checkpoint policy %q is not default, daly, safe-time or an interval such as fixed-30m", ErrInvalid, s)
}

// Fixed checkpoints after every Interval of work. With 0 it does so only as MaxInterval demands.
type Fixed struct{ Interval time.Duration }

// Schedule implements CheckpointPolicy.
func (p Fixed) Schedule(t Task, _ Forecast) []time.Duration { return t.every(nil, p.Interval) }

// Daly checkpoints at the interval that is best for exponential lifetimes with
// the forecast's MeanLifetime, by Daly's higher-order formula (2006).
type Daly struct{}

// Schedule implements CheckpointPolicy.
func (Daly) Schedule(t Task, f Forecast) []time.Duration {
	return t.every(nil, dalyInterval(t.Checkpoint, f.MeanLifetime))
}

func dalyInterval(checkpoint, meanLifetime time.Duration) time.Duration {
	if meanLifetime <= 0 {
		return 0
	}
	c, m := max(checkpoint, time.Second).Minutes(), meanLifetime.Minutes()
	if c >= 2*m {
		return meanLifetime
	}
	x := c / (2 * m)
	return fromMinutes(math.Sqrt(2*c*m)*(1+math.Sqrt(x)/3+x/9) - c)
}

// SafeTime is the published plan: a checkpoint ends just as the forecast's safe
// time does. It checkpoints hourly if the safe time is too short for that, and
// never with less than an hour of work left.
type SafeTime struct{}

// Schedule implements CheckpointPolicy.
func (SafeTime) Schedule(t Task, f Forecast) []time.Duration {
	switch {
	case t.Work < time.Hour:
		return t.every(nil, 0)
	case f.SafeTime <= t.Checkpoint:
		return t.every(nil, time.Hour)
	}
	return t.every(nil, f.SafeTime-t.Checkpoint)
}

// maxMarks bounds a schedule, which is asked for again long before so many are used.
const maxMarks = 10_000

// every continues marks to the end of the work at an interval, where 0 is never, within MaxInterval.
func (t Task) every(marks []time.Duration, interval time.Duration) []time.Duration {
	if t.MaxInterval > 0 && (interval <= 0 || interval > t.MaxInterval) {
		interval = t.MaxInterval
	}
	var done time.Duration
	if len(marks) > 0 {
		done = marks[len(marks)-1]
	}
	for interval > 0 && interval < t.Work-done && len(marks) < maxMarks {
		done += interval
		marks = append(marks, done)
	}
	return marks
}

// fromMinutes rounds to a second, and stops at a century so that sums do not overflow.
func fromMinutes(minutes float64) time.Duration {
	return time.Duration(math.Round(min(minutes, 100*365*24*60)*60)) * time.Second
}
