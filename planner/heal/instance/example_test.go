//go:build unix

package instance_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/instance"
)

// A heal.Supervisor usually makes these calls.
func Example() {
	ctx := context.Background()
	provider, err := local.New(local.Options{})
	if err != nil {
		log.Fatal(err)
	}
	defer provider.Close()
	dir, err := os.MkdirTemp("", "bucket")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	site := instance.Site{App: "shop", Provider: provider, BucketURL: "file://" + dir + "?no_tmp_dir=true&metadata=skip"}
	if site.Bucket, err = blob.OpenBucket(ctx, site.BucketURL); err != nil {
		log.Fatal(err)
	}
	defer site.Bucket.Close()

	worker, err := instance.New("worker", heal.Program{Command: []string{"sleep", "600"}}, site, instance.Options{})
	if err != nil {
		log.Fatal(err)
	}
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
