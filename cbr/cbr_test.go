package cbr_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/cbr"
)

type item struct {
	id     int
	group  string
	values [8]float64
	at     time.Time
}

var now = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func items(rng *rand.Rand, n, levels int) []item {
	all := make([]item, n)
	for i := range all {
		all[i] = item{id: i, group: strconv.Itoa(rng.IntN(2)), at: now.Add(-time.Duration(rng.IntN(3)) * time.Hour)}
		for j := range all[i].values {
			all[i].values[j] = float64(rng.IntN(levels))
		}
	}
	return all
}

func field(i int) func(item) float64 { return func(it item) float64 { return it.values[i] } }

func TestLocalSimilarities(t *testing.T) {
	require.InDelta(t, 0.75, cbr.Linear(4).Compare(1, 2), 1e-15)
	require.InDelta(t, 0.125, cbr.Polynomial(4, 3).Compare(3, 1), 1e-15)
	require.InDelta(t, 4.0/9, cbr.Circular(24, 6, 2).Compare(23, 1), 1e-15)
	require.Zero(t, cbr.Linear(4).Compare(0, 9))
	require.Zero(t, cbr.Linear(4).Compare(0, math.NaN()))
	require.Equal(t, 1.0, cbr.Kernel{}.Compare(5, 5))
	table := cbr.Table(map[[2]string]float64{{"a", "b"}: 0.5})
	require.Equal(t, []float64{0.5, 1, 0}, []float64{table("b", "a"), table("c", "c"), table("a", "c")})
	for _, bad := range []cbr.Attribute[item]{
		{}, cbr.Number("x", -1, field(0), cbr.Linear(1)), cbr.Number("x", 1, field(0), cbr.Linear(-1)), cbr.Number("x", 1, field(0), cbr.Polynomial(1, math.NaN())),
	} {
		_, err := cbr.Sum(bad)
		require.ErrorIs(t, err, cbr.ErrInvalid)
	}
}

func TestRetrieveAgreesWithAFullScan(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	attributes := []cbr.Attribute[item]{
		cbr.Number("a", 2, field(0), cbr.Linear(4)),
		cbr.Number("b", 1, field(1), cbr.Circular(4, 4, 2)),
		cbr.Value("c", 1, field(2), cbr.Equal),
	}
	for round := range 60 {
		measure, err := []func(...cbr.Attribute[item]) (*cbr.Measure[item], error){cbr.Sum[item], cbr.Product[item]}[round%2](attributes...)
		require.NoError(t, err)
		similarity := []cbr.Similarity[item]{measure, measure, cbr.SimilarityFunc[item](measure.Compare)}[round%3]
		base, err := cbr.New(similarity, cbr.Options[item]{
			Key: func(it item) string { return it.group }, Time: func(it item) time.Time { return it.at }, HalfLife: time.Hour,
		})
		require.NoError(t, err)
		all := items(rng, 1+rng.IntN(4000), 4)
		base.Retain(all...)
		q, opts := all[0], cbr.RetrieveOptions{Limit: rng.IntN(40), Threshold: float64(rng.IntN(3)) / 4, Now: now}

		want := []cbr.Match[item]{}
		for _, it := range all {
			around := math.Abs(q.values[1] - it.values[1])
			a, b, c := 1-math.Abs(q.values[0]-it.values[0])/4, math.Pow(1-min(around, 4-around)/4, 2), cbr.Equal(q.values[2], it.values[2])
			s := []float64{(2*a + b + c) / 4, a * a * b * c}[round%2]
			if score := s / math.Exp2(now.Sub(it.at).Hours()); it.group == q.group && score > 0 && score >= opts.Threshold {
				want = append(want, cbr.Match[item]{Case: it, Similarity: s, Score: score})
			}
		}
		slices.SortStableFunc(want, func(a, b cbr.Match[item]) int { return cmp.Compare(b.Score, a.Score) })
		require.Equal(t, want[:min(len(want), cmp.Or(opts.Limit, len(want)))], base.Retrieve(q, opts))
	}
}

// Weights that do not add up exactly, and many ties, are where dropping cases early could go wrong.
func TestDroppingCasesEarlyChangesNothing(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	for round := range 60 {
		var attributes []cbr.Attribute[item]
		for i := range 7 {
			kernel := cbr.Kernel{Width: 1 + 5*rng.Float64(), Degree: float64(rng.IntN(4)), Period: float64(5 * rng.IntN(2))}
			attributes = append(attributes, cbr.Number("", float64(rng.IntN(9))/7, field(i), kernel))
		}
		attributes = append(attributes, cbr.Value("", 0.3, field(7), func(a, b float64) float64 { return 1 / (1 + math.Abs(a-b)) }))
		measure, err := []func(...cbr.Attribute[item]) (*cbr.Measure[item], error){cbr.Sum[item], cbr.Product[item]}[round%2](attributes...)
		require.NoError(t, err)
		all := items(rng, 2000, 2+rng.IntN(4))
		opts := cbr.RetrieveOptions{Limit: 1 + rng.IntN(20), Threshold: measure.Compare(all[0], all[1])}
		var found [2][]cbr.Match[item]
		for i, similarity := range []cbr.Similarity[item]{measure, cbr.SimilarityFunc[item](measure.Compare)} {
			base, err := cbr.New(similarity, cbr.Options[item]{})
			require.NoError(t, err)
			base.Retain(all...)
			found[i] = base.Retrieve(all[0], opts)
		}
		require.Equal(t, found[1], found[0])
	}
}

func TestRetrieveWhileRetaining(t *testing.T) {
	measure, err := cbr.Sum(cbr.Number("a", 1, field(0), cbr.Linear(10)))
	require.NoError(t, err)
	base, err := cbr.New(measure, cbr.Options[item]{})
	require.NoError(t, err)
	var wg sync.WaitGroup
	wg.Go(func() {
		for id := range 2000 {
			base.Retain(item{id: id})
		}
	})
	for range 50 {
		for i, match := range base.Retrieve(item{}, cbr.RetrieveOptions{}) {
			require.Equal(t, i, match.Case.id)
		}
	}
	wg.Wait()
	require.Equal(t, 2000, base.Len())
}

func Example() {
	type build struct {
		Language       string
		Files, Minutes float64
	}
	measure, err := cbr.Sum(
		cbr.Value("language", 1, func(b build) string { return b.Language }, cbr.Equal),
		cbr.Number("files", 3, func(b build) float64 { return b.Files }, cbr.Linear(1000)),
	)
	if err != nil {
		panic(err)
	}
	base, err := cbr.New(measure, cbr.Options[build]{})
	if err != nil {
		panic(err)
	}
	base.Retain(build{"go", 100, 2}, build{"go", 300, 4}, build{"rust", 900, 30})

	_, err = base.Solve(build{Language: "go", Files: 200}, cbr.Cycle[build]{
		Retrieve: cbr.RetrieveOptions{Limit: 2},
		Reuse: func(query build, matches []cbr.Match[build]) (build, error) {
			fmt.Println("best match:", measure.Explain(query, matches[0].Case))
			query.Minutes, _ = cbr.Mean(matches, func(b build) float64 { return b.Minutes })
			return query, nil
		},
		Revise: func(guess build) (build, bool, error) {
			fmt.Printf("guessed %.1f minutes\n", guess.Minutes)
			guess.Minutes = 3.5 // as measured
			return guess, true, nil
		},
	})
	fmt.Println(base.Len(), "cases", err)
	// Output:
	// best match: [{language 1 1} {files 3 0.9}]
	// guessed 3.0 minutes
	// 4 cases <nil>
}

// BenchmarkTop10 searches 100,000 cases of 8 attributes, beside a hand-written scan and sort.
func BenchmarkTop10(b *testing.B) {
	all := items(rand.New(rand.NewPCG(1, 1)), 100_000, 1000)
	var linear []cbr.Attribute[item]
	for i := range 8 {
		linear = append(linear, cbr.Number(strconv.Itoa(i), 1, field(i), cbr.Linear(500)))
	}
	mixed := append(slices.Clone(linear[:4]),
		cbr.Number("squared", 1, field(4), cbr.Polynomial(500, 2)), cbr.Number("circular", 1, field(5), cbr.Circular(1000, 500, 1)),
		cbr.Value("group", 1, func(it item) string { return it.group }, cbr.Equal),
		cbr.Value("custom", 1, field(7), func(a, b float64) float64 { return min(a+1, b+1) / max(a+1, b+1) }))
	retrieve := func(b *testing.B, attributes []cbr.Attribute[item]) {
		measure, err := cbr.Sum(attributes...)
		require.NoError(b, err)
		base, err := cbr.New(measure, cbr.Options[item]{})
		require.NoError(b, err)
		base.Retain(all...)
		for i := 0; b.Loop(); i++ {
			base.Retrieve(all[i%len(all)], cbr.RetrieveOptions{Limit: 10})
		}
	}
	b.Run("linear", func(b *testing.B) { retrieve(b, linear) })
	b.Run("mixed", func(b *testing.B) { retrieve(b, mixed) })
	b.Run("scan-and-sort", func(b *testing.B) {
		type scored struct {
			index int
			score float64
		}
		scores := make([]scored, len(all))
		for q := 0; b.Loop(); q++ {
			for i := range all {
				scores[i] = scored{index: i}
				for j, x := range all[i].values {
					scores[i].score += max(0, 1-math.Abs(x-all[q%len(all)].values[j])/500) / 8
				}
			}
			slices.SortFunc(scores, func(a, b scored) int { return cmp.Compare(b.score, a.score) })
		}
	})
}
