package market

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
	"github.com/tenure/tenure/spot"
)

const (
	firstCoolDown = 30 * time.Second
	// A refusal is free, whereas an instance that never boots is paid for.
	longestAfterRefusal = 4 * time.Minute
	longestAfterFailure = time.Hour
	// failureMemory is how long each failure in a row keeps a zone at the end of the ranking.
	failureMemory = 2 * time.Hour
)

type pool struct {
	market   spot.Market
	onDemand bool
}

// Failures are kept by image, so that one job's broken image spoils no pool for the others.
type imagePool struct {
	pool
	image string
}

type coolDown struct {
	inARow       int
	since, until time.Time
	// quota is the last refusal, if it was for quota.
	quota error
}

// extend counts one more setback, unless the last is still being waited out:
// launches that were made together fail together.
func (c coolDown) extend(now time.Time, longest time.Duration) coolDown {
	if now.Before(c.until) {
		return c
	}
	return coolDown{inARow: c.inARow + 1, since: now, until: now.Add(retry.Pause(firstCoolDown, longest, c.inARow+1))}
}

func poolOf(spec *drivers.LaunchSpec) pool { return pool{spec.Market, spec.OnDemand} }

func (b *Book) coolingDown(now time.Time, p pool, image string) bool {
	return now.Before(b.coolDowns[p].until) || now.Before(b.failures[imagePool{p, image}].until)
}

// CoolingDown reports whether some pool for a demand is not to be asked just now.
func (b *Book) CoolingDown(now time.Time, d Demand) bool {
	return slices.ContainsFunc(b.Offers(d.Need), func(o drivers.Offer) bool { return b.coolingDown(now, pool{o.Market, d.OnDemand}, d.Image) })
}

// Refusing reports whether a pool has refused its last launch.
func (b *Book) Refusing(spec *drivers.LaunchSpec) bool { return b.coolDowns[poolOf(spec)].inARow > 0 }

func (b *Book) zoneFailed(now time.Time, market spot.Market, image string) bool {
	for failed, c := range b.failures {
		sameZone := failed.market.Provider == market.Provider && failed.market.Zone == market.Zone
		if sameZone && failed.image == image && now.Sub(c.since) < time.Duration(c.inARow)*failureMemory {
			return true
		}
	}
	return false
}

// Refused records a launch that was refused for capacity, price or quota. It
// reports whether that is the pool's first refusal since it last launched.
func (b *Book) Refused(now time.Time, spec *drivers.LaunchSpec, err error) (first bool) {
	longest := longestAfterRefusal
	if b.simulated && !errors.Is(err, drivers.ErrQuota) {
		longest = firstCoolDown
	}
	last := b.coolDowns[poolOf(spec)]
	next := last.extend(now, longest)
	next.quota = nil
	if errors.Is(err, drivers.ErrQuota) {
		next.quota = err // which is about the account, and says nothing against the market
	} else if !spec.OnDemand && !now.Before(last.until) {
		b.chooser.Failed(spec.Market, now)
		b.rankings = nil
		if errors.Is(err, drivers.ErrNoCapacity) {
			b.ledger.refused(spec.Market, now)
		}
	}
	b.coolDowns[poolOf(spec)] = next
	return last.inARow == 0
}

// QuotaBound returns the cheapest pool's refusal if the last launch in every pool for a need was refused for quota.
func (b *Book) QuotaBound(need Need, onDemand bool) (refusal error) {
	for _, offer := range b.Offers(need) {
		if (Placement{Offer: offer, OnDemand: onDemand}).Price() <= 0 {
			continue
		}
		quota := b.coolDowns[pool{offer.Market, onDemand}].quota
		if quota == nil {
			return nil
		}
		refusal = cmp.Or(refusal, quota)
	}
	return refusal
}

// Launched ends a pool's run of refusals.
func (b *Book) Launched(spec *drivers.LaunchSpec) { delete(b.coolDowns, poolOf(spec)) }

// Failed records a launch that failed for an unknown reason, or whose instance never booted.
func (b *Book) Failed(now time.Time, spec *drivers.LaunchSpec) {
	key := imagePool{poolOf(spec), spec.Boot.Image}
	b.failures[key] = b.failures[key].extend(now, longestAfterFailure)
}

// Booted ends a pool's run of failures.
func (b *Book) Booted(spec *drivers.LaunchSpec) {
	delete(b.failures, imagePool{poolOf(spec), spec.Boot.Image})
}

// AllFailed reports whether the last launch has failed in every pool that offers what spec asks for.
func (b *Book) AllFailed(need Need, spec *drivers.LaunchSpec) bool {
	for _, offer := range b.Offers(need) {
		sold := Placement{Offer: offer, OnDemand: spec.OnDemand}.Price() > 0
		if sold && b.failures[imagePool{pool{offer.Market, spec.OnDemand}, spec.Boot.Image}].inARow == 0 {
			return false
		}
	}
	return true
}

// Revoked makes a market that has taken an instance back less attractive for a while.
func (b *Book) Revoked(now time.Time, market spot.Market) {
	b.chooser.Failed(market, now)
	b.rankings = nil
	b.news++
}

// NextOpening is the first time after now at which a cool-down ends, or zero if none does.
func (b *Book) NextOpening(now time.Time) (first time.Time) {
	consider := func(c coolDown) {
		if c.until.After(now) && (first.IsZero() || c.until.Before(first)) {
			first = c.until
		}
	}
	for _, c := range b.coolDowns {
		consider(c)
	}
	for _, c := range b.failures {
		consider(c)
	}
	return first
}
