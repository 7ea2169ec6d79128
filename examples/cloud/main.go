// Cloud runs one job on whichever provider it is given. It shows the plan and
// its expected cost first, and rents nothing without -run.
//
//	go run ./examples/cloud -run
//	go run ./examples/cloud -provider aws://us-east-1 -bucket 's3://my-bucket?region=us-east-1'
//	go run ./examples/cloud -provider gcp://my-project/us-central1 -bucket gs://my-bucket
//	go run ./examples/cloud -provider azure://SUBSCRIPTION/tenure/eastus -bucket 'azblob://jobs?storage_account=mystore'
//
// The docs/provider-*.md pages have each cloud's set-up.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	// A program links only the clouds and buckets that it imports.
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/aws"
	_ "github.com/tenure/tenure/drivers/azure"
	_ "github.com/tenure/tenure/drivers/gcp"
	"github.com/tenure/tenure/spot/runner"
)

// chain hashes a value again and again. Its state is one file, replaced
// atomically, so a snapshot at any moment is a valid checkpoint.
const chain = `
state=$TENURE_CHECKPOINT_DIR/state
step=0 value=$TENURE_TASK_INDEX
[ ! -e "$state" ] || read -r step value <"$state"
while [ "$step" -lt 10 ]; do
	sleep 1
	step=$((step + 1)) value=$(echo "$value" | cksum | cut -d ' ' -f 1)
	echo "$step $value" >"$state.new" && mv "$state.new" "$state"
done
echo "$value" >"$TENURE_OUTPUT_DIR/value"`

var job = runner.Job{
	Name:       "chain",
	Command:    []string{"sh", "-c", chain},
	Tasks:      2,
	Work:       10 * time.Second,
	Resources:  drivers.Resources{CPUs: 1},
	Checkpoint: runner.Checkpoint{Mode: runner.ModeSnapshot},
	// Instances keep to these limits even if this program dies.
	Limits: runner.Limits{Time: 30 * time.Minute, Spend: 1},
}

func main() {
	provider := flag.String("provider", "local://", "the provider's URL")
	bucket := flag.String("bucket", "", "a bucket that the provider's instances can reach")
	state := flag.String("state", ".tenure", "the folder from which a repeated run resumes")
	output := flag.String("output", "results", "the folder for the results")
	rent := flag.Bool("run", false, "rent instances and run the job")
	flag.Parse()
	opts := runner.Options{ProviderURLs: []string{*provider}, Bucket: *bucket, Output: *output, OnEvent: func(e runner.Event) {
		if e.Kind != runner.EventProgress {
			fmt.Println(e)
		}
	}}
	if err := run(*state, opts, *rent); err != nil {
		log.Fatal(err)
	}
}

func run(state string, opts runner.Options, rent bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	r, err := runner.New(ctx, state, opts)
	if err != nil {
		return err
	}
	defer r.Close()

	plan, err := r.Plan(ctx, job)
	if err != nil {
		return err
	}
	for _, pool := range plan.Pools[:min(3, len(plan.Pools))] {
		fmt.Printf("%v at $%.4f an hour\n", pool.Market, pool.Price)
	}
	fmt.Printf("%d tasks to do, expected to cost $%.4f\n", plan.Tasks, plan.ExpectedCost)
	if !rent {
		return nil
	}
	report, err := r.Run(ctx, job)
	fmt.Printf("%d of %d tasks done for $%.4f; results are in %s\n", report.Succeeded, report.Tasks, report.Cost, opts.Output)
	return err
}
