package main

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/drivertest"
)

func TestContract(t *testing.T) {
	pool := Pool{File: filepath.Join(t.TempDir(), "loans.json"), Hosts: []string{"ws1", "ws2", "ws3", "ws4"}, Size: drivers.Resources{CPUs: 8}}
	drivertest.Run(t, func() (drivers.Provider, error) { return pool, nil }, drivertest.Options{Revoke: pool.Reclaim, Timeout: time.Minute})
}

func Example() {
	main()
	// Output:
	// first has ws1
	// first has ws1
	// second has ws2
	// third must wait: no capacity
}
