package core

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/spot/internal/record"
)

// Stored is one job's records.
type Stored struct {
	Request *Request
	Job     *JobRecord // nil until a controller has seen the job
	Tasks   []*TaskRecord
	Leases  []*LeaseRecord
}

// LoadHeader reads a job's Request and JobRecord.
func LoadHeader(ctx context.Context, r record.Reader, id string) (s Stored, err error) {
	// In this order the job is never ahead of its request.
	if s.Job, err = Jobs.Get(ctx, r, StateScope, id); err != nil {
		return s, err
	}
	s.Request, err = Requests.Get(ctx, r, StateScope, id)
	if err == nil && s.Request == nil {
		err = fmt.Errorf("%w: job %s has no request", record.ErrDamaged, id)
	}
	return s, err
}

// LoadBody reads the rest of a job's records.
func (s *Stored) LoadBody(ctx context.Context, r record.Reader) (err error) {
	if s.Tasks, err = Tasks.All(ctx, r, s.Request.ID); err != nil {
		return err
	}
	s.Leases, err = Leases.All(ctx, r, s.Request.ID)
	return err
}

// Memory is what a state has learned from its jobs.
type Memory struct {
	Lifetimes []*LifetimeRecord
	Evidence  []*market.Evidence
	PastRuns  []*PastRun
	Sharings  []*SharingRecord
	Spent     float64
}

// LoadMemory reads what a state has learned. It can do without a damaged record of evidence.
func LoadMemory(ctx context.Context, r record.Reader) (m Memory, err error) {
	var errs [5]error
	var totals *TotalsRecord
	m.Lifetimes, errs[0] = Lifetimes.Intact(ctx, r, StateScope)
	m.PastRuns, errs[1] = PastRuns.Intact(ctx, r, StateScope)
	m.Sharings, errs[2] = Sharings.Intact(ctx, r, StateScope)
	totals, errs[3] = Totals.Get(ctx, r, StateScope, Singleton)
	m.Evidence, errs[4] = Evidence.Intact(ctx, r, StateScope)
	if totals != nil {
		m.Spent = totals.Spent
	}
	return m, errors.Join(errs[:]...)
}

// Backlog is what a new controller inherits.
type Backlog struct {
	// Jobs were running under the last controller.
	Jobs []string
	// Reserved maps the launch of each instance that they hold to its job. It
	// is no stray, even if the job cannot be loaded.
	Reserved map[string]string
}

// LoadBacklog finds the jobs that may hold instances. A damaged record counts as one that does.
func LoadBacklog(ctx context.Context, r record.Reader) (Backlog, error) {
	b := Backlog{Reserved: map[string]string{}}
	err := Jobs.Scan(ctx, r, StateScope, "", func(row record.Row) error {
		if job, err := Jobs.Decode(row); err == nil && job.State != JobRunning {
			return nil
		}
		b.Jobs = append(b.Jobs, row.ID)
		return Leases.Scan(ctx, r, row.ID, "", func(leaseRow record.Row) error {
			if lease, err := Leases.Decode(leaseRow); err != nil || lease.Held() {
				launchID, _, _ := strings.Cut(leaseRow.ID, ".")
				b.Reserved[launchID] = row.ID
			}
			return nil
		})
	})
	return b, err
}
