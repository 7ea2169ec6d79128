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

// seeds is how many random cases to try: a quarter with -short, as under the race detector.
func seeds(all uint64) uint64 {
	if testing.Short() {
		return all / 4
	}
	return all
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

// A scan keeps its own books, and looks at every host.
type scan struct {
	hosts []eco.Host
	used  []eco.Resources
}

func (s *scan) hasRoom(needs eco.Resources) bool {
	for i, h := range s.hosts {
		if h.Class.Capacity().Covers(s.used[i].Add(needs)) {
			return true
		}
	}
	return false
}

func TestIndexFindsRoomWheneverAScanDoes(t *testing.T) {
	t.Parallel()
	for seed := range seeds(40) {
		random := rand.New(rand.NewPCG(seed, 1))
		hosts := randomFleet(random, 1+random.IntN(500))
		var placer eco.Sector = must(eco.NewPool(hosts, eco.Options{}))
		if seed%4 == 0 {
			placer = must(eco.NewSectors(hosts, eco.Options{}))
		}
		type booking struct {
			vm   eco.VM
			host int
		}
		var live []booking
		s := scan{hosts, make([]eco.Resources, len(hosts))}
		for step := range 12 * len(hosts) {
			now := start.Add(time.Duration(step) * time.Hour)
			// The fleet fills and then empties, which splits and drops the index's nodes.
			if filling := step < 7*len(hosts); len(live) > 0 && random.IntN(10) == 0 == filling {
				i := random.IntN(len(live))
				must(placer.Release(now, live[i].vm.ID))
				s.used[live[i].host] = s.used[live[i].host].Sub(live[i].vm.Needs)
				live = slices.Delete(live, i, i+1)
				continue
			}
			vm := eco.VM{ID: strconv.Itoa(step), Needs: randomNeeds(random)}
			quote, _ := placer.Quote(vm)
			placed, err := placer.Place(now, vm)
			if s.hasRoom(vm.Needs) != (err == nil) || quote != placed.Offer {
				t.Fatalf("seed %d step %d: quoted %+v, placed %+v: %v", seed, step, quote, placed.Offer, err)
			}
			if err == nil {
				got := must(strconv.Atoi(placed.Host))
				s.used[got], live = s.used[got].Add(vm.Needs), append(live, booking{vm, got})
				require.True(t, hosts[got].Class.Capacity().Covers(s.used[got]))
			}
		}
	}
}

// With a sector for each host, every host that could win is asked for a quote. A pool of
// so few hosts that its shortlist holds them all must find as good an offer.
func TestPoolPicksTheBestOfAllQuotes(t *testing.T) {
	t.Parallel()
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 3))
		hosts := randomFleet(random, 8)
		whole := must(eco.NewPool(hosts, eco.Options{}))
		var singles []eco.Sector
		for i := range hosts {
			singles = append(singles, must(eco.NewPool(hosts[i:i+1], eco.Options{})))
		}
		tree := must(eco.NewGlobal(singles...))
		for step := range 30 {
			vm := eco.VM{ID: strconv.Itoa(step), Needs: randomNeeds(random)}
			best, err := whole.Quote(vm)
			if err != nil {
				continue
			}
			var rates []float64
			for _, single := range singles {
				if offer, err := single.Quote(vm); err == nil {
					rates = append(rates, offer.Rate)
				}
			}
			require.Equal(t, slices.Min(rates), best.Rate, "seed %d step %d", seed, step)
			require.Equal(t, best.Rate, must(tree.Quote(vm)).Rate)
			since := start.Add(time.Duration(step) * 24 * time.Hour)
			must(whole.Adopt(since, vm, best.Host))
			must(tree.Adopt(since, vm, best.Host))
		}
	}
}

func randomConstraints(random *rand.Rand) *eco.Constraints {
	if random.IntN(3) > 0 {
		return nil
	}
	return &eco.Constraints{AntiAffinity: []string{strconv.Itoa(random.IntN(5))}, AvoidHosts: []string{strconv.Itoa(random.IntN(10))}}
}

// The replay keeps separate books from the actions, and fails the moment that a
// host is over any capacity at its frequency or a VM is below its floor or against its constraints.
func TestNoCapacityOrFloorIsEverBroken(t *testing.T) {
	methods, migrations := map[eco.Method]int{}, 0
	for seed := range seeds(24) {
		random := rand.New(rand.NewPCG(seed, 2))
		hosts := randomFleet(random, 1+random.IntN(30))
		var requests []replay.Request
		for i := range 600 {
			requests = append(requests, replay.Request{
				VM:      eco.VM{ID: strconv.Itoa(i), Needs: randomNeeds(random), Constraints: randomConstraints(random), Customer: []*eco.Customer{nil, gold, silver, bronze}[random.IntN(4)]},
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
