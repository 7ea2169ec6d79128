package runner_test

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"
	"gocloud.dev/blob/memblob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/simagent"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner"
)

const onDemandPrice = 3

// A sim is a cloud, a bucket and a state on synctest's clock, where days pass in a second.
type sim struct {
	*testing.T
	name   string
	state  string
	bucket *blob.Bucket
	agent  simagent.Options
	opts   runner.Options
	// markets give prices and availability, the future included. Without a price, spot costs 1.
	markets []spot.History
	notice  time.Duration
	// intercept may fail a launch before it happens.
	intercept func(drivers.LaunchSpec) error

	mu        sync.Mutex
	instances []*simInstance
	events    []runner.Event
	running   sync.WaitGroup
}

type simInstance struct {
	drivers.Instance
	kill context.CancelFunc
}

// seeds is how many of n random markets to try. Under the race detector, which runs
// the short tests, each takes ten times as long and starts the same goroutines.
func seeds(n uint64) uint64 {
	if testing.Short() {
		return 2
	}
	return n
}

func simulate(t *testing.T, test func(*sim)) {
	t.Parallel()
	state := t.TempDir()
	synctest.Test(t, func(t *testing.T) {
		s := &sim{T: t, name: "sim", state: state, bucket: memblob.OpenBucket(nil)}
		s.markets = []spot.History{{Market: s.zone("a")}}
		s.agent = simagent.Options{Work: takes(time.Hour), Checkpoint: time.Minute, Restart: 2 * time.Minute}
		s.opts = runner.Options{Providers: []drivers.Provider{s}, Bucket: "mem://", BucketClient: s.bucket, Poll: 10 * time.Second}
		defer s.running.Wait()
		defer s.terminateAll()
		test(s)
		require.Empty(t, s.alive(), "instances were left behind")
	})
}

func takes(work time.Duration) func(wire.Attempt) time.Duration {
	return func(wire.Attempt) time.Duration { return work }
}

func (s *sim) zone(zone string) spot.Market { return spot.Market{Provider: s.name, Zone: zone} }

func (s *sim) job(tasks int, work time.Duration) runner.Job {
	s.mu.Lock() // a controller may be launching
	defer s.mu.Unlock()
	s.agent.Work = takes(work)
	return runner.Job{
		Name: "job", Command: []string{"work"}, Tasks: tasks, Work: work,
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, Cost: s.agent.Checkpoint, Restart: s.agent.Restart},
	}
}

func (s *sim) open() *runner.Runner {
	opts := s.opts
	opts.OnEvent = func(e runner.Event) {
		if e.Kind != runner.EventProgress {
			s.events = append(s.events, e)
		}
		if s.opts.OnEvent != nil {
			s.opts.OnEvent(e)
		}
	}
	r, err := runner.New(s.Context(), s.state, opts)
	require.NoError(s, err)
	s.Cleanup(func() { r.Close() })
	return r
}

func (s *sim) run(job runner.Job) runner.Report {
	report, err := s.open().Run(s.Context(), job)
	require.NoError(s, err)
	return report
}

// abandon runs a job for a while, and leaves it as a dead controller would.
func (s *sim) abandon(job runner.Job, after time.Duration) {
	ctx, cancel := context.WithTimeout(s.Context(), after)
	defer cancel()
	s.opts.Detach = true
	_, err := s.open().Run(ctx, job)
	s.opts.Detach = false
	require.ErrorIs(s, err, context.DeadlineExceeded)
}

func (s *sim) seen(kind runner.EventKind) []runner.Event {
	return slices.DeleteFunc(slices.Clone(s.events), func(e runner.Event) bool { return e.Kind != kind })
}

// outages makes the first market unavailable from each odd one of the times, counted from now, to the next.
func (s *sim) outages(times ...time.Duration) {
	points := []spot.AvailabilityPoint{{Time: time.Now().Add(-time.Hour), Count: 1}}
	for i, at := range times {
		points = append(points, spot.AvailabilityPoint{Time: time.Now().Add(at), Count: i % 2})
	}
	s.markets[0].Availability = points
}

func (s *sim) alive() []drivers.Instance {
	all, _ := s.List(s.Context(), nil)
	return slices.DeleteFunc(all, func(in drivers.Instance) bool { return in.State == drivers.StateEnded })
}

func (s *sim) terminateAll() {
	for _, in := range s.alive() {
		s.end(in.ID, drivers.EndTerminated)
	}
}

func (s *sim) Name() string   { return s.name }
func (s *sim) HasAgent() bool { return true }

func (s *sim) Offers(ctx context.Context, need drivers.Resources) (offers []drivers.Offer, err error) {
	for _, m := range s.markets {
		offer := drivers.Offer{Market: m.Market, Resources: drivers.Resources{CPUs: 4, Memory: 8 << 30}, SpotPrice: 1, OnDemandPrice: onDemandPrice, Notice: s.notice}
		if past, _ := s.History(ctx, m.Market, time.Now()); len(past.Prices) > 0 {
			offer.SpotPrice = past.Prices[len(past.Prices)-1].Price
		}
		if offer.Resources.Covers(need) {
			offers = append(offers, offer)
		}
	}
	return offers, nil
}

func (s *sim) market(market spot.Market) spot.History {
	return s.markets[slices.IndexFunc(s.markets, func(h spot.History) bool { return h.Market == market })]
}

func (s *sim) History(_ context.Context, market spot.Market, since time.Time) (spot.History, error) {
	m := s.market(market)
	return spot.History{
		Market: market, End: time.Now(),
		Prices:       known(m.Prices, since, func(p spot.PricePoint) time.Time { return p.Time }),
		Availability: known(m.Availability, since, func(p spot.AvailabilityPoint) time.Time { return p.Time }),
	}, nil
}

// known returns the points up to now, from the one in force at since.
func known[P any](points []P, since time.Time, at func(P) time.Time) []P {
	upTo := func(t time.Time) int {
		i, _ := slices.BinarySearchFunc(points, t, func(p P, t time.Time) int { return cmp.Or(at(p).Compare(t), -1) })
		return i
	}
	return points[max(upTo(since)-1, 0):upTo(time.Now())]
}

func (s *sim) Launch(_ context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := spec.Validate(); err != nil {
		return drivers.Instance{}, err
	}
	if in := s.find(spec.ID); in != nil {
		return in.Instance, nil
	}
	if s.intercept != nil {
		if err := s.intercept(spec); err != nil {
			return drivers.Instance{}, err
		}
	}
	life, reason := cmp.Or(spec.MaxLifetime, 1000*time.Hour), drivers.EndTerminated
	for points, i := s.market(spec.Market).Availability, 0; i < len(points) && !spec.OnDemand; i++ {
		if points[i].Count == 0 && (i+1 == len(points) || points[i+1].Time.After(time.Now())) && time.Until(points[i].Time) < life {
			life, reason = time.Until(points[i].Time), drivers.EndRevoked
		}
	}
	if life <= 0 {
		return drivers.Instance{}, drivers.ErrNoCapacity
	}
	ctx, kill := context.WithTimeout(context.Background(), life)
	in := &simInstance{kill: kill, Instance: drivers.Instance{
		ID: spec.ID, LaunchID: spec.ID, Market: spec.Market, OnDemand: spec.OnDemand,
		State: drivers.StateRunning, Tags: maps.Clone(spec.Tags), LaunchedAt: time.Now(),
	}}
	s.instances = append(s.instances, in)
	agent, notice := s.agent, make(chan struct{})
	agent.Notice = notice
	warning := time.AfterFunc(life-s.notice, func() {
		if s.notice > 0 && reason == drivers.EndRevoked {
			close(notice)
		}
	})
	s.running.Go(func() {
		defer warning.Stop()
		if simagent.Run(ctx, s.bucket, spec.Boot.Prefix, agent); ctx.Err() == nil {
			s.end(in.ID, drivers.EndTerminated)
		}
		s.end(in.ID, reason)
	})
	return in.Instance, nil
}

func (s *sim) find(id string) *simInstance {
	if i := slices.IndexFunc(s.instances, func(in *simInstance) bool { return in.ID == id }); i >= 0 {
		return s.instances[i]
	}
	return nil
}

func (s *sim) end(id string, reason drivers.EndReason) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.find(id); in != nil && in.State != drivers.StateEnded {
		in.State, in.End, in.EndedAt = drivers.StateEnded, reason, time.Now()
		in.kill()
	}
}

func (s *sim) Get(_ context.Context, id string) (drivers.Instance, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if in := s.find(id); in != nil {
		return in.Instance, nil
	}
	return drivers.Instance{}, drivers.ErrNotFound
}

func (s *sim) List(_ context.Context, tags map[string]string) (listed []drivers.Instance, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, in := range s.instances {
		with := maps.Clone(in.Tags)
		if maps.Copy(with, tags); maps.Equal(with, in.Tags) {
			listed = append(listed, in.Instance)
		}
	}
	return listed, nil
}

func (s *sim) Terminate(_ context.Context, id string) error {
	s.end(id, drivers.EndTerminated)
	return nil
}
