package simulation

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	replay    = flag.Uint64("seed", 0, "replay this one run, and show its trace")
	firstSeed = flag.Uint64("first-seed", 1, "the seed of the first run")
	until     = flag.String("until", "", "stop at the first failure that has this text")
	events    = flag.Int("events", 100_000, "go on to further seeds until controllers have taken in this many inputs")
)

// simulate turns a panic into an error too, so that it comes with its seed.
func simulate(w *world) (err error) {
	if w.log == nil {
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("panic: %v", cause)
			}
		}()
	}
	return w.run()
}

func TestInvariants(t *testing.T) {
	if *replay > 0 {
		w := newWorld(*replay)
		w.log = func(format string, args ...any) { fmt.Printf(format+"\n", args...) }
		require.NoError(t, simulate(w))
		return
	}
	seed, total, reached := *firstSeed, 0, map[string]int{}
	for ; total < *events; seed++ {
		w := newWorld(seed)
		if err := simulate(w); err != nil {
			t.Errorf("%v\nreplay it with -seed %d", err, seed)
			if *until != "" && strings.Contains(err.Error(), *until) {
				return
			}
		}
		total += w.events
		for situation, n := range w.reached {
			reached[situation] += n
		}
	}
	t.Logf("%d events in %d runs", total, seed-*firstSeed)
	for _, situation := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%8d %s", reached[situation], situation)
	}
	// A simulation that stopped reaching these would pass, and prove nothing.
	for _, situation := range []string{
		"job succeeded", "job cancelled", "job stopped", "takeover", "crash between commit and effect",
		"launch reply lost", "bucket outage", "object lost", "withdrawn", "revoked", "task fails", "edit", "node starts", "node misses another",
	} {
		require.Positive(t, reached[situation], situation)
	}
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(3) {
		first, second := newWorld(seed), newWorld(seed)
		require.Equal(t, simulate(first), simulate(second))
		require.Equal(t, first.trace.Sum64(), second.trace.Sum64())
		require.Equal(t, first.events, second.events)
	}
}
