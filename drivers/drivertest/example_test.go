package drivertest_test

import (
	"context"
	"testing"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/drivertest"
)

// Run needs a *testing.T, so this example is compiled but not run; examples/customdriver runs the same call.
func ExampleRun() {
	_ = func(t *testing.T) { // func TestContract
		open := func() (drivers.Provider, error) {
			return drivers.Open(context.Background(), "mycloud://test-region", drivers.OpenOptions{})
		}
		drivertest.Run(t, open, drivertest.Options{Need: drivers.Resources{CPUs: 1}, Timeout: 5 * time.Minute})
	}
}
