// Package chart gives the commands' plots one style.
package chart

import (
	"fmt"
	"image/color"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

// palette is Okabe and Ito's, which colour-blind readers can tell apart.
var palette = []color.RGBA{
	{0x00, 0x72, 0xb2, 0xff}, {0xd5, 0x5e, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff}, {0xcc, 0x79, 0xa7, 0xff},
	{0xe6, 0x9f, 0x00, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0x33, 0x33, 0x33, 0xff}, {0xf0, 0xe4, 0x42, 0xff},
}

// Color returns the colour of series i, counted from 0.
func Color(i int) color.RGBA { return palette[i%len(palette)] }

// New returns an empty plot with a light grid and the legend at the top right.
func New(title, xLabel, yLabel string) *plot.Plot {
	p := plot.New()
	p.Title.Text, p.X.Label.Text, p.Y.Label.Text = title, xLabel, yLabel
	p.Title.Padding, p.Legend.Top = vg.Points(8), true
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = color.Gray{0xe4}, color.Gray{0xe4}
	p.Add(grid)
	return p
}

// Line adds series i to p, and to its legend unless name is empty. The caller
// may restyle the line that is returned.
func Line(p *plot.Plot, i int, name string, points plotter.XYs) (*plotter.Line, error) {
	line, err := plotter.NewLine(points)
	if err != nil {
		return nil, err
	}
	line.Color, line.Width = Color(i), vg.Points(1.3)
	p.Add(line)
	if name != "" {
		p.Legend.Add(name, line)
	}
	return line, nil
}

// CheckPath reports a name that Save would refuse, so that a command can fail
// before it does the work. An empty path, which asks for no plot, passes.
func CheckPath(path string) error {
	switch strings.ToLower(filepath.Ext(path)) {
	case ".svg", ".png":
		return nil
	}
	if path == "" {
		return nil
	}
	return fmt.Errorf("%s: the name of a plot must end in .svg or .png", path)
}

// Save writes p as SVG or PNG, by the extension of path.
func Save(p *plot.Plot, path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	return p.Save(10*vg.Inch, 5.5*vg.Inch, path)
}
