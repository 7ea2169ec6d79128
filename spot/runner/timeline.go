package runner

import (
	"cmp"
	"context"
	"time"

	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// An AttemptReport describes one run of a task. Its times are on the providers'
// clock, and as exact as the heartbeats.
type AttemptReport struct {
	Task      string    `json:"task"`
	Number    int       `json:"number"`
	Instance  string    `json:"instance"` // an InstanceReport's ID
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at,omitzero"`
	// Checkpoints are the moments that its checkpoints hold. Beyond 32, older ones are thinned out.
	Checkpoints []time.Time `json:"checkpoints,omitempty"`
	// Lost is how long it had run since the last of those, if it ended without a result.
	Lost time.Duration `json:"lost_ns,omitempty"`
}

// Attempts lists the runs of a job's tasks, by task and number. It leaves out
// those that ran under the first release. An empty name is the latest job.
func (r *Runner) Attempts(ctx context.Context, name string) ([]AttemptReport, error) {
	view, job, err := r.find(ctx, name)
	if err != nil {
		return nil, err
	}
	leases, err := core.Leases.Intact(ctx, view, job.Request.ID)
	if err != nil {
		return nil, err
	}
	instances := map[string]string{}
	for _, l := range leases {
		instances[l.Spec.ID] = l.CloudID
	}
	var attempts []AttemptReport
	err = core.Tasks.Scan(ctx, view, job.Request.ID, "", func(row record.Row) error {
		t, err := core.Tasks.Decode(row)
		if err != nil {
			return nil // Status reports a damaged record
		}
		var saves []time.Time
		for _, a := range t.Attempts {
			if !a.Follows() {
				saves = a.Saves // the leader's stand for its group's
			}
			if !a.Started.IsZero() {
				attempts = append(attempts, describeAttempt(t, a, saves, instances[a.Instance]))
			}
		}
		return nil
	})
	return attempts, err
}

func describeAttempt(t *core.TaskRecord, a *core.AttemptRecord, saves []time.Time, instance string) AttemptReport {
	report := AttemptReport{Task: t.Name, Number: a.Number, Instance: instance, StartedAt: a.Started, EndedAt: a.Ended, Checkpoints: saves}
	var kept time.Time
	if len(saves) > 0 {
		kept = saves[len(saves)-1]
	}
	if succeeded := a.ExitCode != nil && *a.ExitCode == 0; !succeeded && !a.Ended.IsZero() {
		report.Lost = max(a.Ended.Sub(cmp.Or(kept, a.Started)), 0)
	}
	return report
}
