package workflow_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/sched/workflow"
)

func pipeline() *workflow.Graph {
	g, err := workflow.New([]workflow.Task{
		{ID: "fetch", Work: 10 * time.Minute},
		{ID: "train", Work: 2 * time.Hour, Needs: []string{"fetch"}},
		{ID: "stats", Work: 20 * time.Minute, Needs: []string{"fetch"}},
		{ID: "report", Work: 10 * time.Minute, Needs: []string{"train", "stats"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	return g
}

func Example() {
	g := pipeline()
	platform := workflow.Platform{Processors: []workflow.Processor{{Name: "slow", Speed: 1}, {Name: "fast", Speed: 2}}}
	schedule, err := workflow.Refined{}.Schedule(context.Background(), g, platform, nil)
	if err != nil {
		log.Fatal(err)
	}
	for _, slot := range schedule.Slots {
		fmt.Println(g.Task(slot.Task).ID, platform.Processors[slot.Processor].Name, slot.Start, slot.End)
	}
	// Output:
	// fetch fast 0s 5m0s
	// stats slow 5m0s 25m0s
	// train fast 5m0s 1h5m0s
	// report fast 1h5m0s 1h10m0s
}

func ExampleSimulation_ProposeDeadline() {
	platform := workflow.Platform{Processors: make([]workflow.Processor, 4)}
	for _, policy := range []workflow.ReplicationPolicy{workflow.ResubmitOnly{}, workflow.ResubmissionImpact{}} {
		simulation, err := workflow.Simulate(context.Background(), pipeline(), platform,
			workflow.Failures{PerRun: 0.2}, workflow.SimulateOptions{Policy: policy, Seed: 1})
		if err != nil {
			log.Fatal(err)
		}
		deadline, err := simulation.ProposeDeadline(0.9)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%T %v\n", policy, deadline.Round(10*time.Minute))
	}
	// Output:
	// workflow.ResubmitOnly 3h30m0s
	// workflow.ResubmissionImpact 2h20m0s
}
