package checkpoint_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"

	"gocloud.dev/blob/memblob"

	"github.com/tenure/tenure/spot/checkpoint"
)

// A program in checkpoint mode "request". It also runs outside Tenure.
func ExampleTask() {
	task := checkpoint.CurrentTask()
	var state struct{ Next, Sum int }
	if _, err := task.Load(&state); err != nil {
		log.Fatal(err)
	}
	for state.Next <= 1000 {
		state.Sum += state.Next
		state.Next++
		if err := task.SaveIfRequested(state); err != nil {
			log.Fatal(err)
		}
	}
	fmt.Println(state.Sum)
	// Output: 500500
}

func ExampleStore() {
	ctx := context.Background()
	bucket := memblob.OpenBucket(nil)
	defer bucket.Close()
	store := checkpoint.NewStore(bucket)

	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	if err := os.WriteFile(filepath.Join(dir, "state"), []byte("step 41"), 0o600); err != nil {
		log.Fatal(err)
	}
	saved, err := store.Save(ctx, checkpoint.Dirs{Checkpoint: dir}, checkpoint.SaveOptions{Prefix: "task/", Sequence: 1, Work: time.Hour})
	if err != nil {
		log.Fatal(err)
	}
	restored, err := store.Restore(ctx, saved.Key, checkpoint.Dirs{Checkpoint: filepath.Join(dir, "again")})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(restored.Key, restored.Work, restored.Size)
	// Output: task/manifests/000000001.json 1h0m0s 7
}
