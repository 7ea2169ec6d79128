package spotcmd

import (
	"fmt"
	"image/color"
	"slices"
	"time"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/palette/brewer"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/tenure/tenure/cmd/tenure/internal/chart"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/spot/backtest"
)

// plotCurves draws each market's first day.
func plotCurves(path string, rows []marketForecast) error {
	const hours, mostCurves = 24, 8
	if len(rows) > mostCurves {
		return cli.BadInput(fmt.Errorf("a plot shows up to %d markets, and there are %d: choose some with --market", mostCurves, len(rows)))
	}
	p := chart.New("Survival of an instance, with approximate 95% bands", "hours since launch", "probability of being alive")
	for i, row := range rows {
		line := plotter.XYs{{X: 0, Y: 1}}
		upper, lower := slices.Clone(line), slices.Clone(line)
		for step := range row.curve.Steps() {
			if x := step.Time / 60; x <= hours && step.Survival > 0 {
				low, high := step.Bounds(0.95)
				line, upper, lower = append(line, plotter.XY{X: x, Y: step.Survival}), append(upper, plotter.XY{X: x, Y: high}), append(lower, plotter.XY{X: x, Y: low})
			}
		}
		slices.Reverse(lower)
		// Survival never rises, so a later lower bound holds earlier too, where few deaths leave it loose.
		for j := 1; j < len(lower); j++ {
			lower[j].Y = max(lower[j].Y, lower[j-1].Y)
		}
		band, err := plotter.NewPolygon(append(upper, lower...))
		if err != nil {
			return err
		}
		c := chart.Color(i)
		band.Color, band.LineStyle.Color = color.NRGBA{c.R, c.G, c.B, 0x28}, color.Transparent
		p.Add(band)
		if _, err := chart.Line(p, i, row.Market, line); err != nil {
			return err
		}
	}
	// The legend needs room that no curve can reach.
	p.X.Min, p.X.Max, p.Y.Min, p.Y.Max = 0, hours, 0, 1+0.045*float64(len(rows))
	p.X.Tick.Marker, p.Y.Tick.Marker = ticks(0, hours, 3), ticks(0, 1, 0.25)
	return chart.Save(p, path)
}

func ticks(from, to, step float64) (marks plot.ConstantTicks) {
	for x := from; x <= to; x += step {
		marks = append(marks, plot.Tick{Value: x, Label: fmt.Sprint(x)})
	}
	return marks
}

// weekGrid puts Sunday at the top.
type weekGrid struct{ *week }

func (weekGrid) Dims() (columns, rows int)   { return 24, 7 }
func (weekGrid) X(column int) float64        { return float64(column) }
func (weekGrid) Y(row int) float64           { return float64(row) }
func (g weekGrid) Z(column, row int) float64 { return g.week[6-row][column] }

// plotWeek leaves the cells that are negative blank.
func plotWeek(path, title string, cells *week) error {
	p := plot.New()
	p.Title.Text, p.X.Label.Text = title, "hour of launch (UTC)"
	colours, err := brewer.GetPalette(brewer.TypeSequential, "YlGnBu", 9)
	if err != nil {
		return err
	}
	grid := weekGrid{cells}
	heat := plotter.NewHeatMap(grid, colours)
	heat.Min = heat.Max
	var labels plotter.XYLabels
	var days []string
	for row := range 7 {
		days = append(days, time.Weekday(6 - row).String()[:3])
		for column := range 24 {
			if grid.Z(column, row) >= 0 {
				heat.Min = min(heat.Min, grid.Z(column, row))
			}
			labels.XYs = append(labels.XYs, plotter.XY{X: float64(column), Y: float64(row)})
			labels.Labels = append(labels.Labels, cellText(grid.Z(column, row)))
		}
	}
	heat.Min = min(heat.Min, heat.Max-1)
	values, err := plotter.NewLabels(labels)
	if err != nil {
		return err
	}
	for i := range values.TextStyle {
		style := &values.TextStyle[i]
		style.XAlign, style.YAlign = text.XCenter, text.YCenter
		if grid.Z(i%24, i/24) > 0.45*heat.Min+0.55*heat.Max {
			style.Color = color.White
		}
	}
	p.Add(heat, values)
	p.NominalY(days...)
	p.X.Tick.Marker = ticks(0, 23, 1)
	return chart.Save(p, path)
}

func plotCoverage(path string, report *backtest.CheckReport, confidence float64) error {
	p := chart.New("Safe times and how often they held; a dot for each market", "median safe time (minutes)", "coverage (%)")
	var points plotter.XYs
	longest := 1.0
	for _, m := range report.Markets {
		points, longest = append(points, plotter.XY{X: m.MedianSafeMinutes, Y: 100 * m.Coverage.Coverage}), max(longest, m.MedianSafeMinutes)
	}
	dots, err := plotter.NewScatter(points)
	if err != nil {
		return err
	}
	dots.Color, dots.Shape, dots.Radius = chart.Color(0), draw.CircleGlyph{}, vg.Points(3.5)
	p.Add(dots)
	if _, err := chart.Line(p, 1, "promised", plotter.XYs{{X: 0, Y: 100 * confidence}, {X: 1.05 * longest, Y: 100 * confidence}}); err != nil {
		return err
	}
	p.Y.Min, p.Y.Max, p.Legend.Top = p.Y.Min-1, 100, false
	return chart.Save(p, path)
}

// whiskers are confidence intervals along the horizontal axis.
type whiskers struct {
	plotter.XYs
	plotter.XErrors
}

func plotPolicies(path string, report *backtest.Report, opts backtest.Options) error {
	measure, format := "waste: instance time beyond the work (%)", "%.1f%%"
	if opts.Deadline > 0 {
		measure, format = "cost of a job", "%.4g"
	}
	title := fmt.Sprintf("%d jobs of %g hours with %g-minute checkpoints, and 95%% intervals", report.Jobs, opts.Task.Work.Hours(), opts.Task.Checkpoint.Minutes())
	p := chart.New(title, measure, "")
	names := bestFirst(report.Policies, opts)
	slices.Reverse(names)
	var spread whiskers
	var labels plotter.XYLabels
	for i, name := range names {
		value, interval := headline(report.Policies[name], opts)
		bar, err := plotter.NewBarChart(plotter.Values{value}, vg.Points(min(40, 220/float64(len(names)))))
		if err != nil {
			return err
		}
		bar.Horizontal, bar.XMin, bar.Color, bar.LineStyle.Color = true, float64(i), color.Gray{0xb8}, color.Transparent
		if _, asRun := report.Policies["first-job"]; name == "first-job" || name == "returning" || name == "default" && !asRun {
			bar.Color = chart.Color(0)
		}
		p.Add(bar)
		spread.XYs = append(spread.XYs, plotter.XY{X: value, Y: float64(i)})
		spread.XErrors = append(spread.XErrors, struct{ Low, High float64 }{value - interval.Low, interval.High - value})
		labels.XYs = append(labels.XYs, plotter.XY{X: max(value, interval.High), Y: float64(i)})
		labels.Labels = append(labels.Labels, fmt.Sprintf(format, value))
	}
	bars, err := plotter.NewXErrorBars(spread)
	if err != nil {
		return err
	}
	values, err := plotter.NewLabels(labels)
	if err != nil {
		return err
	}
	values.Offset = vg.Point{X: 6, Y: -3}
	p.Add(bars, values)
	p.NominalY(names...)
	p.X.Max *= 1.06
	return chart.Save(p, path)
}
