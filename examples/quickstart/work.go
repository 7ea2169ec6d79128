package main

import (
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/tenure/tenure/spot/checkpoint"
)

const (
	blocks    = 300
	blockSize = perTask / blocks
)

// work is what runs on an instance. Load and SaveIfRequested are all that it needs to survive a revocation.
func work() error {
	task := checkpoint.CurrentTask()
	var state struct{ Block, Count int }
	if _, err := task.Load(&state); err != nil {
		return err
	}
	// One block a minute of market time, so that a fast machine meets revocations too.
	pace := time.NewTicker(time.Second / 60)
	defer pace.Stop()
	for state.Block < blocks {
		<-pace.C
		state.Count += primesFrom(task.Index*perTask + state.Block*blockSize)
		state.Block++
		if err := task.SaveIfRequested(&state); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(task.Output, "count"), []byte(strconv.Itoa(state.Count)), 0o644)
}

// primesFrom counts the primes in the block that begins at first.
func primesFrom(first int) (count int) {
	var composite [blockSize]bool
	for d := 2; d*d < first+blockSize; d++ {
		for multiple := max(d*d, (first+d-1)/d*d); multiple < first+blockSize; multiple += d {
			composite[multiple-first] = true
		}
	}
	for i, skip := range composite {
		if !skip && first+i >= 2 {
			count++
		}
	}
	return count
}
