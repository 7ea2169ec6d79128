package replay_test

import (
	"context"
	"fmt"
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
	// Output: 0.84 kWh; no placer could use less than 0.84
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

func TestEfficientFirstGoesByFullLoad(t *testing.T) {
	hosts := hostsOf("frugal,1,10,0,1,100\nefficient,1,10,0,80,90")
	placer := must(replay.NewBaseline(replay.EfficientFirst, hosts, replay.BaselineOptions{}))
	place := func(id string) (eco.Placement, error) {
		return placer.Place(time.Time{}, eco.VM{ID: id, Needs: eco.Resources{MilliCPU: 1000}, Constraints: &eco.Constraints{AntiAffinity: []string{"db"}}})
	}
	require.Equal(t, "efficient-1", must(place("a")).Host)
	require.Equal(t, "frugal-1", must(place("b")).Host)
	_, err := place("c")
	require.Equal(t, &eco.RejectedError{VM: "c", Reason: eco.Constrained}, err)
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
