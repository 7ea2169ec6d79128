// This program is built as a module of its own. It runs Tenure with its own version of each algorithm.
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/replay"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/runner"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	ctx, now := context.Background(), time.Now()

	machine := must(local.New(local.Options{}))
	defer machine.Close()
	r := must(runner.New(ctx, "library-state", runner.Options{
		Providers: []drivers.Provider{provider{machine}}, Poll: 20 * time.Millisecond,
		Estimator: estimator{}, CheckpointPolicy: halfway{}, ReplicationPolicy: twice{},
	}))
	defer r.Close()
	must(r.Run(ctx, runner.Job{Name: "job", Command: []string{"true"}, Work: time.Hour, Checkpoint: runner.Checkpoint{Mode: runner.ModeSnapshot}}))

	model := must(spot.NewModel(spot.ModelOptions{Similarity: similarity{}}))
	model.Retain(spot.Market{}, spot.Lifetime{Start: now.Add(-2 * time.Hour), Duration: time.Hour, Revoked: true})
	model.Forecast(spot.Query{Now: now})

	var b protocol.Builder
	b.Node("db")
	must(heal.Simulate(ctx, must(b.Build()), heal.MonkeyOptions{Faults: 1, Supervisor: heal.Options{Planner: replanner{}}}))

	size := eco.Resources{MilliCPU: 1000, Memory: eco.GiB}
	hosts := []eco.Host{{Name: "host", Class: must(eco.NewClass("class", size, eco.PState{Speed: 1, Watts: []float64{1, 2}}))}}
	must(replay.Run(ctx, refuser{}, hosts, []replay.Request{{VM: eco.VM{ID: "a", Needs: size}}, {VM: eco.VM{ID: "b", Needs: size}, Arrival: time.Hour}}, replay.Options{}))

	for _, name := range []string{"estimator", "similarity", "checkpoint policy", "replication policy", "provider", "planner", "placer"} {
		if _, ok := used.Load(name); !ok {
			log.Fatalf("the %s was not used", name)
		}
	}
	fmt.Println("every substitute was used")
}
