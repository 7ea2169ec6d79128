package simulation

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
)

var errBucketDown = fmt.Errorf("%w: it is down", checkpoint.ErrBucket)

// A bucket is a fleet.Mailbox, and holds the manifests.
type bucket struct {
	*world
	controls  map[string]wire.Control
	statuses  map[string]heartbeat
	manifests map[string]*manifest
	// saved has every manifest that was ever written, by task and by attempt's prefix.
	ofTask    map[*task][]*manifest
	ofAttempt map[string][]*manifest
	// parts are those of nodes other than a leader, by key. They are not in ofTask.
	parts map[string]*manifest

	downUntil time.Time
	// readable is set for an outage of writes alone.
	readable  bool
	flakiness float64
}

type heartbeat struct {
	wire.Status
	at time.Time
}

type manifest struct {
	checkpoint.Info
	task *task
	// lost is set if a fault has taken it.
	lost bool
}

func newBucket(w *world) *bucket {
	b := &bucket{
		world: w, controls: map[string]wire.Control{}, statuses: map[string]heartbeat{}, manifests: map[string]*manifest{},
		ofTask: map[*task][]*manifest{}, ofAttempt: map[string][]*manifest{}, parts: map[string]*manifest{}, flakiness: w.often(0.1),
	}
	w.recur(w.often(3), func() {
		b.downUntil, b.readable = w.now.Add(w.upTo(20*time.Minute)), w.chance(0.5)
		w.note("bucket outage", "")
	})
	w.recur(w.often(4), func() {
		clear(b.controls)
		w.note("orders lost", "")
	})
	w.recur(w.often(4), b.loseObject)
	return b
}

func (b *bucket) loseObject() {
	keys := slices.Sorted(maps.Keys(b.manifests))
	if len(keys) == 0 {
		return
	}
	key := keys[b.random.IntN(len(keys))]
	m := b.manifests[key]
	m.lost = true
	if m.task != nil {
		m.task.unaccountable = true
	}
	delete(b.manifests, key)
	b.note("object lost", key)
}

func (b *bucket) down() bool       { return b.now.Before(b.downUntil) }
func (b *bucket) readFails() bool  { return b.down() && !b.readable || b.fault(b.flakiness) }
func (b *bucket) writeFails() bool { return b.down() || b.fault(b.flakiness) }

func (b *bucket) WriteControl(_ context.Context, prefix string, control wire.Control) error {
	if b.writeFails() {
		return errBucketDown
	}
	b.controls[prefix] = control
	if b.fault(b.flakiness) {
		return errBucketDown
	}
	return nil
}

func (b *bucket) ReadStatus(_ context.Context, prefix string) (wire.Status, time.Time, error) {
	if b.readFails() {
		return wire.Status{}, time.Time{}, errBucketDown
	}
	return b.statuses[prefix].Status, b.statuses[prefix].at, nil
}

func (b *bucket) Clear(_ context.Context, prefix string) error {
	if b.writeFails() {
		return errBucketDown
	}
	delete(b.controls, prefix)
	delete(b.statuses, prefix)
	return nil
}

func (b *bucket) save(t *task, prefix string, info checkpoint.Info) {
	info.Key = checkpoint.ManifestKey(prefix, info.Sequence)
	m := &manifest{Info: info, task: t}
	b.manifests[info.Key], b.ofTask[t], b.ofAttempt[prefix] = m, append(b.ofTask[t], m), append(b.ofAttempt[prefix], m)
}

func (b *bucket) savePart(t *task, prefix string, info checkpoint.Info) {
	info.Key = checkpoint.ManifestKey(prefix, info.Sequence)
	m := &manifest{Info: info, task: t}
	b.manifests[info.Key], b.parts[info.Key], b.ofAttempt[prefix] = m, m, append(b.ofAttempt[prefix], m)
}

func (b *bucket) exists(m *manifest) bool { return b.manifests[m.Key] == m }

func (b *bucket) list(e core.ListSaved) core.SavedListed {
	listed := core.SavedListed{Ref: e.Ref}
	if b.readFails() {
		listed.Err = errBucketDown
		return listed
	}
	for _, m := range b.ofAttempt[e.Prefix] {
		if b.exists(m) {
			listed.Manifests = append(listed.Manifests, m.Info)
		}
	}
	return listed
}

func (b *bucket) prune(e core.Prune) core.Pruned {
	pruned := core.Pruned{Prune: e}
	if b.writeFails() {
		pruned.Err = errBucketDown
	} else if slices.ContainsFunc(e.Options.Keep, func(key string) bool { return b.manifests[key] == nil }) {
		pruned.Err = checkpoint.ErrCorrupt
	}
	if pruned.Err != nil {
		return pruned
	}
	for prefix, highest := range e.Options.Prefixes {
		for _, m := range b.ofAttempt[prefix] {
			if m.Sequence <= highest && !slices.Contains(e.Options.Keep, m.Key) {
				delete(b.manifests, m.Key)
			}
		}
	}
	for _, prefix := range e.Over {
		if !slices.ContainsFunc(b.ofAttempt[prefix], b.exists) {
			pruned.Emptied = append(pruned.Emptied, prefix)
		}
	}
	b.checkNothingDestroyed(b.job(e.Job).tasks[e.Task])
	return pruned
}

// deliver does to a task's folder what package artifact does.
func (b *bucket) deliver(e core.Deliver) error {
	t := b.job(e.Job).tasks[e.Task]
	switch {
	case b.readFails() || b.manifests[e.Manifest] == nil && b.writeFails():
		return errBucketDown
	case b.manifests[e.Manifest] == nil:
		return checkpoint.ErrCorrupt
	case t.folder == "foreign" && e.Replace:
		b.violate(1, "a user's folder is replaced by the result of %v", t)
	case t.folder != "" && t.folder != e.Manifest && !e.Replace:
		t.job.blameless = t.job.blameless && !t.unaccountable
		return fmt.Errorf("the folder of %v is taken", t)
	}
	t.folder = e.Manifest
	return nil
}

func (b *bucket) upload(e core.Upload) error {
	if b.writeFails() {
		return errBucketDown
	}
	b.manifests[b.job(e.Job).Files] = &manifest{}
	b.note("files uploaded again", e.Job)
	return nil
}
