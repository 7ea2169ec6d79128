package runner

import (
	"context"
	"fmt"
	"slices"

	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// A Rerun is a task that a job with Reuse will run.
type Rerun struct {
	Task   string `json:"task"`
	Reason string `json:"reason"`
}

// A legacy is what an edited job takes over from the one that had its name.
type legacy struct {
	tasks  []*core.TaskRecord
	reruns []Rerun
	// stays has the names of the results that remain in the output folder.
	stays map[string]bool
}

// succeed lets a fresh job take the name of the latest, which was defined as before.
func (s *submission) succeed(before definition, sameBucket bool) error {
	e, err := newEdit(before, s.definition, sameBucket)
	if err != nil {
		return err
	}
	switch standing := s.standing(); {
	case standing == core.JobRunning || !standing.Finished() && !s.reuse:
		remedy := "use --reuse to keep its finished work, cancel it or choose another name"
		if standing == core.JobRunning {
			remedy = "cancel it, after which --reuse keeps its finished work, or choose another name"
		}
		return fmt.Errorf("%w: the state has an unfinished job %q with other commands, files, tasks or bucket (%s); %s",
			ErrInvalid, s.request.Name, e.summary(), remedy)
	case !s.reuse:
		s.request.Advice = []string{fmt.Sprintf("the job has changed (%s), so every task runs afresh", e.summary())}
	default:
		s.inherit(e, sameBucket)
	}
	return nil
}

func (s *submission) inherit(e *edit, sameBucket bool) {
	earlier := map[string]*core.TaskRecord{}
	for _, t := range s.latest.Tasks {
		earlier[t.Name] = t
	}
	reasons := e.reasons(func(name string) bool { return earlier[name] != nil && earlier[name].Result != nil })
	s.legacy.stays = map[string]bool{}
	restarted := 0
	for i, why := range reasons {
		name := e.is[i].Name
		old, t := earlier[name], &core.TaskRecord{Index: i, Name: name, State: core.TaskBlocked}
		resumable := old != nil && len(old.Lineage) > 0 && sameBucket && (why == unfinished || s.keepCheckpoints)
		switch {
		case why == "":
			t.State, t.Result, t.Estimate, t.Delivered, t.Replaces = core.TaskSucceeded, old.Result, old.Estimate, old.Delivered, old.Replaces
			s.legacy.tasks, s.legacy.stays[name] = append(s.legacy.tasks, t), true
			continue
		case resumable && why != unfinished && e.savesMemory(i):
			why += "; it starts afresh, since a saved process would run the old program"
			restarted++
		case resumable:
			t.Estimate, t.CPU = old.Estimate, old.CPU
			for _, saved := range old.Lineage {
				t.Lineage = append(t.Lineage, core.Saved{Manifest: saved.Manifest, Parts: saved.Parts, Work: saved.Work})
			}
			s.legacy.tasks, why = append(s.legacy.tasks, t), why+"; it goes on from its checkpoint"
		}
		s.legacy.reruns = append(s.legacy.reruns, Rerun{name, why})
	}
	if last := s.latest.Request; len(s.legacy.tasks) > 0 {
		// What the latest job has saved may build on what it took over in turn.
		s.request.Borrows = append(slices.Clone(last.Borrows), last.ID)
	}
	s.request.Advice = []string{fmt.Sprintf("the job has changed (%s); %d of its %d tasks keep their results", e.summary(), len(s.legacy.stays), len(reasons))}
	if restarted > 0 {
		s.request.Advice = append(s.request.Advice, fmt.Sprintf("%d changed tasks start afresh, since an edit cannot reach a saved process", restarted))
	}
}

// reruns lists the tasks that will run.
func (s *submission) reruns() ([]Rerun, error) {
	if s.fresh || !s.reuse {
		return s.legacy.reruns, nil
	}
	names, err := s.definition.names()
	done := map[string]bool{}
	for _, t := range s.latest.Tasks {
		done[t.Name] = t.Result != nil
	}
	var reruns []Rerun
	for _, name := range names {
		if !done[name] {
			reruns = append(reruns, Rerun{name, unfinished})
		}
	}
	return reruns, err
}

// commitLegacy writes a fresh job's first records. No controller can have that job yet, or still has the one before.
func (s *submission) commitLegacy(ctx context.Context, now record.Reader, b *record.Batch) error {
	if s.latest.Request == nil || !s.reuse {
		return nil
	}
	last, err := core.LoadHeader(ctx, now, s.latest.Request.ID)
	if err != nil {
		return err
	}
	switch last.Request.Standing(last.Job) {
	case core.JobRunning:
		return errRaced
	case core.JobStopped: // without its name it could never be resumed or cancelled, and so never be collected
		last.Request.Want, last.Job.State, last.Job.Reason = core.WantCancel, core.JobCancelled, "replaced by an edit"
		core.Requests.Put(b, core.StateScope, last.Request.ID, last.Request)
		core.Jobs.Put(b, core.StateScope, last.Request.ID, last.Job)
	}
	job := &core.JobRecord{
		ID: s.request.ID, State: core.JobRunning, UpdatedAt: s.request.SubmittedAt,
		Summary: core.Summary{Tasks: s.request.Tasks, Succeeded: len(s.legacy.stays)},
	}
	if last.Job != nil {
		job.Output = last.Job.Output
	}
	core.Jobs.Put(b, core.StateScope, job.ID, job)
	for _, t := range s.legacy.tasks {
		core.Tasks.Put(b, job.ID, core.OrderedID(t.Index), t)
	}
	return nil
}
