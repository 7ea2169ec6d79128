package backtest_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/shareddata"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
	"github.com/tenure/tenure/spot/internal/synth"
)

// A sureEstimator always forecasts one safe time.
type sureEstimator struct {
	spot.Estimator
	safe time.Duration
}

func (e sureEstimator) Forecast(spot.Query) spot.Forecast { return spot.Forecast{SafeTime: e.safe} }

// paperJob replays the setting of the paper's Tables 8 to 10: no revocation, and 5.62 an hour.
// The paper also checkpoints at the very end, so the work here runs a moment longer.
func paperJob(t *testing.T, safeTime bool, work, checkpoint, interval time.Duration) backtest.Result {
	opts := backtest.Options{Task: spot.Task{Work: work + 1, Checkpoint: checkpoint}, Starts: []time.Time{synth.Start}}
	opts.Only = []string{"fixed-" + interval.String()}
	if safeTime {
		opts.Only = []string{"safe-time"}
		opts.NewEstimator = func() (spot.Estimator, error) {
			model, err := spot.NewModel(spot.ModelOptions{})
			return sureEstimator{model, interval + checkpoint}, err
		}
	}
	flat := spot.History{Prices: []spot.PricePoint{{Time: synth.Start, Price: 5.62}}, End: synth.Start.Add(10 * day)}
	return run(t, opts, flat).Policies[opts.Only[0]]
}

func TestThePapersHeadlineSaving(t *testing.T) {
	once, often := paperJob(t, true, day, 30*time.Minute, day), paperJob(t, false, day, 30*time.Minute, 10*time.Minute)
	require.InDelta(t, 0.7448, 1-once.Hours/often.Hours, 5e-5)
}

// Rows 4a and 4b are left out: they are counts of price changes in data that was not published.
func TestThePapersTables(t *testing.T) {
	text, err := os.ReadFile(shareddata.Path(t, "../papers/spot-survival.txt"))
	require.NoError(t, err)
	rows := map[string][][]string{} // by label, then Tables 8, 9 and 10
	for line := range strings.Lines(string(text)) {
		if cells := strings.Split(strings.TrimSpace(line), "\t"); len(cells) == 16 {
			label := strings.NewReplacer("$", "", "_", "", "{", "", "}", "").Replace(cells[0])
			rows[label] = append(rows[label], cells[1:])
		}
	}
	// Errata: 5a and 5c are swapped, row 3 ignores the checkpoint's cost, and the column "1200" is for 1260.
	// Rows 7a to 7f use fixed intervals. Rows 4a and 4b count price changes in data that we do not have.
	intervals := map[string]time.Duration{
		"1": 60, "2": 60, "3": 55, "5a": 20, "5b": 15, "5c": 10, "6": 30,
		"7a": 300, "7b": 150, "7c": 1440, "7d": 295, "7e": 305, "7f": 600,
	}
	for label, interval := range intervals {
		require.Len(t, rows[label], 3, label)
		for column := range 15 {
			work, checkpoint := []time.Duration{300, 400, 900, 1260, 1440}[column/3], []time.Duration{5, 10, 30}[column%3]
			// The paper takes at least one checkpoint.
			got := paperJob(t, label[0] == '7', work*time.Minute, checkpoint*time.Minute, min(interval, work)*time.Minute)
			for table, value := range []float64{60 * got.Hours, got.Cost, got.Checkpoints} {
				want, err := strconv.ParseFloat(rows[label][table][column], 64)
				require.NoError(t, err)
				require.InDelta(t, want, value, 0.0051, "Table %d, row %s, column %d", 8+table, label, column+1)
			}
		}
	}
}
