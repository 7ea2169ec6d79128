package replay_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
	"github.com/tenure/tenure/sched/eco/replay"
)

func TestHuaweiTrace(t *testing.T) {
	if testing.Short() {
		t.Skip("replays 61,769 VMs ten times")
	}
	path := func(name string) string { return shareddata.Path(t, "energy/"+name) }
	customers := must(inventory.ReadCustomersFile("../../../examples/eco/customers.csv"))
	hosts := must(inventory.ReadFleetFile(path("fleet.csv"), inventory.FleetOptions{}))
	requests := must(replay.ReadFile(path("huawei-east-1-days00-15.csv.gz"), replay.ReadOptions{Customers: customers}))
	run := func(hosts []eco.Host, opts eco.Options, costs replay.Options) replay.Result {
		return must(replay.Run(t.Context(), must(eco.NewPool(hosts, opts)), hosts, requests, costs))
	}
	bound, flat := must(replay.LowerBound(hosts, requests)).KWh, run(hosts, eco.Options{}, replay.Options{})
	budget := replay.Options{MigrationsPerDay: 200}
	migrating := run(hosts, eco.Options{}, budget)

	t.Run("agrees with a separate implementation", func(t *testing.T) {
		require.InEpsilon(t, 2096, bound, 0.002, "fractions of hosts, and no memory, lose little here")
		efficient := must(replay.NewBaseline(replay.EfficientFirst, hosts, replay.BaselineOptions{}))
		require.InEpsilon(t, 2581, must(replay.Run(t.Context(), efficient, hosts, requests, replay.Options{})).KWh, 0.002)
		pabfd := must(replay.NewBaseline(replay.PABFD, hosts, replay.BaselineOptions{}))
		require.InEpsilon(t, 2796, must(replay.Run(t.Context(), pabfd, hosts, requests, replay.Options{})).KWh, 0.02)
	})
	t.Run("stays near the bound", func(t *testing.T) {
		require.Less(t, flat.KWh/bound, 1.23)
		require.Less(t, migrating.KWh/bound, 1.06)
		require.LessOrEqual(t, migrating.Migrations, 3000)
		require.Zero(t, flat.Rejected+migrating.Rejected+flat.Placed[eco.Reduced]+migrating.Placed[eco.Reduced])
	})
	t.Run("mixed sectors cost little", func(t *testing.T) {
		for i := range hosts {
			hosts[i].Sector = strconv.Itoa(i%2) + "/" + strconv.Itoa(i%3)
		}
		for opts, flatKWh := range map[replay.Options]float64{{}: flat.KWh, budget: migrating.KWh} {
			sectors := must(eco.NewSectors(hosts, eco.Options{}))
			require.Less(t, must(replay.Run(t.Context(), sectors, hosts, requests, opts)).KWh, 1.01*flatKWh)
		}
	})
	t.Run("DVFS saves energy", func(t *testing.T) {
		pstates := must(inventory.ReadPStatesFile(path("pstates.csv")))
		taurus := must(inventory.ReadFleet(strings.NewReader("class,count,vcpu,mem_gb\ntaurus,400,12,32"), inventory.FleetOptions{PStates: pstates}))
		scaled, top := run(taurus, eco.Options{NeverReduce: true}, replay.Options{}), run(taurus, eco.Options{NeverReduce: true, TopFrequency: true}, replay.Options{})
		require.Less(t, scaled.KWh, top.KWh)
		require.InEpsilon(t, top.CPUHours, scaled.CPUHours, 1e-9)
	})
	t.Run("cuts beat rejecting on half the fleet", func(t *testing.T) {
		var half []eco.Host
		for i := 0; i < len(hosts); i += 2 {
			half = append(half, hosts[i])
		}
		cutting, rejecting := run(half, eco.Options{}, replay.Options{}), run(half, eco.Options{NeverReduce: true}, replay.Options{})
		require.Greater(t, cutting.VMHours, rejecting.VMHours)
		require.Greater(t, cutting.Income, rejecting.Income)
		for _, c := range customers {
			require.GreaterOrEqual(t, cutting.LeastShare[c.Name()], float64(c.Floor(1000))/1000-1e-9)
		}
	})
}

func TestNearTies(t *testing.T) {
	t.Parallel()
	requests := must(replay.ReadFile(shareddata.Path(t, "energy/huawei-east-1-days00-15.csv.gz"), replay.ReadOptions{}))
	// The best baselines' kWh, from a separate implementation.
	for fleet, best := range map[string]float64{"fleet-near-tie-1.csv": 1378, "fleet-near-tie-2.csv": 3884} {
		hosts := must(inventory.ReadFleetFile(shareddata.Path(t, "energy/"+fleet), inventory.FleetOptions{}))
		require.Less(t, must(replay.Run(t.Context(), must(eco.NewPool(hosts, eco.Options{})), hosts, requests, replay.Options{})).KWh, best, fleet)
	}
}

func TestAlibabaTrace(t *testing.T) {
	hosts := must(inventory.ReadFleetFile(shareddata.Path(t, "energy/fleet.csv"), inventory.FleetOptions{}))
	requests := must(replay.ReadFile(shareddata.Path(t, "energy/alibaba-openb-pods.csv.gz"), replay.ReadOptions{}))
	require.Len(t, requests, 8152)
	run := func(p eco.Placer) float64 {
		return must(replay.Run(t.Context(), p, hosts, requests, replay.Options{})).KWh
	}
	require.Less(t, run(must(eco.NewPool(hosts, eco.Options{}))), run(must(replay.NewBaseline(replay.PABFD, hosts, replay.BaselineOptions{}))))
}
