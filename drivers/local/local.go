// Package local is a Provider whose instances are real processes on this
// machine, revoked with SIGKILL when a recorded market or a random draw says so.
//
//	local://                          never revokes
//	local://?mtbf=2h&seed=1&speed=3600  draws lifetimes
//	local://?trace=FILE&speed=3600      replays a price, availability or lifetime trace
//
// An instance is the importing program itself, started again: this package's
// init function recognizes that case and runs the agent in place of main. So no
// other binary is needed, but the init functions of other packages may run in
// each instance. Instances outlive the program and are revoked without it.
//
// It needs Linux, macOS or another Unix. docs/provider-local.md has every parameter.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/stage"
	"github.com/tenure/tenure/spot"
)

const (
	defaultNotice = 2 * time.Minute
	defaultPrice  = 0.10
	// onDemandFactor is the usual ratio of an on-demand price to a spot price.
	onDemandFactor = 3
	maxSpeed       = 1e6
)

// Options describe the markets. The zero value is one market that never revokes.
type Options struct {
	// Dir holds the instances and the markets' clock, so that a restarted program
	// finds them. If it is empty a temporary folder is used, which Close removes.
	Dir string
	// Name tells apart several local providers in one job. The default is "local".
	Name string

	// Traces are replayed, one market each, and start over when they end.
	Traces []spot.History
	// Start is the time on the markets' clock when Dir is first used. The
	// default is the first moment that all traces have reached, or the present.
	Start time.Time
	// MTBF is the mean of exponentially distributed lifetimes. 0 draws none.
	MTBF time.Duration
	// Seed fixes the lifetimes drawn for the first launch, the second, and so on.
	Seed uint64
	// Speed is how many times faster than the wall clock the markets run. The default is 1.
	Speed float64
	// Notice is the warning before a revocation. The default is two minutes; a negative one is none.
	Notice time.Duration

	// Price is the hourly spot price where no trace gives one. The default is 0.10.
	Price float64
	// OnDemandPrice defaults to three times a market's median spot price up to Start.
	OnDemandPrice float64

	Logger *slog.Logger
}

// A Provider runs instances on this machine. Besides drivers.Provider it
// implements Historian, InterruptionRater, Simulator and AgentHost.
type Provider struct {
	opts      Options
	dir       string
	temporary bool
	clock     clock
	markets   []*market

	mu   sync.Mutex
	lock *flock.Flock // against other programs that use dir
}

// New returns a Provider. Its errors for bad options wrap drivers.ErrInvalid.
func New(opts Options) (_ *Provider, err error) {
	opts.Name, opts.Speed = cmp.Or(opts.Name, "local"), cmp.Or(opts.Speed, 1)
	opts.Notice, opts.Price = max(0, cmp.Or(opts.Notice, defaultNotice)), cmp.Or(opts.Price, defaultPrice)
	opts.Logger = cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))
	if err := cmp.Or(errUnsupported, opts.validate()); err != nil {
		return nil, fmt.Errorf("%w: local: %w", drivers.ErrInvalid, err)
	}
	p := &Provider{opts: opts, temporary: opts.Dir == ""}
	var start time.Time
	if p.markets, start, err = newMarkets(opts); err != nil {
		return nil, fmt.Errorf("%w: local: %w", drivers.ErrInvalid, err)
	}
	if p.temporary {
		p.dir, err = os.MkdirTemp("", "tenure-local-")
	} else {
		p.dir, err = filepath.Abs(filepath.Join(opts.Dir, opts.Name))
	}
	if err != nil {
		return nil, err
	}
	for _, folder := range []string{liveFolder, endedFolder} {
		if err := os.MkdirAll(filepath.Join(p.dir, folder), 0o700); err != nil {
			return nil, err
		}
	}
	p.lock = flock.New(filepath.Join(p.dir, "lock"))
	if p.clock, err = openClock(p.dir, start, opts.Speed); err != nil {
		return nil, err
	}
	return p, nil
}

func (o Options) validate() error {
	switch {
	case !validID(o.Name):
		return fmt.Errorf("name %q is not lower-case letters, digits and hyphens", o.Name)
	case !(o.Speed > 0 && o.Speed <= maxSpeed):
		return fmt.Errorf("speed must be above 0 and at most %.0f", maxSpeed)
	case o.MTBF < 0:
		return errors.New("mtbf is negative")
	case !(o.Price > 0 && o.OnDemandPrice >= 0) || math.IsInf(o.Price+o.OnDemandPrice, 0):
		return errors.New("prices must be positive numbers")
	}
	return nil
}

func validID(id string) bool { return drivers.LaunchSpec{ID: id}.Validate() == nil }

// Close leaves the instances running, unless Options.Dir was empty.
func (p *Provider) Close() error {
	if !p.temporary {
		return nil
	}
	instances, err := p.List(context.Background(), nil)
	for _, instance := range instances {
		err = errors.Join(err, p.Terminate(context.Background(), instance.ID))
	}
	return errors.Join(err, stage.RemoveAll(p.dir))
}

// Name is "local" unless Options.Name is set.
func (p *Provider) Name() string { return p.opts.Name }

// Now is the time on the markets' clock.
func (p *Provider) Now() time.Time { return p.clock.marketTime(time.Now()) }

// Speed is how many times faster than the wall clock the markets run.
func (p *Provider) Speed() float64 { return p.opts.Speed }

// HasAgent is true: the running program is the agent.
func (p *Provider) HasAgent() bool { return true }

// Offers lists every market with this machine's resources, or the needed ones
// where those are more. Nothing enforces them.
func (p *Provider) Offers(_ context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	need.CPUs, need.Memory = max(need.CPUs, float64(runtime.NumCPU())), max(need.Memory, proc.MachineMemory())
	need.Arch = cmp.Or(need.Arch, runtime.GOARCH)
	now := p.Now()
	var offers []drivers.Offer
	for _, m := range p.markets {
		offers = append(offers, drivers.Offer{
			Market: m.trace.Market, Resources: need, Notice: p.opts.Notice,
			SpotPrice: m.price(now), OnDemandPrice: m.onDemandPrice, Auction: len(m.trace.Prices) > 0,
		})
	}
	return offers, nil
}

// History returns the part of a market's trace that the clock has passed.
func (p *Provider) History(_ context.Context, market spot.Market, since time.Time) (spot.History, error) {
	m, err := p.market(market)
	if err != nil {
		return spot.History{}, err
	}
	return m.history(since, p.Now()), nil
}

// InterruptionRates publishes Options.MTBF, if it is set.
func (p *Provider) InterruptionRates(_ context.Context, markets []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	rates := map[spot.Market]spot.InterruptionRate{}
	for _, market := range markets {
		if _, err := p.market(market); err == nil && p.opts.MTBF > 0 {
			rates[market] = spot.InterruptionRate{Fraction: 1 - 1/math.E, Per: p.opts.MTBF}
		}
	}
	return rates, nil
}

func (p *Provider) market(name spot.Market) (*market, error) {
	if i := slices.IndexFunc(p.markets, func(m *market) bool { return m.trace.Market == name }); i >= 0 {
		return p.markets[i], nil
	}
	return nil, fmt.Errorf("%w: no market %q", drivers.ErrInvalid, name)
}

// Launch starts an instance. An ID that was used before gives the same
// instance, even after its end.
func (p *Provider) Launch(ctx context.Context, spec drivers.LaunchSpec) (instance drivers.Instance, err error) {
	if err := cmp.Or(spec.Validate(), checkBucket(spec.Boot.Bucket)); err != nil {
		return instance, err
	}
	err = p.locked(ctx, func() error {
		r, err := p.find(spec.ID)
		if errors.Is(err, drivers.ErrNotFound) {
			r, err = p.launch(spec)
		}
		if err == nil {
			instance = r.instance()
		}
		return err
	})
	return instance, err
}

func checkBucket(bucket string) error {
	u, err := url.Parse(bucket)
	if err != nil || u.Scheme == "mem" || !blob.DefaultURLMux().ValidBucketScheme(u.Scheme) {
		return fmt.Errorf("%w: another process of this program could not open the bucket %q", drivers.ErrInvalid, bucket)
	}
	return nil
}

// Get describes an instance. One that was killed from outside counts as revoked.
func (p *Provider) Get(ctx context.Context, id string) (instance drivers.Instance, err error) {
	err = p.locked(ctx, func() error {
		r, err := p.find(id)
		if err == nil {
			instance = r.instance()
		}
		return err
	})
	return instance, err
}

// List leaves out instances that were already known to have ended.
func (p *Provider) List(ctx context.Context, tags map[string]string) (instances []drivers.Instance, err error) {
	err = p.locked(ctx, func() error {
		records, err := p.live()
		for _, r := range records {
			if hasTags(r.Spec.Tags, tags) {
				instances = append(instances, r.instance())
			}
		}
		return err
	})
	return instances, err
}

func hasTags(have, want map[string]string) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}

// Terminate kills an instance and all that it started, and waits for that.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	return p.end(ctx, id, drivers.EndTerminated)
}

// Revoke takes an instance back now, without notice.
func (p *Provider) Revoke(ctx context.Context, id string) error {
	return p.end(ctx, id, drivers.EndRevoked)
}

func (p *Provider) end(ctx context.Context, id string, reason drivers.EndReason) error {
	return p.locked(ctx, func() error {
		r, err := p.find(id)
		if err != nil || r.ended != nil {
			return err
		}
		return p.cleanUp(r, ending{Reason: reason, At: time.Now()})
	})
}

func (p *Provider) locked(ctx context.Context, do func() error) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if _, err := p.lock.TryLockContext(ctx, 2*time.Millisecond); err != nil {
		return fmt.Errorf("local: locking %s: %w", p.lock.Path(), err)
	}
	return errors.Join(do(), p.lock.Unlock())
}
