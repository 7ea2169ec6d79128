package eco_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
)

func TestSummaryKeepsLevelsApart(t *testing.T) {
	g := must(eco.NewSectors([]eco.Host{{"a", efficient, "x/1"}, {"b", wasteful, "x/1"}, {"c", efficient, "x/2"}, {"d", wasteful, ""}}, eco.Options{}))
	must(g.Place(start, vm("v", 10)))
	var summary eco.Summary
	require.NoError(t, json.Unmarshal(must(json.Marshal(g.Summary())), &summary))
	require.Equal(t, []eco.LevelSummary{
		{Level: "B", WattsPerCPU: 3, Hosts: 2, Running: 1, FreeMilliCPU: 22000, FreeRunningMilliCPU: 6000, Largest: efficient.Capacity()},
		{Level: "E", WattsPerCPU: 20, Hosts: 2, FreeMilliCPU: 32000, Largest: wasteful.Capacity()},
	}, summary.Levels)

	_, err := eco.NewSectors([]eco.Host{{"a", efficient, strings.Repeat("x/", 40)}}, eco.Options{})
	require.ErrorContains(t, err, "nest more than 32")
}

// A shaky sector quotes or places with an error.
type shaky struct {
	eco.Sector
	quote, place error
}

func (s shaky) Quote(vm eco.VM) (eco.Offer, error) {
	offer, err := s.Sector.Quote(vm)
	return offer, cmp.Or(s.quote, err)
}

func (s shaky) Place(time.Time, eco.VM) (eco.Placement, error) { return eco.Placement{}, s.place }

func TestGlobalSurvivesItsSectors(t *testing.T) {
	down := errors.New("down")
	place := func(best shaky) (eco.Placement, error) {
		best.Sector = pool(eco.Options{}, efficient)
		return must(eco.NewGlobal(best, pool(eco.Options{}, wasteful))).Place(start, vm("v", 1))
	}
	require.Equal(t, eco.Level("E"), must(place(shaky{quote: down})).Level)
	require.Equal(t, eco.Level("E"), must(place(shaky{place: &eco.RejectedError{}})).Level)
	_, err := place(shaky{place: down})
	require.ErrorIs(t, err, down, "the first sector may hold the VM, so it must not be placed again")
}

func TestStaleSummaryDoesNotReject(t *testing.T) {
	sector := pool(eco.Options{}, efficient)
	must(sector.Place(start, vm("behind its back", 16)))
	g := must(eco.NewGlobal(sector))
	must(sector.Release(start, "behind its back"))
	require.Equal(t, "h0", must(g.Place(start, vm("v", 16))).Host)
}

func TestMigrationCrossesSectorsUnlessIsolated(t *testing.T) {
	for isolated, want := range map[bool][]string{false: {"power-on a", "migrate a v", "power-off b"}, true: nil} {
		g := must(eco.NewSectors([]eco.Host{{"a", efficient, "x/1"}, {"b", wasteful, "y/1"}}, eco.Options{Isolated: isolated}))
		empty := g.Summary()
		must(g.Adopt(start, vm("v", 4), "b"))
		_, err := g.Adopt(start, vm("v", 4), "a")
		require.ErrorIs(t, err, eco.ErrPlaced)
		require.Equal(t, want, brief(g.Maintain(start.Add(time.Hour), 5)))
		require.Len(t, must(g.Release(start, "v")), 1)
		require.Equal(t, empty, g.Summary())
	}
}

func TestReleaseFindsAVMThatMigratesMeanwhile(t *testing.T) {
	g := must(eco.NewSectors([]eco.Host{{"a", efficient, "x/1"}, {"b", wasteful, "y/1"}}, eco.Options{}))
	for range 300 {
		must(g.Adopt(start, vm("v", 4), "b"))
		var maintaining sync.WaitGroup
		maintaining.Go(func() { g.Maintain(start, 1e9) })
		runtime.Gosched()
		must(g.Release(start, "v"))
		maintaining.Wait()
	}
	for _, level := range g.Summary().Levels {
		require.Zero(t, level.Running)
	}
}

func TestConcurrentCallsNeverOverbook(t *testing.T) {
	hosts := fleet(slices.Repeat([]*eco.Class{efficient, wasteful, scalable}, 3)...)
	for i := range hosts {
		hosts[i].Sector = fmt.Sprint(i%2, "/", i%4)
	}
	g := must(eco.NewSectors(hosts, eco.Options{}))
	empty := g.Summary()
	var mu sync.Mutex
	booked, rejected := map[string]int64{}, 0
	book := func(host string, milliCPU int64) {
		mu.Lock()
		defer mu.Unlock()
		booked[host] += milliCPU
		assert.LessOrEqual(t, booked[host], int64(16000))
	}
	var workers sync.WaitGroup
	for worker := range uint64(8) {
		workers.Go(func() {
			random, held := rand.New(rand.NewPCG(worker, 0)), map[string]eco.Placement{}
			release := func(id string) {
				book(held[id].Host, -held[id].MilliCPU)
				delete(held, id)
				must(g.Release(start, id))
			}
			for range 2000 {
				// All workers draw from the same IDs, so they also race for those.
				id := fmt.Sprint(random.IntN(100))
				if _, mine := held[id]; mine {
					release(id)
				} else if placed, err := g.Place(start, vm(id, 1+random.Int64N(9))); err == nil {
					book(placed.Host, placed.MilliCPU)
					held[id] = placed
				} else if !errors.Is(err, eco.ErrPlaced) && assert.ErrorAs(t, err, new(*eco.RejectedError)) {
					mu.Lock()
					rejected++
					mu.Unlock()
				}
				g.Maintain(start, 0)
			}
			for id := range held {
				release(id)
			}
		})
	}
	workers.Wait()
	require.Positive(t, rejected, "the fleet must have been full")
	g.Maintain(start, 0)
	require.Equal(t, empty, g.Summary())
}

func TestAuction(t *testing.T) {
	bidders := func() []eco.Bidder {
		asks := func(price float64) func(eco.VM, eco.Offer) float64 {
			return func(eco.VM, eco.Offer) float64 { return price }
		}
		return []eco.Bidder{{"cheap", pool(eco.Options{}, wasteful), asks(1)}, {"green", pool(eco.Options{}, efficient), asks(2)}}
	}
	whole := vm("v", 16) // adds 320 W at cheap and 48 W at green
	for _, c := range []struct {
		opts   eco.AuctionOptions
		winner string
		paid   float64
	}{
		{eco.AuctionOptions{}, "cheap", 2},
		{eco.AuctionOptions{PerKWh: 10}, "green", 1 + 3.2 - 0.48},
		{eco.AuctionOptions{PerKWh: 10, MaxPrice: 3}, "green", 3},
		{eco.AuctionOptions{PerKWh: 10, MaxPrice: 1.5}, "cheap", 1},
	} {
		award := must(eco.Auction(start, whole, bidders(), c.opts))
		require.Equal(t, c.winner, award.Bidder)
		require.InDelta(t, c.paid, award.Paid, 1e-9)
	}
	filling := bidders()
	for _, winner := range []string{"cheap", "green"} {
		require.Equal(t, winner, must(eco.Auction(start, vm(winner, 16), filling, eco.AuctionOptions{})).Bidder)
	}
	_, err := eco.Auction(start, whole, filling, eco.AuctionOptions{})
	require.Equal(t, &eco.RejectedError{VM: "v", Reason: eco.NoBid}, err)
}
