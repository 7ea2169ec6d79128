package cbr_test

import (
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/cbr"
)

// weighted returns a base of the items, with these weights on the attributes a, b and c.
func weighted(t *testing.T, product bool, a, b, c float64, all []item) *cbr.Base[item] {
	combine := cbr.Sum[item]
	if product {
		combine = cbr.Product[item]
	}
	measure, err := combine(
		cbr.Number("a", a, field(0), cbr.Linear(4)), cbr.Number("b", b, field(1), cbr.Circular(4, 4, 2)), cbr.Value("c", c, field(2), cbr.Equal))
	require.NoError(t, err)
	base, err := cbr.New(measure, cbr.Options[item]{
		Key: func(it item) string { return it.group }, Time: func(it item) time.Time { return it.at }, HalfLife: time.Hour,
	})
	require.NoError(t, err)
	base.Retain(all...)
	return base
}

func TestRemovingAndReweighingEqualStartingAfresh(t *testing.T) {
	t.Parallel()
	rng := rand.New(rand.NewPCG(5, 5))
	for round := range 30 {
		all, product := items(rng, 2+rng.IntN(2000), 4), round%2 == 0
		query, half := all[0], len(all)/2
		base := weighted(t, product, 2, 1, 1, all[:half])
		a, c := 3*rng.Float64(), float64(rng.IntN(3))
		view, err := base.WithWeights(map[string]float64{"a": a})
		require.NoError(t, err)
		view, err = view.WithWeights(map[string]float64{"c": c})
		require.NoError(t, err)

		unwanted := []func(item) bool{
			func(it item) bool { return it.id%3 == 0 },
			func(it item) bool { return it.at.Equal(now) },
			func(it item) bool { return it.group == query.group },
		}[round%3]
		left := slices.DeleteFunc(slices.Clone(all[:half]), unwanted)
		require.Equal(t, half-len(left), view.Remove(unwanted))
		if round%4 == 0 {
			base.Retain(all[half:]...)
			left = append(left, all[half:]...)
		}
		require.Equal(t, len(left), base.Len())
		opts := cbr.RetrieveOptions{Limit: rng.IntN(30), Threshold: rng.Float64() / 2}
		require.Equal(t, weighted(t, product, 2, 1, 1, left).Retrieve(query, opts), base.Retrieve(query, opts))
		require.Equal(t, weighted(t, product, a, 1, c, left).Retrieve(query, opts), view.Retrieve(query, opts))
	}
}

func TestWithoutNowAgesCountFromTheNewestCase(t *testing.T) {
	base := weighted(t, false, 1, 1, 1, []item{{id: 1, at: now.Add(-time.Hour)}, {id: 2, at: now}})
	matches := base.Retrieve(item{}, cbr.RetrieveOptions{})
	require.Len(t, matches, 2)
	assert.Equal(t, []float64{2, 1, 1, 0.5}, []float64{float64(matches[0].Case.id), matches[0].Score, float64(matches[1].Case.id), matches[1].Score})
}

func TestBadWeights(t *testing.T) {
	base := weighted(t, false, 1, 1, 1, nil)
	for message, weights := range map[string]map[string]float64{
		`no attribute "d"`: {"d": 1}, `"a" has weight -1`: {"a": -1}, "no attribute has any weight": {"a": 0, "b": 0, "c": 0},
	} {
		_, err := base.WithWeights(weights)
		require.ErrorIs(t, err, cbr.ErrInvalid)
		assert.ErrorContains(t, err, message)
	}
	plain, err := cbr.New(cbr.SimilarityFunc[int](cbr.Equal[int]), cbr.Options[int]{})
	require.NoError(t, err)
	_, err = plain.WithWeights(nil)
	require.ErrorIs(t, err, cbr.ErrInvalid)
	_, err = cbr.New((*cbr.Measure[int])(nil), cbr.Options[int]{})
	require.ErrorIs(t, err, cbr.ErrInvalid)
}

func TestRemoveBesideRetrieve(t *testing.T) {
	t.Parallel()
	all := items(rand.New(rand.NewPCG(6, 6)), 2000, 4)
	base := weighted(t, false, 1, 1, 1, all)
	opts := cbr.RetrieveOptions{Now: now}
	scores := map[int]float64{}
	for _, m := range base.Retrieve(all[0], opts) {
		scores[m.Case.id] = m.Score
	}
	var removing sync.WaitGroup
	removing.Go(func() {
		for i := range 20 {
			base.Remove(func(it item) bool { return it.id%20 == i })
		}
	})
	for range 20 {
		for _, m := range base.Retrieve(all[0], opts) {
			require.Equal(t, scores[m.Case.id], m.Score)
		}
	}
	removing.Wait()
	assert.Zero(t, base.Len())
}
