package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// maxRemembered bounds the memory of where instances are. Forgetting one costs only requests.
const maxRemembered = 100_000

// Several reports whether the region in a provider's URL is a list or a pattern.
func Several(region string) bool { return strings.ContainsAny(region, ",*") }

// MatchRegions returns the regions that a comma-separated list names. It calls all only if the list has a pattern.
func MatchRegions(list string, all func() ([]string, error)) (regions []string, err error) {
	all = sync.OnceValues(all)
	for name := range strings.FieldsFuncSeq(strings.ToLower(list), func(r rune) bool { return r == ',' }) {
		if !strings.Contains(name, "*") {
			regions = append(regions, name)
			continue
		}
		known, err := all()
		if err != nil {
			return nil, fmt.Errorf("listing the regions for %q: %w", name, err)
		}
		matched := slices.DeleteFunc(slices.Clone(known), func(region string) bool { return !matchesAny([]string{name}, region) })
		if len(matched) == 0 {
			return nil, fmt.Errorf("%w: no region matches %q (there are %s)", drivers.ErrInvalid, name, strings.Join(known, ", "))
		}
		regions = append(regions, matched...)
	}
	if len(regions) == 0 {
		return nil, fmt.Errorf("%w: %q names no region", drivers.ErrInvalid, list)
	}
	slices.Sort(regions)
	return slices.Compact(regions), nil
}

// A Regional is a cloud's provider for one region, whose name starts each of its zones.
type Regional interface {
	drivers.Provider
	drivers.Historian
	drivers.Checker
}

type region struct {
	name string
	Regional
}

// Regions is one provider over several regions. Instances keep the IDs that
// their region gives them, so a job can go on with more regions than it began with.
type Regions struct {
	regions []*region
	logger  *slog.Logger

	mu    sync.Mutex
	where map[string]*region // by instance ID
}

// NewRegions opens a provider for each of the names, of which there is at least one.
func NewRegions(names []string, logger *slog.Logger, open func(region string) (Regional, error)) (drivers.Provider, error) {
	p := &Regions{logger: Logger(logger), where: map[string]*region{}}
	for _, name := range names {
		regional, err := open(name)
		if err != nil {
			return nil, errors.Join(err, p.Close())
		}
		p.regions = append(p.regions, &region{name, regional})
	}
	return p, nil
}

// Name implements drivers.Provider.
func (p *Regions) Name() string { return p.regions[0].Name() }

// Close closes the regions' providers.
func (p *Regions) Close() (err error) {
	for _, r := range p.regions {
		if closer, ok := r.Regional.(io.Closer); ok {
			err = errors.Join(err, closer.Close())
		}
	}
	return err
}

// askAll asks every region at once. The answers and errors are in the regions' order.
func askAll[T any](p *Regions, ask func(*region) (T, error)) ([]T, []error) {
	answers, errs := make([]T, len(p.regions)), make([]error, len(p.regions))
	var asking sync.WaitGroup
	for i, r := range p.regions {
		asking.Go(func() {
			answers[i], errs[i] = ask(r)
			if errs[i] != nil {
				errs[i] = fmt.Errorf("%s: %w", r.name, errs[i])
			}
		})
	}
	asking.Wait()
	return answers, errs
}

// closed is true of the error of a region that the account may not use, as by an organization's policy.
func closed(err error) bool { return errors.Is(err, drivers.ErrInvalid) }

// withoutClosed drops the errors of closed regions, unless all are: then the credentials are at fault.
func withoutClosed(errs []error) []error {
	if open := slices.DeleteFunc(slices.Clone(errs), closed); len(open) > 0 {
		return open
	}
	return errs
}

// Offers implements drivers.Provider, cheapest first. It fails only if no region answers.
func (p *Regions) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	offers, errs := askAll(p, func(r *region) ([]drivers.Offer, error) { return r.Offers(ctx, need) })
	if !slices.Contains(errs, nil) || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), cmp.Or(withoutClosed(errs)...))
	}
	if err := errors.Join(errs...); err != nil {
		p.logger.Warn("some regions make no offers", "provider", p.Name(), "error", err)
	}
	return cheapestFirst(slices.Concat(offers...)), nil
}

// of returns a market's region. The longest name tells eastus2 from eastus.
func (p *Regions) of(market spot.Market) (found *region, err error) {
	for _, r := range p.regions {
		if strings.HasPrefix(market.Zone, r.name) && (found == nil || len(r.name) > len(found.name)) {
			found = r
		}
	}
	if found == nil {
		return nil, fmt.Errorf("%w: %v is in none of the regions", drivers.ErrInvalid, market)
	}
	return found, nil
}

// Launch implements drivers.Provider.
func (p *Regions) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	r, err := p.of(spec.Market)
	if err != nil {
		return drivers.Instance{}, err
	}
	instance, err := r.Launch(ctx, spec)
	if err == nil {
		p.remember(r, instance)
	}
	return instance, err
}

func (p *Regions) remember(r *region, instances ...drivers.Instance) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.where) > maxRemembered {
		clear(p.where)
	}
	for _, instance := range instances {
		p.where[instance.ID] = r
	}
}

// wherever calls do on an instance's region, or else on one after the other until one knows the instance.
func (p *Regions) wherever(id string, do func(*region) error) error {
	p.mu.Lock()
	known := p.where[id]
	p.mu.Unlock()
	if known != nil {
		return do(known)
	}
	var errs []error
	for _, r := range p.regions {
		err := do(r)
		if err == nil {
			return nil
		}
		errs = append(errs, err)
	}
	// It may be in a region that did not answer.
	doubts := slices.DeleteFunc(withoutClosed(errs), func(err error) bool { return errors.Is(err, drivers.ErrNotFound) })
	return cmp.Or(cmp.Or(doubts...), NotFound(id))
}

// Get implements drivers.Provider.
func (p *Regions) Get(ctx context.Context, id string) (instance drivers.Instance, err error) {
	err = p.wherever(id, func(r *region) (err error) {
		instance, err = r.Get(ctx, id)
		return err
	})
	return instance, err
}

// Terminate implements drivers.Provider.
func (p *Regions) Terminate(ctx context.Context, id string) error {
	return p.wherever(id, func(r *region) error { return r.Terminate(ctx, id) })
}

// List implements drivers.Provider. With one region's error it returns the instances of the others.
func (p *Regions) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	listed, errs := askAll(p, func(r *region) ([]drivers.Instance, error) {
		instances, err := r.List(ctx, tags)
		p.remember(r, instances...)
		return instances, err
	})
	return slices.Concat(listed...), cmp.Or(withoutClosed(errs)...)
}

// History implements drivers.Historian.
func (p *Regions) History(ctx context.Context, market spot.Market, since time.Time) (spot.History, error) {
	r, err := p.of(market)
	if err != nil {
		return spot.History{}, err
	}
	return r.History(ctx, market, since)
}

// byMarket puts to each region that is an I a question about its own among the markets, and joins the answers.
func byMarket[I, T any](p *Regions, markets []spot.Market, ask func(I, []spot.Market) (map[spot.Market]T, error)) (map[spot.Market]T, error) {
	answers, errs := askAll(p, func(r *region) (map[spot.Market]T, error) {
		own := slices.DeleteFunc(slices.Clone(markets), func(market spot.Market) bool {
			found, _ := p.of(market)
			return found != r
		})
		if able, ok := r.Regional.(I); ok && len(own) > 0 {
			return ask(able, own)
		}
		return nil, nil
	})
	joined := map[spot.Market]T{}
	for _, answer := range answers {
		maps.Copy(joined, answer)
	}
	return joined, cmp.Or(errs...)
}

// InterruptionRates implements drivers.InterruptionRater.
func (p *Regions) InterruptionRates(ctx context.Context, markets []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	return byMarket(p, markets, func(rater drivers.InterruptionRater, own []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
		return rater.InterruptionRates(ctx, own)
	})
}
