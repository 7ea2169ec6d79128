package eco_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/replay"
)

// A scan is the pool's rule with no index: it looks at every host.
type scan struct {
	hosts []eco.Host
	used  []eco.Resources
}

func newScan(hosts []eco.Host) *scan { return &scan{hosts, make([]eco.Resources, len(hosts))} }

// best returns the first host with the best offer, or -1.
func (s *scan) best(needs eco.Resources) (int, eco.Offer) {
	winner, best := -1, eco.Offer{}
	for i, h := range s.hosts {
		if h.Class.Capacity().Covers(s.used[i].Add(needs)) {
			if offer := h.Class.Offer(s.used[i].MilliCPU, needs.MilliCPU); winner < 0 || offer.Compare(best) < 0 {
				winner, best = i, offer
			}
		}
	}
	return winner, best
}

func randomNeeds(random *rand.Rand) eco.Resources {
	return eco.Resources{MilliCPU: 250 * (1 + random.Int64N(24)), Memory: random.Int64N(40), Disk: random.Int64N(30), Bandwidth: random.Int64N(30)}
}

func randomFleet(random *rand.Rand, n int) []eco.Host {
	var classes []*eco.Class
	for range 1 + random.IntN(4) {
		capacity := eco.Resources{MilliCPU: 4000 * (1 + random.Int64N(8)), Memory: random.Int64N(300), Disk: random.Int64N(300), Bandwidth: random.Int64N(300)}
		idle, busy := 5+50*random.Float64(), 50+200*random.Float64()
		states := []eco.PState{line(1, idle, idle+busy)}
		for speed := 1.0; random.IntN(3) > 0 && speed > 0.3; {
			speed *= 0.6 + 0.35*random.Float64()
			states = append(states, line(speed, idle, idle+busy*speed*speed))
		}
		classes = append(classes, must(eco.NewClass("c", capacity, states...)))
	}
	hosts := make([]eco.Host, n)
	for i := range hosts {
		hosts[i] = eco.Host{Name: strconv.Itoa(i), Class: classes[random.IntN(len(classes))], Sector: fmt.Sprint(random.IntN(3), "/", random.IntN(2))}
	}
	return hosts
}

func TestIndexPicksWhatAScanPicks(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		hosts := randomFleet(random, 1+random.IntN(500))
		var placer eco.Placer = must(eco.NewPool(hosts, eco.Options{}))
		sectored := seed%4 == 0
		if sectored {
			placer = must(eco.NewSectors(hosts, eco.Options{}))
		}
		type booking struct {
			vm   eco.VM
			host int
		}
		var live []booking
		s := newScan(hosts)
		for step := range 12 * len(hosts) {
			// The fleet fills and then empties, which splits and drops the index's nodes.
			if filling := step < 7*len(hosts); len(live) > 0 && random.IntN(10) == 0 == filling {
				i := random.IntN(len(live))
				must(placer.Release(start, live[i].vm.ID))
				s.used[live[i].host] = s.used[live[i].host].Sub(live[i].vm.Needs)
				live = slices.Delete(live, i, i+1)
				continue
			}
			vm := eco.VM{ID: strconv.Itoa(step), Needs: randomNeeds(random)}
			want, offer := s.best(vm.Needs)
			placed, err := placer.Place(start, vm)
			require.Equal(t, want < 0, err != nil, "seed %d step %d: %v", seed, step, err)
			if err != nil {
				continue
			}
			got := must(strconv.Atoi(placed.Host))
			// Sectors break ties by their own order.
			if placed.Compare(offer) != 0 || !sectored && got != want {
				t.Fatalf("seed %d step %d: placed on %d with %+v; a scan finds %d with %+v", seed, step, got, placed.Offer, want, offer)
			}
			s.used[got], live = s.used[got].Add(vm.Needs), append(live, booking{vm, got})
		}
	}
}

// The replay keeps separate books from the actions, and fails the moment that a
// host is over any capacity at its frequency or a VM is below its floor.
func TestNoCapacityOrFloorIsEverBroken(t *testing.T) {
	methods, migrations := map[eco.Method]int{}, 0
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 2))
		hosts := randomFleet(random, 1+random.IntN(30))
		var requests []replay.Request
		for i := range 600 {
			requests = append(requests, replay.Request{
				VM:      eco.VM{ID: strconv.Itoa(i), Needs: randomNeeds(random), Customer: []*eco.Customer{nil, gold, silver, bronze}[random.IntN(4)]},
				Arrival: time.Duration(random.IntN(50)) * time.Hour, Lifetime: time.Duration(random.ExpFloat64() * float64(10*time.Hour)),
			})
		}
		opts := eco.Options{IdleTimeout: time.Duration(random.IntN(2)) * time.Hour, TopFrequency: seed%7 == 0, NeverReduce: seed%5 == 0, Isolated: seed%3 == 0}
		var placer eco.Placer = must(eco.NewPool(hosts, opts))
		if seed%2 == 0 {
			placer = must(eco.NewSectors(hosts, opts))
		}
		result, err := replay.Run(t.Context(), placer, hosts, requests, replay.Options{MigrationsPerDay: 100})
		require.NoError(t, err, "seed %d", seed)
		if result.Rejected+result.Placed[eco.Reduced] == 0 {
			require.GreaterOrEqual(t, result.KWh, must(replay.LowerBound(hosts, requests)).KWh, "seed %d", seed)
		}
		for method, n := range result.Placed {
			methods[method] += n
		}
		migrations += result.Migrations
	}
	require.Len(t, methods, 4)
	require.Positive(t, migrations)
}
