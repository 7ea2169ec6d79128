package replay_test

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/inventory"
	"github.com/tenure/tenure/sched/eco/replay"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func hostsOf(rows string) []eco.Host {
	return must(inventory.ReadFleet(strings.NewReader("class,count,vcpu,mem,w0,w100\n"+rows), inventory.FleetOptions{}))
}

func requestsOf(rows string, customers ...*eco.Customer) []replay.Request {
	return must(replay.Read(strings.NewReader("cpu,mem,arrival,lifetime\n"+rows), replay.ReadOptions{Customers: customers}))
}

func Example() {
	fleet := "class,count,vcpu,mem_gb,w0,w100\nnew,1,16,64,40,120\nold,2,16,64,150,350\n"
	vms := "cpu,mem,arrival,lifetime\n8,16,0,36000\n4,8,3600,7200\n2,4,36000,60\n"
	hosts := must(inventory.ReadFleet(strings.NewReader(fleet), inventory.FleetOptions{}))
	requests := must(replay.Read(strings.NewReader(vms), replay.ReadOptions{}))

	pool := must(eco.NewPool(hosts, eco.Options{}))
	result := must(replay.Run(context.Background(), pool, hosts, requests, replay.Options{}))
	bound := must(replay.LowerBound(hosts, requests))
	fmt.Printf("%.2f kWh; no placer could use less than %.2f\n", result.KWh, bound.KWh)
	// Output: 0.84 kWh; no placer could use less than 0.66
}

func TestMetricsAgainstArithmetic(t *testing.T) {
	hosts := hostsOf("a,2,10,100,100,200")
	// The first VM waits an hour for its host and runs two; the second fits nowhere; the third ends the replay at 4 h.
	requests := requestsOf("5,20,0,7200\n11,1,7200,36000\n1,1,14400,3600", must(eco.NewCustomer("c", 2)))
	opts := replay.Options{BootTime: time.Hour, BootWh: 7, OffWatts: 10, KWhPrice: 1000, HostHourPrice: 1}
	r := must(replay.Run(t.Context(), must(eco.NewPool(hosts, eco.Options{})), hosts, requests, opts))
	const wattHours = 3*150 + 5*10 + 2*7
	require.InDeltaSlice(t,
		[]float64{wattHours / 1000.0, wattHours / 15.0, 0.16, 6 * 3600, 3, 15, 15, 50, 20, 30, wattHours + 3, 30 - wattHours - 3, 60},
		[]float64{r.KWh, r.WhPerCPUHour, r.PeakKW, r.MakespanSeconds, r.VMHours, r.CPUHours, r.IdleCPUHours, r.CPUUsePct, r.MemoryUsePct, r.Income, r.Cost, r.Revenue, r.SatisfactionPct}, 1e-9)
	require.InDeltaSlice(t, []float64{0.16, 0.02}, []float64{r.PowerKW[100], r.PowerKW[300]}, 1e-9)
	require.Equal(t, map[eco.Reason]int{eco.TooLarge: 1}, r.Reasons)
	require.Equal(t, []int{1, 2, 2}, []int{r.Rejected, r.Boots, r.Waited})
}

func TestBaselines(t *testing.T) {
	hosts := hostsOf("big,1,20,0,100,120\nsmall,1,10,0,10,60")
	for baseline, want := range map[replay.Baseline]string{replay.Spread: "small-1", replay.MostAllocated: "big-1", replay.PABFD: "big-1"} {
		placer := must(replay.NewBaseline(baseline, hosts, replay.BaselineOptions{}))
		require.Equal(t, "big-1", must(placer.Place(time.Time{}, eco.VM{ID: "a", Needs: eco.Resources{MilliCPU: 12000}})).Host)
		require.Equal(t, want, must(placer.Place(time.Time{}, eco.VM{ID: "b", Needs: eco.Resources{MilliCPU: 1000}})).Host, baseline)
	}
	_, err := replay.NewBaseline("best", hosts, replay.BaselineOptions{})
	require.ErrorIs(t, err, eco.ErrInvalid)
}

// A fixed placer gives every VM the same answer, however wrong.
type fixed eco.Placement

func (f *fixed) Place(time.Time, eco.VM) (eco.Placement, error) {
	placement := eco.Placement(*f)
	f.Actions = nil
	return placement, nil
}

func (*fixed) Release(time.Time, string) ([]eco.Action, error) { return nil, nil }

func TestRunCatchesAPlacerThatCheats(t *testing.T) {
	powerOn := []eco.Action{{Kind: eco.PowerOn, Host: "a-1"}}
	for want, placer := range map[string]*fixed{
		"over its capacity": {eco.Offer{Host: "a-1", MilliCPU: 6000}, powerOn},
		"is off":            {eco.Offer{Host: "a-1", MilliCPU: 6000}, nil},
		"does not accept":   {eco.Offer{Host: "a-1", MilliCPU: 3000}, powerOn},
		"no host":           {eco.Offer{Host: "b"}, nil},
	} {
		_, err := replay.Run(t.Context(), placer, hostsOf("a,1,10,10,1,2"), requestsOf("6,1,0,9\n6,1,5,9"), replay.Options{})
		require.ErrorContains(t, err, want)
	}
}

func TestBoundNeverExceedsTheBestPacking(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		var hosts []eco.Host
		for range 3 {
			curve := []float64{50 * random.Float64()}
			for range 5 {
				curve = append(curve, curve[len(curve)-1]+40*random.Float64())
			}
			hosts = append(hosts, eco.Host{Class: must(eco.NewClass("c", eco.Resources{MilliCPU: 5000}, eco.PState{Speed: 1, Watts: curve}))})
		}
		demand, best := 1+random.Int64N(15), math.Inf(1)
		for packing := range int64(6 * 6 * 6) {
			if loads := []int64{packing % 6, packing / 6 % 6, packing / 36}; loads[0]+loads[1]+loads[2] == demand {
				watts := 0.0
				for i, load := range loads {
					watts += float64(min(load, 1)) * hosts[i].Class.Watts(0, load*1000)
				}
				best = min(best, watts)
			}
		}
		bound := 1000 * must(replay.LowerBound(hosts, requestsOf(strings.Repeat("1,0,0,3600\n", int(demand))+"1,0,3600,0"))).KWh
		require.LessOrEqual(t, bound, best+1e-6)
		// Only one host is ever part-way along a piece of its envelope.
		require.Greater(t, bound, best-250)
	}
	require.InDelta(t, 0.1+0.15, must(replay.LowerBound(hostsOf("a,1,10,0,50,100\nb,1,10,0,200,300"), requestsOf("10,1,0,3600\n5,1,0,3600\n1,1,3600,1"))).KWh, 1e-9)
}
