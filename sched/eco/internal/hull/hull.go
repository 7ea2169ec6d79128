// Package hull gives the lower convex hull of a power curve, which is what a
// host draws on average if its load may vary freely about a mean.
package hull

import (
	"cmp"
	"slices"
)

// A Point is the draw at a load.
type Point struct{ MilliCPU, Watts float64 }

// Slope returns the watts per milli-CPU between two points.
func Slope(from, to Point) float64 { return (to.Watts - from.Watts) / (to.MilliCPU - from.MilliCPU) }

// A Hull is a convex curve through two or more points, by rising load.
type Hull []Point

// Below returns the highest convex curve that no point is under. It reorders points.
func Below(points []Point) Hull {
	slices.SortFunc(points, func(a, b Point) int {
		return cmp.Or(cmp.Compare(a.MilliCPU, b.MilliCPU), cmp.Compare(a.Watts, b.Watts))
	})
	var h Hull
	for _, p := range slices.CompactFunc(points, func(a, b Point) bool { return a.MilliCPU == b.MilliCPU }) {
		for n := len(h); n > 1 && Slope(h[n-2], h[n-1]) >= Slope(h[n-2], p); n-- {
			h = h[:n-1]
		}
		h = append(h, p)
	}
	return h
}

// Watts returns the height at a load. Beyond the last point, the last piece goes on.
func (h Hull) Watts(milliCPU float64) float64 {
	i := 1
	for i < len(h)-1 && h[i].MilliCPU < milliCPU {
		i++
	}
	return h[i-1].Watts + (milliCPU-h[i-1].MilliCPU)*Slope(h[i-1], h[i])
}

// AddCurve appends a curve that is given at evenly spaced loads from 0 to milliCPU.
func AddCurve(points []Point, milliCPU int64, watts []float64) []Point {
	for i, w := range watts {
		points = append(points, Point{float64(milliCPU) * float64(i) / float64(len(watts)-1), w})
	}
	return points
}
