//go:build unix

package runner_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/tenure/tenure/spot/runner"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx := context.Background()
	r, err := runner.New(ctx, filepath.Join(dir, "state"), runner.Options{Output: dir})
	if err != nil {
		log.Fatal(err)
	}
	defer r.Close()
	report, err := r.Run(ctx, runner.Job{
		Name:    "squares",
		Tasks:   4,
		Command: []string{"sh", "-c", `echo $((TENURE_TASK_INDEX * TENURE_TASK_INDEX)) > "$TENURE_OUTPUT_DIR/square"`},
	})
	if err != nil {
		log.Fatal(err)
	}
	square, err := os.ReadFile(filepath.Join(dir, "3", "square"))
	fmt.Printf("%d tasks succeeded, %v: %s", report.Succeeded, err, square)
	// Output: 4 tasks succeeded, <nil>: 9
}
