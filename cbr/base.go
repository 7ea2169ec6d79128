package cbr

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// Options configure a Base.
type Options[C any] struct {
	// Key joins the attributes that must match. Only cases with the query's key
	// are retrieved, and an index finds them.
	Key func(C) string
	// Time and HalfLife make a case count half as much for each HalfLife of its age.
	Time     func(C) time.Time
	HalfLife time.Duration
}

// A Base holds cases. It is safe for concurrent use, and a retrieval does not hold up Retain or Remove.
type Base[C any] struct {
	similarity Similarity[C]
	measure    *Measure[C] // similarity, if it is one
	opts       Options[C]
	// original is the Base whose store this one shares, if WithWeights made it.
	original *Base[C]
	own      store[C]
}

// New returns an empty Base.
func New[C any](similarity Similarity[C], opts Options[C]) (*Base[C], error) {
	measure, isMeasure := similarity.(*Measure[C])
	if similarity == nil || isMeasure && (measure == nil || measure.total == 0) || opts.HalfLife < 0 || opts.HalfLife > 0 && opts.Time == nil {
		return nil, fmt.Errorf("%w: a base needs a similarity, and a half-life needs Time", ErrInvalid)
	}
	if opts.Key == nil {
		opts.Key = func(C) string { return "" }
	}
	return &Base[C]{similarity: similarity, measure: measure, opts: opts, own: store[C]{shelves: map[string]shelf[C]{}}}, nil
}

// WithWeights returns a Base that shares b's cases, present and future, and compares
// them by [Measure.WithWeights]. It copies none, so one can be made for each query.
// b's similarity must be a Measure.
func (b *Base[C]) WithWeights(weights map[string]float64) (*Base[C], error) {
	if b.measure == nil {
		return nil, fmt.Errorf("%w: only a Measure has weights", ErrInvalid)
	}
	measure, err := b.measure.WithWeights(weights)
	if err != nil {
		return nil, err
	}
	return &Base[C]{similarity: measure, measure: measure, opts: b.opts, original: cmp.Or(b.original, b)}, nil
}

// RetrieveOptions narrow a retrieval. The zero value returns every case that scores above 0.
type RetrieveOptions struct {
	// Limit is the most cases to return; 0 is no limit.
	Limit int
	// Threshold is the least score to return.
	Threshold float64
	// Now is the time at which cases' ages are taken. The default is the Time of the newest
	// case in the base. A case later than Now has no age.
	Now time.Time
}

// A Match is a retrieved case.
type Match[C any] struct {
	Case       C
	Similarity float64
	// Score is Similarity times the weight for recency.
	Score float64
}

type candidate struct {
	index             int
	similarity, score float64
}

// Retrieve returns the cases most like query, best first. Of equal scores the one retained first comes first.
func (b *Base[C]) Retrieve(query C, opts RetrieveOptions) []Match[C] {
	s, newest := b.store().snapshot(b.opts.Key(query))
	if opts.Now.IsZero() {
		opts.Now = newest
	}

	var best []candidate
	floor := 0.0 // a later case must beat this
	scan := newBlock(min(blockSize, len(s.cases)))
	for start := 0; start < len(s.cases); start += blockSize {
		scan.reset(start, min(start+blockSize, len(s.cases)))
		if b.measure != nil {
			b.measure.score(query, s, &scan, max(floor, opts.Threshold))
		} else {
			for i, index := range scan.indexes {
				scan.scores[i] = unit(b.similarity.Compare(query, s.cases[index]))
			}
		}
		for i, index := range scan.indexes {
			similarity := scan.scores[i]
			if similarity <= floor || similarity < opts.Threshold {
				continue
			}
			if score := similarity * b.recency(s.cases[index], opts.Now); score > floor && score >= opts.Threshold {
				best = append(best, candidate{index, similarity, score})
			}
		}
		if opts.Limit > 0 && len(best)/2 >= opts.Limit {
			best = top(best, opts.Limit)
			floor = best[len(best)-1].score
		}
	}
	best = top(best, opts.Limit)
	matches := make([]Match[C], len(best))
	for i, c := range best {
		matches[i] = Match[C]{s.cases[c.index], c.similarity, c.score}
	}
	return matches
}

func top(candidates []candidate, limit int) []candidate {
	slices.SortFunc(candidates, func(a, b candidate) int { return cmp.Or(cmp.Compare(b.score, a.score), a.index-b.index) })
	if limit > 0 && limit < len(candidates) {
		return candidates[:limit]
	}
	return candidates
}

func (b *Base[C]) recency(c C, now time.Time) float64 {
	if b.opts.HalfLife == 0 {
		return 1
	}
	return Recency(now.Sub(b.opts.Time(c)), b.opts.HalfLife)
}

// Recency is the weight of a case of the given age: 1 at first, and half as much after each halfLife.
func Recency(age, halfLife time.Duration) float64 {
	if age <= 0 || halfLife <= 0 {
		return 1
	}
	return math.Exp2(-float64(age) / float64(halfLife))
}
