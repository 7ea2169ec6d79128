package spot_test

import (
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/spot"
)

// A market with no history yet is planned for as if its published interruption rate might be far too low.
func Example() {
	model, err := spot.NewModel(spot.ModelOptions{})
	if err != nil {
		log.Fatal(err)
	}
	market := spot.Market{Zone: "us-east-1a", Type: "m5.large"}
	model.Seed(market, spot.InterruptionRate{Fraction: 0.5, Per: 24 * time.Hour})

	forecast := model.Forecast(spot.Query{Market: market, Now: time.Date(2024, 5, 1, 9, 0, 0, 0, time.UTC)})
	fmt.Println("safe for", forecast.SafeTime, "- only a prior:", forecast.Prior)

	task := spot.Task{Work: 12 * time.Hour, Checkpoint: 10 * time.Minute, Restart: 10 * time.Minute}
	fmt.Println(len(spot.Optimal{}.Schedule(task, forecast)), "checkpoints")
	fmt.Println("about", spot.ExpectedTime(task, forecast, nil).Round(10*time.Minute))
	// Output:
	// safe for 5m0s - only a prior: true
	// 4 checkpoints
	// about 13h50m0s
}
