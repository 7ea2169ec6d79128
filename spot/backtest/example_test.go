package backtest_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/backtest"
)

// The default policy learns that this market runs dry at noon, which a formula in the mean lifetime cannot.
func Example() {
	start := time.Date(2024, 1, 1, 13, 0, 0, 0, time.UTC)
	history := spot.History{End: start.AddDate(0, 0, 28)}
	for t := start; t.Before(history.End); t = t.AddDate(0, 0, 1) {
		history.Availability = append(history.Availability,
			spot.AvailabilityPoint{Time: t, Count: 1},
			spot.AvailabilityPoint{Time: t.Add(23 * time.Hour), Count: 0})
	}

	report, err := backtest.Run(context.Background(), []spot.History{history}, backtest.Options{
		Task: spot.Task{Work: 24 * time.Hour, Checkpoint: 10 * time.Minute, Restart: 10 * time.Minute},
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, name := range []string{"default", "daly", "fixed-60m"} {
		fmt.Printf("%s wastes %.0f%%\n", name, report.Policies[name].WastePct)
	}
	// Output:
	// default wastes 10%
	// daly wastes 14%
	// fixed-60m wastes 20%
}
