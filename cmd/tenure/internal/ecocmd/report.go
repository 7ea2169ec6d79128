package ecocmd

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/replay"
)

type simulationReport struct {
	Hosts         int                      `json:"hosts"`
	VMs           int                      `json:"vms"`
	Hours         float64                  `json:"hours"`
	LowerBoundKWh float64                  `json:"lower_bound_kwh"`
	Policies      map[string]replay.Result `json:"policies"`

	order   []string
	boundKW []float64
}

// print gives each policy a column, since there are many more metrics than policies.
func (r *simulationReport) print(w io.Writer) {
	fmt.Fprintf(w, "%d VMs on %d hosts over %.4g hours, from the first arrival to the last; the lower bound is %.1f kWh.\n\n", r.VMs, r.Hosts, r.Hours, r.LowerBoundKWh)
	for _, name := range r.order {
		fmt.Fprint(w, "\t", name)
	}
	fmt.Fprintln(w)
	type result = replay.Result
	row := func(label string, decimals int, value func(result) float64) {
		fmt.Fprint(w, label)
		for _, name := range r.order {
			fmt.Fprintf(w, "\t%.*f", decimals, value(r.Policies[name]))
		}
		fmt.Fprintln(w)
	}
	reasons, customers := map[eco.Reason]int{}, map[string]float64{}
	for _, x := range r.Policies {
		maps.Copy(reasons, x.Reasons)
		maps.Copy(customers, x.LeastShare)
	}

	row("kWh", 1, func(x result) float64 { return x.KWh })
	if r.LowerBoundKWh > 0 {
		row("times the bound", 3, func(x result) float64 { return x.KWh / r.LowerBoundKWh })
	}
	row("Wh per vCPU-hour", 2, func(x result) float64 { return x.WhPerCPUHour })
	row("peak kW", 2, func(x result) float64 { return x.PeakKW })
	for _, method := range []eco.Method{eco.Direct, eco.Raised, eco.Woken, eco.Reduced} {
		row("placed: "+string(method), 0, func(x result) float64 { return float64(x.Placed[method]) })
	}
	row("rejected", 0, func(x result) float64 { return float64(x.Rejected) })
	for _, reason := range slices.Sorted(maps.Keys(reasons)) {
		row("  "+string(reason), 0, func(x result) float64 { return float64(x.Reasons[reason]) })
	}
	row("migrations", 0, func(x result) float64 { return float64(x.Migrations) })
	row("boots", 0, func(x result) float64 { return float64(x.Boots) })
	row("VMs that waited", 0, func(x result) float64 { return float64(x.Waited) })
	row("makespan, hours", 1, func(x result) float64 { return x.MakespanSeconds / 3600 })
	row("VM-hours", 0, func(x result) float64 { return x.VMHours })
	row("idle vCPU-hours", 0, func(x result) float64 { return x.IdleCPUHours })
	row("CPU use %", 1, func(x result) float64 { return x.CPUUsePct })
	row("memory use %", 1, func(x result) float64 { return x.MemoryUsePct })
	row("income", 2, func(x result) float64 { return x.Income })
	row("cost", 2, func(x result) float64 { return x.Cost })
	row("revenue", 2, func(x result) float64 { return x.Revenue })
	row("satisfaction %", 1, func(x result) float64 { return x.SatisfactionPct })
	for _, name := range slices.Sorted(maps.Keys(customers)) {
		row("least share: "+name, 2, func(x result) float64 { return x.LeastShare[name] })
	}
}

func (r *simulationReport) draw(path string) error {
	p := chart.New("Power over time", "hours from the first arrival", "kW")
	series := func(kW []float64) (points plotter.XYs) {
		for i, y := range kW {
			points = append(points, plotter.XY{X: (float64(i) + 0.5) * r.Hours / float64(len(kW)), Y: y})
		}
		return points
	}
	for i, name := range r.order {
		result := r.Policies[name]
		if _, err := chart.Line(p, i, fmt.Sprintf("%s, %.0f kWh", name, result.KWh), series(result.PowerKW)); err != nil {
			return err
		}
	}
	const grey = 6
	bound, err := chart.Line(p, grey, fmt.Sprintf("lower bound, %.0f kWh", r.LowerBoundKWh), series(r.boundKW))
	if err != nil {
		return err
	}
	bound.Dashes = []vg.Length{vg.Points(3), vg.Points(2)}
	// The headroom is for the legend.
	p.Y.Min, p.Y.Max, p.Legend.Left = 0, 1.3*p.Y.Max, true
	return chart.Save(p, path)
}
