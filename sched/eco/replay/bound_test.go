package replay_test

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/replay"
)

// leastWatts tries every assignment of VMs to hosts.
func leastWatts(hosts []eco.Host, used []eco.Resources, vms []replay.Request) float64 {
	if len(vms) == 0 {
		watts := 0.0
		for i, h := range hosts {
			if used[i].MilliCPU > 0 {
				watts += h.Class.Watts(0, used[i].MilliCPU)
			}
		}
		return watts
	}
	least := math.Inf(1)
	for i, h := range hosts {
		before := used[i]
		used[i] = before.Add(vms[0].VM.Needs)
		if h.Class.Capacity().Covers(used[i]) {
			least = min(least, leastWatts(hosts, used, vms[1:]))
		}
		used[i] = before
	}
	return least
}

func TestBoundIsBelowTheBestPackingAndNearIt(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 1))
	var cases, shares float64
	for range 400 {
		var hosts []eco.Host
		for i := range 4 {
			curve := []float64{80 * random.Float64()}
			for range 5 {
				curve = append(curve, curve[len(curve)-1]+40*random.Float64())
			}
			class := must(eco.NewClass("c", eco.Resources{MilliCPU: 1000 * (4 + random.Int64N(4)), Memory: 8 * random.Int64N(4)}, eco.PState{Speed: 1, Watts: curve}))
			if i > 0 && random.IntN(3) == 0 {
				class = hosts[0].Class
			}
			hosts = append(hosts, eco.Host{Class: class})
		}
		var vms []replay.Request
		for i := range 1 + random.IntN(7) {
			needs := eco.Resources{MilliCPU: 1000 * (1 + random.Int64N(2)), Memory: random.Int64N(9)}
			vms = append(vms, replay.Request{VM: eco.VM{ID: strconv.Itoa(i), Needs: needs}, Lifetime: time.Hour})
		}
		best := leastWatts(hosts, make([]eco.Resources, len(hosts)), vms)
		bound := 1000 * must(replay.LowerBound(hosts, append(vms, replay.Request{Arrival: time.Hour}))).KWh
		require.LessOrEqual(t, bound, best+1e-6)
		if !math.IsInf(best, 1) {
			cases, shares = cases+1, shares+bound/best
		}
	}
	require.Greater(t, shares/cases, 0.88)
}

func TestBoundAgainstArithmetic(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fleet, vms string
		kWh        float64
	}{
		"a host is on whole":       {"a,1,10,0,50,100\nb,1,10,0,200,300", "10,1,0,3600\n5,1,0,3600\n", 0.1 + 0.25},
		"memory needs three hosts": {"a,9,10,16,50,100", "1,16,0,3600\n1,16,0,3600\n1,16,0,3600\n", 3 * 0.055},
		"one large host for it":    {"a,9,10,16,50,100\nb,1,10,64,90,140", "1,16,0,3600\n1,16,0,3600\n1,16,0,3600\n", 0.105},
		"more than the fleet has":  {"a,1,10,16,50,100", "8,16,0,3600\n8,16,0,3600\n", 0.1},
	} {
		require.InEpsilon(t, c.kWh, must(replay.LowerBound(hostsOf(c.fleet), requestsOf(c.vms+"1,1,3600,1"))).KWh, 1e-4, name)
	}
}
