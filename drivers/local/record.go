package local

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/format"
)

const formatVersion = 1

// An instance's folder is in liveFolder until nothing of it runs.
const (
	liveFolder  = "instances"
	endedFolder = "ended"

	recordFile = "instance.json"
	endingFile = "end.json" // the first to write it decides why the instance ended
	pidFile    = "pid"      // locked for as long as the instance's process lives
	logFile    = "agent.log"
	diskFolder = "disk"
)

// A record is all that is decided about an instance at its launch, its planned end
// included. Its times are on the wall clock.
type record struct {
	Format   int                `json:"format"`
	Spec     drivers.LaunchSpec `json:"spec"`
	Clock    clock              `json:"clock"`
	Slot     int                `json:"slot,omitempty"` // its rank among the market's spot instances, from 1
	Launched time.Time          `json:"launched"`
	Notice   time.Time          `json:"notice,omitzero"`
	Revoked  time.Time          `json:"revoked,omitzero"`
	Expires  time.Time          `json:"expires,omitzero"`

	dir   string
	ended *ending
}

type ending struct {
	Format int               `json:"format"`
	Reason drivers.EndReason `json:"reason"`
	At     time.Time         `json:"at"`
}

func readRecord(dir string) (*record, error) {
	r := &record{dir: dir}
	if err := readJSON(r.path(recordFile), r); err != nil {
		return nil, err
	}
	if err := readJSON(r.path(endingFile), &r.ended); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return r, nil
}

func (r *record) path(name string) string { return filepath.Join(r.dir, name) }

// plannedEnd is how the instance ends if nothing else ends it first. At is zero for never.
func (r *record) plannedEnd() ending {
	if r.Revoked.IsZero() || !r.Expires.IsZero() && r.Expires.Before(r.Revoked) {
		return ending{Reason: drivers.EndTerminated, At: r.Expires}
	}
	return ending{Reason: drivers.EndRevoked, At: r.Revoked}
}

// end records e, unless an end is on record already.
func (r *record) end(e ending) error {
	e.Format = formatVersion
	if err := writeOnce(r.path(endingFile), e); err != nil {
		return err
	}
	return readJSON(r.path(endingFile), &r.ended)
}

func (r *record) instance() drivers.Instance {
	instance := drivers.Instance{
		ID: r.Spec.ID, LaunchID: r.Spec.ID, Market: r.Spec.Market, OnDemand: r.Spec.OnDemand, Tags: r.Spec.Tags,
		State: drivers.StateRunning, Addresses: []string{"127.0.0.1"}, LaunchedAt: r.Clock.marketTime(r.Launched),
	}
	if r.ended != nil {
		instance.State, instance.End, instance.EndedAt = drivers.StateEnded, r.ended.Reason, r.Clock.marketTime(r.ended.At)
	}
	return instance
}

// writeOnce makes a whole file appear at once, unless it exists. Of several writers one wins.
func writeOnce(name string, value any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(name), ".tmp")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(data)
	if err := errors.Join(err, f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), name); !errors.Is(err, fs.ErrExist) {
		return err
	}
	return nil
}

func readJSON(name string, value any) error {
	data, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	var header struct{ Format int }
	if err := json.Unmarshal(data, &header); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if err := format.Check(name, header.Format, formatVersion); err != nil {
		return err
	}
	return json.Unmarshal(data, value)
}
