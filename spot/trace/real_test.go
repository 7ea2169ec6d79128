package trace_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

type totals struct{ markets, prices, changes, lifetimes, revoked int }

func total(histories []spot.History) totals {
	sum := totals{markets: len(histories)}
	for _, h := range histories {
		sum.prices += len(h.Prices)
		sum.changes += len(h.Availability)
		sum.lifetimes += len(h.Lifetimes)
		for _, life := range h.Lifetimes {
			if life.Revoked {
				sum.revoked++
			}
		}
	}
	return sum
}

// The totals were counted from the same files with Python's csv and json modules.
func TestRealFiles(t *testing.T) {
	for pattern, want := range map[string]totals{
		"price-2015/*":          {markets: 9, prices: 133792},
		"price-2016-cli/*":      {markets: 21, prices: 184214},
		"price-2020/*":          {markets: 32, prices: 7819},
		"price-2022-tsv/*":      {markets: 32815, prices: 33362},
		"skypilot/*/*/*/*.json": {markets: 16, prices: 3, changes: 4439},
		"gcp-2019/*.gz":         {markets: 11, lifetimes: 813, revoked: 362},
		"bamboo/*.csv":          {markets: 1, lifetimes: 177, revoked: 167},
	} {
		t.Run(pattern, func(t *testing.T) {
			histories, err := trace.ReadFiles(shareddata.Glob(t, "spot", pattern), trace.Options{})
			require.NoError(t, err)
			require.Equal(t, want, total(histories))
		})
	}
}

func TestRealSkyPilotTraceIsNamedAndDatedByItsPath(t *testing.T) {
	path := shareddata.Path(t, "spot/skypilot/availability/1-node/aws-02-15-2023/us-east-1d_v100_1.json")
	histories, err := trace.ReadFile(path, trace.Options{})
	require.NoError(t, err)
	start := time.Date(2023, 2, 15, 0, 0, 0, 0, time.UTC)
	require.Equal(t, spot.Market{Provider: "aws", Zone: "us-east-1d", Type: "v100_1"}, histories[0].Market)
	require.Equal(t, start, histories[0].Availability[0].Time)
	require.Equal(t, start.Add(20158*195*time.Second), histories[0].End)
}

func TestRealAdvisor(t *testing.T) {
	advisor, err := trace.ReadAdvisorFile(shareddata.Path(t, "spot/advisor/spot-advisor-data.json.gz"))
	require.NoError(t, err)
	rate, ok := advisor.Rate(spot.Market{Zone: "ca-west-1a", Type: "c6i.32xlarge", OS: "Linux/UNIX"})
	require.True(t, ok)
	require.Equal(t, spot.InterruptionRate{Fraction: 0.175, Per: 720 * time.Hour}, rate)
}
