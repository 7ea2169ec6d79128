package planner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tenure/tenure/planner"
	"github.com/tenure/tenure/protocol"
)

func Example() {
	var b protocol.Builder
	b.Node("web").DependsOn("api")
	b.Node("api").DependsOn("db", "cache")
	b.Node("db")
	b.Node("cache")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}

	current := protocol.Configuration{protocol.All: protocol.Started, "db": protocol.Failed, "cache": protocol.Stopped}
	target := protocol.Configuration{protocol.All: protocol.Started}
	plan, err := planner.New(planner.Options{}).Plan(context.Background(), topology, current, target)
	if err != nil {
		log.Fatal(err)
	}
	for _, step := range plan.Steps() {
		fmt.Println(step)
	}
	fmt.Println("cost:", plan.Cost, "optimal:", plan.Optimal)
	// Output:
	// [stop web]
	// [stop api]
	// [release db restart cache]
	// [start db]
	// [restart api]
	// [restart web]
	// cost: 7 optimal: true
}

// A planner of your own needs only to find a sequence.
func ExampleOrder() {
	var b protocol.Builder
	b.Node("web").DependsOn("db", "cache")
	b.Node("db")
	b.Node("cache")
	topology, err := b.Build()
	if err != nil {
		log.Fatal(err)
	}
	plan, err := planner.Order(topology, nil, []protocol.Action{
		{Node: "db", Operation: protocol.Start},
		{Node: "cache", Operation: protocol.Start},
		{Node: "web", Operation: protocol.Start},
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(plan)
	// Output: start db, start cache; start web
}
