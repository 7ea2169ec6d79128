package eco_test

import (
	"math"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
)

func TestClassInterpolatesAndGrades(t *testing.T) {
	c := must(eco.NewClass("c", size(10, 0), line(0.5, 10, 40), eco.PState{Speed: 1, Watts: []float64{10, 15, 39}}))
	require.InDelta(t, 12.5, c.Watts(0, 2500), 1e-9)
	require.InDelta(t, 27, c.Watts(0, 7500), 1e-9)
	require.InDelta(t, 25, c.Watts(1, 2500), 1e-9)
	require.Equal(t, []eco.Level{"B", "D"}, []eco.Level{c.Level(0), c.Level(1)})
	for watts, want := range map[float64]eco.Level{0.1: "A", 1.99: "A", 2: "B", 31.9: "E", 32: "F", 900: "F"} {
		require.Equal(t, want, must(eco.NewClass("c", size(1, 1), line(1, 0, watts))).Level(0), watts)
	}
}

func TestNonsenseIsRefused(t *testing.T) {
	failure := func(_ any, err error) error { return err }
	step := func(depreciation, utility float64) eco.UtilityStep {
		return eco.UtilityStep{Depreciation: depreciation, Utility: utility}
	}
	for name, err := range map[string]error{
		"no CPU":         failure(eco.NewClass("c", size(0, 1), line(1, 1, 2))),
		"no state":       failure(eco.NewClass("c", size(1, 1))),
		"no top state":   failure(eco.NewClass("c", size(1, 1), line(0.9, 1, 2))),
		"no speed":       failure(eco.NewClass("c", size(1, 1), line(1, 1, 2), line(0, 1, 2))),
		"swapped watts":  failure(eco.NewClass("c", size(1, 1), line(1, 2, 1))),
		"NaN watts":      failure(eco.NewClass("c", size(1, 1), line(1, math.NaN(), 2))),
		"no hosts":       failure(eco.NewPool(nil, eco.Options{})),
		"no class":       failure(eco.NewPool([]eco.Host{{Name: "h"}}, eco.Options{})),
		"twins":          failure(eco.NewSectors([]eco.Host{{"h", efficient, "a"}, {"h", efficient, "b"}}, eco.Options{})),
		"negative VM":    failure(pool(eco.Options{}, efficient).Place(start, eco.VM{Needs: size(1, -1)})),
		"negative price": failure(eco.NewCustomer("c", -1)),
		"rising utility": failure(eco.NewCustomer("c", 1, step(0.1, 0.5), step(0.2, 0.6))),
		"cut to nothing": failure(eco.NewCustomer("c", 1, step(1, 0.5))),
		"unknown host":   failure(pool(eco.Options{}, efficient).Adopt(start, vm("a", 1), "elsewhere")),
	} {
		require.ErrorIs(t, err, eco.ErrInvalid, name)
	}
}

func TestEfficientClassFirstThenTightestFit(t *testing.T) {
	p := pool(eco.Options{}, wasteful, efficient, efficient)
	for _, step := range []struct {
		vm     eco.VM
		host   string
		method eco.Method
	}{
		{vm("a", 10), "h1", eco.Woken}, {vm("b", 12), "h2", eco.Woken}, {vm("c", 4), "h2", eco.Direct},
		{vm("d", 8), "h0", eco.Woken}, {vm("e", 6), "h1", eco.Direct},
	} {
		quote, placed := must(p.Quote(step.vm)), must(p.Place(start, step.vm))
		require.Equal(t, quote, placed.Offer)
		require.Equal(t, step.host, placed.Host, step.vm.ID)
		require.Equal(t, step.method, placed.Method, step.vm.ID)
	}
	_, err := p.Place(start, vm("a", 1))
	require.ErrorIs(t, err, eco.ErrPlaced)
	_, err = p.Release(start, "z")
	require.ErrorIs(t, err, eco.ErrNotPlaced)
}

func TestHostsAreRatedAtTheLoadsTheyWillHave(t *testing.T) {
	t.Parallel()
	curve := func(gib int64, watts ...float64) *eco.Class {
		return must(eco.NewClass("c", size(16, gib), eco.PState{Speed: 1, Watts: watts}))
	}
	// 12.5 W per vCPU at full load, but 7.5 at three quarters of it.
	steep, straight := curve(64, 30, 50, 70, 90, 200), curve(64, 60, 190)
	p := pool(eco.Options{}, straight, steep, steep, steep)
	var chosen []string
	for _, id := range []string{"a", "b", "c", "d"} {
		chosen = append(chosen, must(p.Place(start, vm(id, 4))).Host)
	}
	require.Equal(t, []string{"h1", "h1", "h1", "h2"}, chosen, "the steep last quarter is left unused")

	// Memory would hold the first class to a quarter of its CPU, where it needs 20 W per vCPU.
	hungry := eco.VM{ID: "v", Needs: size(2, 8)}
	require.Equal(t, "h1", must(pool(eco.Options{}, curve(16, 60, 140), straight).Quote(hungry)).Host)
	require.Equal(t, "h0", must(pool(eco.Options{}, curve(64, 60, 140), straight).Quote(hungry)).Host)
}

func TestASmallLoadWakesASmallHost(t *testing.T) {
	t.Parallel()
	large, small := must(eco.NewClass("large", size(256, 0), line(1, 160, 420))), must(eco.NewClass("small", size(128, 0), line(1, 65, 220)))
	p := pool(eco.Options{}, slices.Concat(slices.Repeat([]*eco.Class{large}, 21), []*eco.Class{small})...)
	require.Equal(t, "h21", must(p.Quote(vm("v", 8))).Host)
	for i := range 20 {
		must(p.Adopt(start, vm(strconv.Itoa(i), 256), "h"+strconv.Itoa(i)))
	}
	require.Equal(t, "h20", must(p.Quote(vm("v", 8))).Host, "a busy fleet will soon fill the more efficient one")
}

func TestAHostThatWillStayOnIsPreferred(t *testing.T) {
	t.Parallel()
	p := pool(eco.Options{}, slices.Repeat([]*eco.Class{efficient}, 4)...)
	must(p.Adopt(start, vm("new", 10), "h0"))
	must(p.Adopt(start.AddDate(0, -1, 0), vm("old", 2), "h1"))
	require.Equal(t, "h1", must(p.Quote(vm("v", 2))).Host)
}

func TestRejectionNamesWhatRanOut(t *testing.T) {
	all := eco.Resources{MilliCPU: 10, Memory: 10, Disk: 10, Bandwidth: 10}
	class := must(eco.NewClass("c", all, line(1, 1, 2)))
	for reason, needs := range map[eco.Reason]eco.Resources{
		eco.NoCPU: {MilliCPU: 6}, eco.NoMemory: {MilliCPU: 1, Memory: 6}, eco.NoDisk: {MilliCPU: 1, Disk: 6}, eco.NoBandwidth: {MilliCPU: 1, Bandwidth: 6},
	} {
		p := pool(eco.Options{}, class)
		must(p.Place(start, eco.VM{ID: "a", Needs: needs}))
		requireRejected(t, p, eco.VM{ID: "b", Needs: needs}, reason)
		requireRejected(t, p, eco.VM{ID: "b", Needs: needs.Add(needs)}, eco.TooLarge)
	}
	p := pool(eco.Options{}, class, class)
	must(p.Adopt(start, eco.VM{ID: "a", Needs: eco.Resources{MilliCPU: 9}}, "h0"))
	must(p.Adopt(start, eco.VM{ID: "b", Needs: eco.Resources{MilliCPU: 1, Memory: 9}}, "h1"))
	requireRejected(t, p, eco.VM{ID: "c", Needs: eco.Resources{MilliCPU: 5, Memory: 5}}, eco.Fragmented)
}

func TestFrequencyFollowsLoad(t *testing.T) {
	p := pool(eco.Options{}, scalable, scalable)
	require.Equal(t, []string{"power-on h0", "set-frequency h0 1000"}, brief(must(p.Place(start, vm("a", 6))).Actions))
	raised := must(p.Place(start, vm("b", 6)))
	require.Equal(t, eco.Raised, raised.Method)
	require.InDelta(t, 175-122.5, raised.AddedWatts, 1e-9)
	require.Equal(t, []string{"set-frequency h0 2000"}, brief(raised.Actions))
	require.Equal(t, []string{"set-frequency h0 1000"}, brief(must(p.Release(start, "a"))))
	require.Equal(t, []string{"power-off h0"}, brief(must(p.Release(start, "b"))))

	top := pool(eco.Options{TopFrequency: true}, scalable)
	require.Equal(t, []string{"power-on h0"}, brief(must(top.Place(start, vm("a", 1))).Actions))
}

func TestAnotherHostBeatsAFrequencyThatAddsMoreWatts(t *testing.T) {
	turbo := must(eco.NewClass("turbo", size(16, 64), line(1, 20, 300), line(0.5, 20, 60)))
	p := pool(eco.Options{}, turbo, turbo)
	must(p.Place(start, vm("a", 8)))
	for _, want := range []eco.Method{eco.Woken, eco.Direct} {
		placed := must(p.Place(start, vm(string(want), 4)))
		require.Equal(t, "h1", placed.Host)
		require.Equal(t, want, placed.Method)
	}
	require.Equal(t, eco.Raised, must(p.Place(start, vm("d", 4))).Method)
}

func TestIdleHostsWaitForTheTimeout(t *testing.T) {
	p := pool(eco.Options{IdleTimeout: time.Hour}, efficient, efficient)
	must(p.Adopt(start, vm("a", 1), "h1"))
	require.Empty(t, must(p.Release(start, "a")))
	require.Empty(t, p.Maintain(start.Add(59*time.Minute), 0))
	require.Equal(t, "h1", must(p.Quote(vm("b", 1))).Host, "a running host comes before a sleeping one")
	require.Equal(t, []string{"power-off h1"}, brief(p.Maintain(start.Add(time.Hour), 0)))
}

func TestCutsFallOnTheCheapestAndAreGivenBack(t *testing.T) {
	p := pool(eco.Options{}, efficient)
	must(p.Place(start, paying(silver, "s", 8)))
	must(p.Place(start, paying(bronze, "b", 8)))
	placed := must(p.Place(start, paying(gold, "g", 3)))
	require.Equal(t, eco.Reduced, placed.Method)
	// Bronze's first step loses 1 per vCPU, its second 1.4 and silver's 2.
	require.Equal(t, []string{"resize h0 b 5000"}, brief(placed.Actions))
	require.InDelta(t, 3*3+5*0.8-8, placed.AddedIncome, 1e-9)

	requireRejected(t, p, paying(gold, "past the floors", 4), eco.NoCPU)
	requireRejected(t, p, vm("pays nothing", 1), eco.Unprofitable)
	require.Equal(t, []string{"resize h0 b 8000"}, brief(must(p.Release(start, "g"))))

	strict := pool(eco.Options{NeverReduce: true}, efficient)
	must(strict.Place(start, paying(bronze, "b", 16)))
	requireRejected(t, strict, paying(gold, "g", 1), eco.NoCPU)
}

func TestConsolidation(t *testing.T) {
	day := start.Add(24 * time.Hour)
	straggling := func(opts eco.Options) *eco.Pool {
		p := pool(opts, efficient, wasteful)
		must(p.Adopt(start, vm("a", 4), "h0"))
		must(p.Adopt(start, vm("b", 1), "h1"))
		must(p.Adopt(start, vm("c", 2), "h1"))
		return p
	}
	p := straggling(eco.Options{})
	require.Empty(t, p.Maintain(day, 1), "half a drain saves too little")
	require.Equal(t, []string{"migrate h0 c", "migrate h0 b", "power-off h1"}, brief(p.Maintain(day, 2)))
	require.Empty(t, p.Maintain(day, 100))
	require.Empty(t, straggling(eco.Options{MigrationWhPerGiB: 5000}).Maintain(day, 100))
}

func TestConsolidationLeavesVMsThatWillSoonEnd(t *testing.T) {
	for lifetime, moves := range map[time.Duration]bool{5 * time.Minute: false, 20 * time.Hour: true} {
		p, now := pool(eco.Options{}, efficient, wasteful), start
		for range 200 {
			must(p.Place(now, vm("earlier", 2)))
			now = now.Add(lifetime)
			must(p.Release(now, "earlier"))
		}
		must(p.Adopt(now, vm("straggler", 2), "h1"))
		require.Equal(t, moves, len(p.Maintain(now, 10)) > 0, lifetime)
	}
}
