package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/replay"
)

// An outcome is one placer's replay.
type outcome struct {
	name string
	replay.Result
	// timesBound is the energy over the lower bound for the VMs that were served. Placers
	// are compared by it, since one that rejects VMs would otherwise seem to save their
	// energy. Between placers that serve the same VMs it is in proportion to energy.
	timesBound float64
}

// A comparison is of one fleet under one trace. best is the baseline with the least energy.
type comparison struct{ eco, migrating, best outcome }

// excess is eco's energy over that of the best baseline, in percent.
func (c comparison) excess() float64 { return 100 * (c.eco.timesBound/c.best.timesBound - 1) }

func (c comparison) String() string {
	return fmt.Sprintf("%+.1f%% on %s, %.0f against %.0f kWh, %d against %d rejected; %.3f times the bound, %.3f migrating",
		c.excess(), c.best.name, c.eco.KWh, c.best.KWh, c.eco.Rejected, c.best.Rejected, c.eco.timesBound, c.migrating.timesBound)
}

// A recorder notes the VMs that a placer rejects.
type recorder struct {
	eco.Placer
	rejected []string
}

func (r *recorder) Place(now time.Time, vm eco.VM) (eco.Placement, error) {
	placement, err := r.Placer.Place(now, vm)
	if err != nil {
		r.rejected = append(r.rejected, vm.ID)
	}
	return placement, err
}

func (r *recorder) Maintain(now time.Time, migrations int) []eco.Action {
	if m, ok := r.Placer.(eco.Maintainer); ok {
		return m.Maintain(now, migrations)
	}
	return nil
}

// A bench replays one trace on one fleet.
type bench struct {
	hosts    []eco.Host
	requests []replay.Request
	// bounds are by the list of rejected VMs, which placers often share.
	bounds map[string]float64
}

func (b *bench) measure(ctx context.Context, name string, placer eco.Placer, opts replay.Options) (outcome, error) {
	r := &recorder{Placer: placer}
	result, err := replay.Run(ctx, r, b.hosts, b.requests, opts)
	if err != nil {
		return outcome{}, err
	}
	key := fmt.Sprintf("%q", r.rejected)
	if b.bounds[key] == 0 {
		slices.Sort(r.rejected)
		served := slices.Clone(b.requests)
		for i, request := range served {
			if _, rejected := slices.BinarySearch(r.rejected, request.VM.ID); rejected {
				served[i].Lifetime = 0 // its arrival may mark the start or the end of the replay
			}
		}
		bound, err := replay.LowerBound(b.hosts, served)
		if err != nil {
			return outcome{}, err
		}
		b.bounds[key] = bound.KWh
	}
	return outcome{name, result, result.KWh / b.bounds[key]}, nil
}

func (b *bench) measureEco(ctx context.Context, migrationsPerDay float64) (outcome, error) {
	pool, err := eco.NewPool(b.hosts, eco.Options{})
	if err != nil {
		return outcome{}, err
	}
	return b.measure(ctx, "eco", pool, replay.Options{MigrationsPerDay: migrationsPerDay})
}

func compare(ctx context.Context, hosts []eco.Host, requests []replay.Request, migrationsPerDay float64) (comparison, error) {
	b := bench{hosts, requests, map[string]float64{}}
	var baselines []outcome
	for _, name := range []replay.Baseline{replay.EfficientFirst, replay.PABFD, replay.FirstFit, replay.MostAllocated, replay.Spread} {
		placer, err := replay.NewBaseline(name, hosts, replay.BaselineOptions{})
		if err != nil {
			return comparison{}, err
		}
		o, err := b.measure(ctx, string(name), placer, replay.Options{})
		if err != nil {
			return comparison{}, err
		}
		baselines = append(baselines, o)
	}
	best := slices.MinFunc(baselines, func(a, b outcome) int { return cmp.Compare(a.timesBound, b.timesBound) })
	plain, plainErr := b.measureEco(ctx, 0)
	migrating, migratingErr := b.measureEco(ctx, migrationsPerDay)
	return comparison{plain, migrating, best}, cmp.Or(plainErr, migratingErr)
}

func summarize(w io.Writer, all []comparison) {
	var excesses []float64
	var mean, plain, migrating float64
	var above, moreRejections int
	n := float64(len(all))
	for _, c := range all {
		excesses = append(excesses, c.excess())
		mean += c.excess() / n
		plain += c.eco.timesBound / n
		migrating += c.migrating.timesBound / n
		if c.excess() > 1 {
			above++
		}
		if c.eco.Rejected > c.best.Rejected {
			moreRejections++
		}
	}
	fmt.Fprintf(w, "  against the best baseline of each fleet: mean %+.2f%%, from %+.2f%% to %+.2f%%; over 1%% above on %d and more rejections on %d of %d\n",
		mean, slices.Min(excesses), slices.Max(excesses), above, moreRejections, len(all))
	fmt.Fprintf(w, "  times the bound: mean %.3f, and %.3f migrating\n", plain, migrating)
}
