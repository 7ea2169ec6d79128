// Package simulation tests the controller deterministically. From one seed it
// makes up jobs, users, a cloud, a bucket and their faults, drives the real
// core, fleet and market through them on one goroutine, and checks the six
// invariants of docs/architecture.md after every step against books of its own.
//
//	go test ./spot/internal/simulation -seed 17 -v    # replays one run, with its trace
//	go test ./spot/internal/simulation -events 10000000 -timeout 0
//	go test ./spot/internal/simulation -run Faults -faults
package simulation
