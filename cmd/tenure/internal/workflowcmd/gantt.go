package workflowcmd

import (
	"fmt"
	"image/color"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/sched/workflow"
)

// maxNamedRows is how many processors' names fit on the axis.
const maxNamedRows = 32

func saveGantt(r planReport, platform workflow.Platform, path string) error {
	title := fmt.Sprintf("%d tasks in %v (lower bound %v)", r.Tasks, brief(r.Makespan), brief(r.LowerBound))
	if r.Replicas > 0 {
		title += "; replicas in orange"
	}
	p := chart.New(title, "seconds", "processor")
	p.Add(gantt(r))
	if len(platform.Processors) <= maxNamedRows {
		var names []string
		for i, processor := range platform.Processors {
			names = append(names, fmt.Sprintf("%d (speed %g)", i, processor.Speed))
		}
		p.NominalY(names...)
	}
	return chart.Save(p, path)
}

// A gantt plots each slot as a bar, with its task's name where that fits.
type gantt planReport

func (g gantt) DataRange() (xmin, xmax, ymin, ymax float64) {
	for _, slot := range g.Schedule {
		xmax = max(xmax, slot.End)
	}
	return 0, xmax, -0.5, float64(g.Processors) - 0.5
}

func (g gantt) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	text := p.X.Tick.Label
	text.Color, text.XAlign, text.YAlign, text.Font.Size = color.White, draw.XCenter, draw.YCenter, vg.Points(8)
	first := map[string]slotReport{}
	for _, slot := range g.Schedule {
		if earlier, seen := first[slot.Task]; !seen || slot.End < earlier.End {
			first[slot.Task] = slot
		}
	}
	for _, slot := range g.Schedule {
		left, right, row := x(slot.Start), x(slot.End), float64(slot.Processor)
		right -= min(vg.Points(0.7), (right-left)/4) // a seam between neighbours
		bottom, top := y(row-0.4), y(row+0.4)
		fill := chart.Color(0)
		if slot != first[slot.Task] {
			fill = chart.Color(1)
		}
		canvas.FillPolygon(fill, []vg.Point{{X: left, Y: bottom}, {X: right, Y: bottom}, {X: right, Y: top}, {X: left, Y: top}})
		if name := printable(slot.Task); text.Width(name) < right-left && text.Height(name) < top-bottom {
			canvas.FillText(text, vg.Point{X: (left + right) / 2, Y: y(row)}, name)
		}
	}
}
