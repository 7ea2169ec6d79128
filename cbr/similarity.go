// Package cbr is case-based reasoning over a case type of your own: retrieve
// the past cases most like a query, reuse their solutions, revise the answer
// against what really happened, and retain it as a new case.
//
// A similarity runs from 0, nothing alike, to 1, the same.
package cbr

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// ErrInvalid is wrapped by errors about weights, options and queries.
var ErrInvalid = errors.New("invalid case-based reasoning input")

// A Similarity scores how like a query a case is. It must be safe for concurrent use.
type Similarity[C any] interface {
	Compare(query, other C) float64
}

// SimilarityFunc makes a function a Similarity.
type SimilarityFunc[C any] func(query, other C) float64

// Compare calls f.
func (f SimilarityFunc[C]) Compare(query, other C) float64 { return f(query, other) }

// An Attribute is one respect in which cases are compared.
type Attribute[C any] struct {
	name    string
	weight  float64
	compare func(query, other C) float64
	// A numeric attribute also has these, and a Base keeps its values in a column.
	number func(C) float64
	kernel Kernel
}

// worth is the attribute's weight for the work of comparing it, which a column cuts to about a quarter.
func (a Attribute[C]) worth() float64 {
	if a.number == nil {
		return a.weight / 4
	}
	return a.weight
}

// Number compares a numeric attribute through a kernel. It is much the fastest kind to search.
func Number[C any](name string, weight float64, get func(C) float64, kernel Kernel) Attribute[C] {
	a := Value(name, weight, get, kernel.Compare)
	a.number, a.kernel = get, kernel
	return a
}

// Value compares an attribute of any type through a local similarity: Equal, a Table or your own.
func Value[C, V any](name string, weight float64, get func(C) V, local func(query, other V) float64) Attribute[C] {
	return Attribute[C]{name: name, weight: weight, compare: func(query, other C) float64 { return unit(local(get(query), get(other))) }}
}

// A Measure is a Similarity made of attributes, and can explain its scores.
type Measure[C any] struct {
	attributes []Attribute[C]
	order      []int // of the attributes, those first that rule most cases out for least work
	product    bool
	total      float64 // of the weights
}

// Sum is the weighted mean of the attributes' similarities.
func Sum[C any](attributes ...Attribute[C]) (*Measure[C], error) {
	return newMeasure(attributes, false)
}

// Product multiplies the attributes' similarities, each raised to its weight,
// so one attribute can rule a case out.
func Product[C any](attributes ...Attribute[C]) (*Measure[C], error) {
	return newMeasure(attributes, true)
}

func newMeasure[C any](attributes []Attribute[C], product bool) (*Measure[C], error) {
	m := &Measure[C]{attributes: slices.Clone(attributes), product: product}
	for i, a := range attributes {
		if a.compare == nil || !(a.weight >= 0) || math.IsInf(a.weight, 0) {
			return nil, fmt.Errorf("%w: attribute %q has weight %v or is empty", ErrInvalid, a.name, a.weight)
		}
		if k := a.kernel; !(min(k.Width, k.Degree, k.Period) >= 0) || math.IsInf(k.Period, 0) {
			return nil, fmt.Errorf("%w: attribute %q has the kernel %+v", ErrInvalid, a.name, k)
		}
		m.order = append(m.order, i)
	}
	slices.SortStableFunc(m.order, func(i, j int) int { return cmp.Compare(attributes[j].worth(), attributes[i].worth()) })
	for _, i := range m.order { // summed as the scores are, so that a perfect match is exactly 1
		m.total += attributes[i].weight
	}
	if m.total == 0 {
		return nil, fmt.Errorf("%w: no attribute has any weight", ErrInvalid)
	}
	return m, nil
}

// WithWeights returns a Measure in which the named attributes have these weights, and
// the others keep theirs. A weight of 0 leaves an attribute out. An unknown name is an error.
func (m *Measure[C]) WithWeights(weights map[string]float64) (*Measure[C], error) {
	attributes := slices.Clone(m.attributes)
	for _, name := range slices.Sorted(maps.Keys(weights)) {
		known := false
		for i := range attributes {
			if attributes[i].name == name {
				attributes[i].weight, known = weights[name], true
			}
		}
		if !known {
			return nil, fmt.Errorf("%w: there is no attribute %q", ErrInvalid, name)
		}
	}
	return newMeasure(attributes, m.product)
}

// Compare returns the similarity of two cases.
func (m *Measure[C]) Compare(query, other C) float64 {
	score := []float64{m.neutral()}
	for _, i := range m.order {
		a := m.attributes[i]
		m.fold(score, []float64{a.compare(query, other)}, a.weight)
	}
	return score[0] / m.scale()
}

func (m *Measure[C]) neutral() float64 {
	if m.product {
		return 1
	}
	return 0
}

func (m *Measure[C]) scale() float64 {
	if m.product {
		return 1
	}
	return m.total
}

// fold merges one attribute's similarities into running scores.
func (m *Measure[C]) fold(scores, locals []float64, weight float64) {
	scores = scores[:len(locals)]
	switch {
	case !m.product:
		for i, s := range locals {
			scores[i] += float64(weight * s) // rounded apart, so that every path gives the same bits
		}
	case weight == 1:
		for i, s := range locals {
			scores[i] *= s
		}
	default:
		for i, s := range locals {
			scores[i] *= math.Pow(s, weight)
		}
	}
}

// A Part is one attribute's share in a similarity.
type Part struct {
	Attribute          string
	Weight, Similarity float64
}

// Explain returns each attribute's similarity, in the order in which they were given.
func (m *Measure[C]) Explain(query, other C) []Part {
	parts := make([]Part, len(m.attributes))
	for i, a := range m.attributes {
		parts[i] = Part{a.name, a.weight, a.compare(query, other)}
	}
	return parts
}
