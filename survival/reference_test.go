package survival_test

import (
	"encoding/csv"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/survival"
)

type record map[string]string

func (r record) number(t *testing.T, column string) float64 {
	x, err := strconv.ParseFloat(r[column], 64)
	require.NoError(t, err, column)
	return x
}

func (r record) check(t *testing.T, got map[string]float64) {
	t.Helper()
	for column, x := range got {
		if want := r.number(t, column); math.IsNaN(want) {
			require.True(t, math.IsNaN(x), "%s of %v is %v", column, r, x)
		} else if want != x {
			require.InDelta(t, want, x, 1e-12*max(1, math.Abs(want)), "%s of %v", column, r)
		}
	}
}

func infAsNA(x float64) float64 {
	if math.IsInf(x, 1) {
		return math.NaN()
	}
	return x
}

func readRecords(t *testing.T, name string) []record {
	f, err := os.Open(shareddata.Path(t, "survival/"+name+".csv"))
	require.NoError(t, err)
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	require.NoError(t, err)
	require.Greater(t, len(rows), 1)
	records := make([]record, len(rows)-1)
	for i, row := range rows[1:] {
		records[i] = record{}
		for j, column := range rows[0] {
			records[i][column] = row[j]
		}
	}
	return records
}

// readSample reads a case such as "basic", or one group of it such as "two_groups.a".
func readSample(t *testing.T, name string) survival.Sample {
	file, group, _ := strings.Cut(name, ".")
	var s survival.Sample
	for _, r := range readRecords(t, file) {
		if r["group"] != group {
			continue
		}
		s.Durations = append(s.Durations, r.number(t, "duration"))
		s.Events = append(s.Events, r["event"] == "1")
		if r["weight"] != "" {
			s.Weights = append(s.Weights, r.number(t, "weight"))
		}
		if r["entry"] != "" {
			s.Entries = append(s.Entries, r.number(t, "entry"))
		}
	}
	return s
}

func readCurve(t *testing.T, name string) *survival.Curve {
	curve, err := survival.KaplanMeier(readSample(t, name))
	require.NoError(t, err)
	return curve
}

func TestCurvesMatchR(t *testing.T) {
	for _, path := range shareddata.Glob(t, "survival", "*.curve.csv") {
		name := strings.TrimSuffix(filepath.Base(path), ".curve.csv")
		steps, want := slices.Collect(readCurve(t, name).Steps()), readRecords(t, name+".curve")
		require.Len(t, steps, len(want), name)
		for i, s := range steps {
			lower, upper := s.Bounds(0.95)
			logErr := math.Inf(1)
			if s.Survival > 0 {
				logErr = s.StdErr / s.Survival
			}
			want[i]["case"] = name
			want[i].check(t, map[string]float64{
				"time": s.Time, "n_risk": s.AtRisk, "n_event": s.Events, "n_censor": s.Censored, "surv": s.Survival,
				"std_err": s.StdErr, "std_err_log": logErr, "lower": lower, "upper": upper, "cumhaz": s.Hazard, "std_cumhaz": s.HazardStdErr,
			})
		}
	}
}

func TestSummariesMatchR(t *testing.T) {
	for file, horizon := range map[string]string{"rmean": "tau", "summary": "max_time"} {
		for _, r := range readRecords(t, file) {
			mean, stdErr := readCurve(t, r["case"]).RestrictedMean(r.number(t, horizon))
			r.check(t, map[string]float64{"rmean": mean, "rmean_se": stdErr})
		}
	}
	for _, r := range readRecords(t, "quantiles") {
		q, reached := readCurve(t, r["case"]).Quantile(r.number(t, "p"))
		if !reached {
			q = math.NaN()
		}
		lower, upper := readCurve(t, r["case"]).QuantileBounds(r.number(t, "p"), 0.95)
		r.check(t, map[string]float64{"first_time": q, "lower": infAsNA(lower), "upper": infAsNA(upper)})
	}
	for _, r := range readRecords(t, "logrank") {
		got, err := survival.LogRank(readSample(t, r["case"]+".a"), readSample(t, r["case"]+".b"))
		require.NoError(t, err)
		r.check(t, map[string]float64{
			"observed_a": got.Observed[0], "observed_b": got.Observed[1], "expected_a": got.Expected[0], "expected_b": got.Expected[1],
			"variance": got.Variance, "chisq": got.ChiSquare, "p": got.P,
		})
	}
}
