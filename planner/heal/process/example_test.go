//go:build unix

package process_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/process"
)

// A heal.Supervisor usually makes these calls.
func Example() {
	dir, err := os.MkdirTemp("", "worker")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	worker, err := process.New(heal.Program{Command: []string{"sleep", "600"}}, dir, process.Options{})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	for _, operation := range []string{"start", "stop", "release"} {
		if err := worker.Execute(ctx, operation, nil); err != nil {
			log.Fatal(err)
		}
		seen, _ := worker.Observe(ctx)
		fmt.Println(seen.State)
	}
	// Output:
	// started
	// stopped
	// unavailable
}
