//go:build unix

package app_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
)

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "state")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	manager, err := app.New(dir, app.Options{})
	if err != nil {
		log.Fatal(err)
	}

	// FromCompose and FromTOSCA make an Application from a file.
	idle := heal.Program{Command: []string{"sleep", "600"}}
	deployment, err := manager.Open(ctx, app.Application{Name: "shop", Components: []app.Component{
		{Name: "db", Program: idle},
		{Name: "web", Program: idle, Needs: []app.Dependency{{Name: "db"}}},
	}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("start:", deployment.Start(ctx)) // Up would go on repairing
	deployment.Close()

	status, _ := manager.Status(ctx, "shop")
	fmt.Println("converged:", status.Converged)
	fmt.Println("down:", manager.Down(ctx, "shop"))
	// Output:
	// start: <nil>
	// converged: true
	// down: <nil>
}
