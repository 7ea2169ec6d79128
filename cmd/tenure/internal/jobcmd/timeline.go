package jobcmd

import (
	"cmp"
	"context"
	"fmt"
	"image/color"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot/runner"
)

// maxNamedRows is how many instances' names fit on the axis.
const maxNamedRows = 28

// saveTimeline draws a row for each instance, the first at the top.
func saveTimeline(ctx context.Context, r *runner.Runner, report runner.Report, path string) error {
	attempts, err := r.Attempts(ctx, report.Name)
	if err != nil {
		return err
	}
	began, latest := report.SubmittedAt, report.UpdatedAt
	for _, in := range report.Instances {
		if !in.LaunchedAt.IsZero() && in.LaunchedAt.Before(began) { // before the job was resumed
			began = in.LaunchedAt
		}
	}
	unit, unitName := time.Hour, "hours"
	if latest.Sub(began) < 2*time.Hour {
		unit, unitName = time.Minute, "minutes"
	}
	x := func(at time.Time) float64 { return float64(cmp.Or(at, latest).Sub(began)) / float64(unit) }

	alive, kept, lost := bars{color: color.Gray{0xcc}}, bars{color: chart.Color(0)}, bars{color: chart.Color(4)}
	var checkpoints, revocations plotter.XYs
	var names plot.ConstantTicks
	rows := map[string]float64{}
	for i, in := range report.Instances {
		row := -float64(i)
		rows[in.ID] = row
		alive.spans = append(alive.spans, span{x(in.LaunchedAt), x(in.EndedAt), row})
		if in.End == drivers.EndRevoked {
			revocations = append(revocations, plotter.XY{X: x(in.EndedAt), Y: row})
		}
		if name := in.Market.String(); len(report.Instances) <= maxNamedRows {
			if in.OnDemand {
				name += ", on demand"
			}
			names = append(names, plot.Tick{Value: row, Label: name})
		}
	}
	var lostWork time.Duration
	for _, a := range attempts {
		row, keptUntil := rows[a.Instance], x(cmp.Or(a.EndedAt, latest).Add(-a.Lost))
		kept.spans = append(kept.spans, span{x(a.StartedAt), keptUntil, row})
		if a.Lost > 0 {
			lost.spans, lostWork = append(lost.spans, span{keptUntil, x(a.EndedAt), row}), lostWork+a.Lost
		}
		for _, at := range a.Checkpoints {
			checkpoints = append(checkpoints, plotter.XY{X: x(at), Y: row})
		}
	}

	title := fmt.Sprintf("%s: %d revocations, %d checkpoints, %s of work lost", report.Name, report.Revocations, report.Checkpoints, brief(lostWork))
	p := chart.New(title, unitName, "instances")
	saves := &plotter.Scatter{XYs: checkpoints, GlyphStyle: draw.GlyphStyle{Color: color.Black, Radius: vg.Points(2), Shape: draw.CircleGlyph{}}}
	ends := &plotter.Scatter{XYs: revocations, GlyphStyle: draw.GlyphStyle{Color: chart.Color(1), Radius: vg.Points(4), Shape: draw.PyramidGlyph{}}}
	p.Add(alive, kept, lost, saves, ends)
	p.Legend.Add("instance", alive)
	p.Legend.Add("work", kept)
	p.Legend.Add("lost work", lost)
	p.Legend.Add("checkpoint", saves)
	p.Legend.Add("revocation", ends)
	// The margin on the right is the legend's.
	p.X.Min, p.X.Max = 0, 1.16*max(p.X.Max, x(latest), 1e-3)
	p.Y.Min, p.Y.Max, p.Y.Tick.Marker = -float64(max(len(report.Instances), 4))+0.4, 0.6, names
	return chart.Save(p, path)
}

type span struct{ from, to, row float64 }

// bars plots spans of time in one colour.
type bars struct {
	spans []span
	color color.Color
}

func (b bars) Plot(canvas draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&canvas)
	for _, s := range b.spans {
		b.fill(&canvas, vg.Rectangle{Min: vg.Point{X: x(s.from), Y: y(s.row - 0.35)}, Max: vg.Point{X: x(s.to), Y: y(s.row + 0.35)}})
	}
}

func (b bars) Thumbnail(canvas *draw.Canvas) { b.fill(canvas, canvas.Rectangle) }

func (b bars) fill(canvas *draw.Canvas, r vg.Rectangle) {
	canvas.SetColor(b.color)
	canvas.Fill(r.Path())
}
