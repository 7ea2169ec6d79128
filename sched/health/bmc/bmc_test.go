package bmc_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/health"
	"github.com/tenure/tenure/sched/health/bmc"
)

// warming gains a degree at each poll, and stops answering at 80.
type warming struct{ celsius float64 }

func (w *warming) Poll(context.Context) (health.Snapshot, error) {
	if w.celsius++; w.celsius >= 80 {
		return health.Snapshot{}, errors.New("no answer")
	}
	return health.Snapshot{Sensors: []health.Sensor{{
		Name: "CPU", Value: new(w.celsius), Unit: "degrees C", Upper: health.Thresholds{Warning: new(78.0), Critical: new(85.0)},
	}}}, nil
}

func ExampleMonitor() {
	var poller bmc.Poller = &warming{77} // or bmc.IPMI{...}, or bmc.Redfish{...}
	monitor := bmc.NewMonitor(poller, bmc.Options{})
	risk, err := monitor.Check(context.Background())
	if err != nil {
		panic(err)
	}
	fmt.Println(risk.Warning())
	// Output: CPU: 78 degrees C, at or above its warning threshold of 78
}

func TestMonitorSeesATrendAndThenLosesContact(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		monitor := bmc.NewMonitor(&warming{59}, bmc.Options{})
		require.Equal(t, health.Unknown, monitor.Risk().Level)
		go monitor.Run(t.Context())
		time.Sleep(5*time.Minute + time.Second)
		require.Equal(t, health.OK, monitor.Risk().Level)
		time.Sleep(10 * time.Minute)
		require.Equal(t, "CPU: 75 degrees C, and at this rate reaches its critical threshold of 85 in 10 min", monitor.Risk().Warning())
		time.Sleep(6 * time.Minute)
		require.Equal(t, health.Warning, monitor.Risk().Level, "two failed polls leave the verdict")
		time.Sleep(time.Minute)
		require.Equal(t, health.Unknown, monitor.Risk().Level)
	})
}
