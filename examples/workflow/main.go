// Workflow runs a diamond of shell tasks on revocable local instances. Outputs
// flow along the edges, and the task that would hurt most to repeat runs as
// several copies, of which the first to finish wins.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/tenure/tenure/spot/runner"
)

// step is a task that takes a second for each hour of the market's, and whose output is the file "out".
func step(name string, work time.Duration, script string, needs ...string) runner.Task {
	script = fmt.Sprintf(`sleep %g; { %s; } > "$TENURE_OUTPUT_DIR/out"`, work.Hours(), script)
	return runner.Task{Name: name, Work: work, Needs: needs, Command: []string{"sh", "-c", script}}
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "tenure-workflow-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	r, err := runner.New(ctx, filepath.Join(dir, "state"), runner.Options{
		ProviderURLs: []string{"local://?mtbf=3h&seed=1&speed=3600"},
		Output:       dir,
		OnEvent: func(e runner.Event) {
			if e.Task != "" || e.Kind == runner.EventRevoked {
				fmt.Println(e)
			}
		},
	})
	if err != nil {
		return err
	}
	defer r.Close()
	report, err := r.Run(ctx, runner.Job{
		Name: "diamond",
		Graph: []runner.Task{
			step("numbers", 15*time.Minute, "seq 1000"),
			step("sum", 2*time.Hour, "awk '{s += $1} END {print s}' inputs/numbers/out", "numbers"),
			step("count", 30*time.Minute, "wc -l < inputs/numbers/out", "numbers"),
			step("mean", 15*time.Minute, "cat inputs/sum/out inputs/count/out | xargs | awk '{print $1 / $2}'", "sum", "count"),
		},
		Replication: runner.Replication{Policy: "impact"},
	})
	if err != nil {
		return err
	}
	mean, err := os.ReadFile(filepath.Join(dir, "mean", "out"))
	if err != nil {
		return err
	}
	fmt.Printf("\nthe mean of 1 to 1000 is %s%d revocations, cost $%.2f\n", mean, report.Revocations, report.Cost)
	return nil
}
