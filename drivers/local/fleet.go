package local

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/stage"
)

// The methods in this file need the provider's lock.

// find returns an instance's record, after burying the instance if it is dead or overdue.
func (p *Provider) find(id string) (*record, error) {
	if !validID(id) {
		return nil, fmt.Errorf("%w: %q", drivers.ErrNotFound, id)
	}
	r, err := readRecord(filepath.Join(p.dir, liveFolder, id))
	if errors.Is(err, fs.ErrNotExist) {
		r, err = readRecord(filepath.Join(p.dir, endedFolder, id))
		if errors.Is(err, fs.ErrNotExist) {
			err = fmt.Errorf("%w: %q", drivers.ErrNotFound, id)
		}
		return r, err
	} else if err != nil {
		return nil, err
	}
	alive, err := r.alive()
	switch planned, now := r.plannedEnd(), time.Now(); {
	case err != nil:
		return nil, err
	case !planned.At.IsZero() && !now.Before(planned.At):
		return r, p.cleanUp(r, planned)
	case !alive && r.pid() == 0: // whoever launched it was killed halfway
		return r, p.cleanUp(r, ending{Reason: drivers.EndFailed, At: now})
	case !alive || r.ended != nil:
		return r, p.cleanUp(r, ending{Reason: drivers.EndRevoked, At: now})
	}
	return r, nil
}

// live returns the instances that had not been buried.
func (p *Provider) live() ([]*record, error) {
	entries, err := os.ReadDir(filepath.Join(p.dir, liveFolder))
	if err != nil {
		return nil, err
	}
	var records []*record
	for _, entry := range entries {
		r, err := p.find(entry.Name())
		if errors.Is(err, drivers.ErrNotFound) {
			continue
		} else if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}

// cleanUp kills what is left of an instance and frees its disk. An end that is
// already on record stands.
func (p *Provider) cleanUp(r *record, e ending) error {
	recordErr := r.end(e)
	if err := r.kill(); err != nil {
		return err
	}
	if err := stage.RemoveAll(r.path(diskFolder)); err != nil {
		p.opts.Logger.Warn("removing an instance's disk", "instance", r.Spec.ID, "error", err)
	}
	if recordErr != nil { // the disk may have been full
		if err := r.end(e); err != nil {
			return err
		}
	}
	p.opts.Logger.Debug("instance ended", "instance", r.Spec.ID, "reason", r.ended.Reason)
	return os.Rename(r.dir, filepath.Join(p.dir, endedFolder, r.Spec.ID))
}

func (p *Provider) launch(spec drivers.LaunchSpec) (*record, error) {
	m, err := p.market(spec.Market)
	if err != nil {
		return nil, err
	}
	r := &record{Format: formatVersion, Spec: spec, Clock: p.clock, dir: filepath.Join(p.dir, liveFolder, spec.ID)}
	others, err := p.live()
	if err != nil {
		return nil, err
	}
	r.Launched = time.Now()
	if spec.MaxLifetime > 0 {
		r.Expires = r.Launched.Add(p.clock.wallDuration(spec.MaxLifetime))
	}
	if !spec.OnDemand {
		if err := p.planRevocation(r, m, others); err != nil {
			return nil, err
		}
	}
	if err = os.MkdirAll(r.dir, 0o700); err == nil {
		if err = writeOnce(r.path(recordFile), r); err == nil {
			err = r.spawn()
		}
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting instance %s: %w", spec.ID, err), os.RemoveAll(r.dir))
	}
	return r, nil
}

func (p *Provider) planRevocation(r *record, m *market, others []*record) error {
	holdsSlot := func(other *record) bool {
		return other.ended == nil && other.Spec.Market == r.Spec.Market && other.Slot == r.Slot
	}
	for r.Slot = 1; slices.ContainsFunc(others, holdsSlot); {
		r.Slot++
	}
	ended, err := os.ReadDir(filepath.Join(p.dir, endedFolder))
	if err != nil {
		return err
	}
	running := slices.DeleteFunc(others, func(other *record) bool { return other.ended != nil })
	random := rand.New(rand.NewPCG(p.opts.Seed, uint64(len(ended)+len(running))))

	now := p.clock.marketTime(r.Launched)
	revoked, err := m.revocation(now, r.Spec.MaxPrice, r.Slot, random)
	if err != nil {
		return err
	}
	if p.opts.MTBF > 0 {
		if drawn := addSeconds(now, random.ExpFloat64()*p.opts.MTBF.Seconds()); revoked.IsZero() || drawn.Before(revoked) {
			revoked = drawn
		}
	}
	if !revoked.IsZero() {
		r.Revoked = p.clock.wallTime(revoked)
		if p.opts.Notice > 0 {
			r.Notice = r.Revoked.Add(-p.clock.wallDuration(p.opts.Notice))
		}
	}
	return nil
}
