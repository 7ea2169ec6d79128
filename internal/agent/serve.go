package agent

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"gocloud.dev/blob"
)

// Serve is Run for a process that is nothing but an agent: it opens the
// bucket, and shuts down on SIGTERM or an interrupt.
func Serve(ctx context.Context, bucketURL string, opts Options) error {
	shutdown, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	opts.Shutdown = shutdown.Done()
	bucket, err := blob.OpenBucket(ctx, bucketURL)
	if err != nil {
		return fmt.Errorf("opening the bucket: %w", err)
	}
	defer bucket.Close()
	return Run(ctx, bucket, opts)
}
