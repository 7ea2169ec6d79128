package bmc_test

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/health"
	"github.com/tenure/tenure/sched/health/bmc"
)

const simulatorConfig = `name "test"
set_working_mc 0x20
startlan 1
  addr 127.0.0.1 %d
  priv_limit admin
  allowed_auths_user md5
  allowed_auths_admin md5
  guid 0123456789abcdef0123456789abcdef
endlan
user 2 true "monitor" "hunter2" user 10 md5
`

// One temperature sensor, at 91 with upper thresholds of 80, 90 and 100, and one memory error in the log.
const simulatedMachine = `mc_setbmc 0x20
mc_add 0x20 0 no-device-sdrs 0x23 9 8 0x9f 0x1291 0xf02
sel_enable 0x20 100 0x0a
sensor_add 0x20 0 1 0x01 0x01
main_sdr_add 0x20 0 0 0x51 1 46 0x20 0 1 3 1 0x7f 0x48 1 1 0 0 0 0x70 0x38 0x38 0 1 0 0 1 0 0 0 0 0 0 0 0 0 255 0 100 90 80 0 0 0 0 0 0 0 0 0xc3 67 80 85
sensor_set_threshold 0x20 0 1 settable 111000 100 90 80 0 0 0
sensor_set_event_support 0x20 0 1 enable scanning per-state 000000000000000 000000000000000 000000000000000 000000000000000
sensor_set_value 0x20 0 1 91 0
mc_enable 0x20
sel_add 0x20 0x02 0 0 0 0 0x20 0 4 0x0c 2 0x6f 1 0xff 0xff
`

// startSimulator runs OpenIPMI's controller simulator on a free loopback port.
func startSimulator(t *testing.T) (port int) {
	for _, program := range []string{"ipmitool", "ipmi_sim"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("needs %s (Debian packages ipmitool and openipmi)", program)
		}
	}
	free, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	require.NoError(t, err)
	port = free.LocalAddr().(*net.UDPAddr).Port
	require.NoError(t, free.Close())

	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "lan.conf"), fmt.Appendf(nil, simulatorConfig, port), 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "machine.emu"), []byte(simulatedMachine), 0o600))
	simulator := exec.CommandContext(t.Context(), "ipmi_sim", "-n", "-c", "lan.conf", "-f", "machine.emu", "-s", dir)
	simulator.Dir = dir
	require.NoError(t, simulator.Start())
	t.Cleanup(func() { _ = simulator.Wait() })
	return port
}

func TestIPMIAgainstASimulatedController(t *testing.T) {
	// Naming the cipher suite saves ipmitool ten seconds of asking for a list that the simulator lacks.
	poller := bmc.IPMI{Host: "127.0.0.1", Port: startSimulator(t), User: "monitor", Password: "hunter2", Command: strings.Fields("ipmitool -C 3")}
	var snapshot health.Snapshot
	var err error
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(50 * time.Millisecond) {
		if snapshot, err = poller.Poll(t.Context()); err == nil || time.Now().After(deadline) {
			break
		}
	}
	require.NoError(t, err)
	require.Equal(t, []health.Sensor{{Name: "CPU", Value: new(91.0), Unit: "degrees C", Level: health.Critical,
		Upper: health.Thresholds{Warning: new(80.0), Critical: new(90.0)}}}, snapshot.Sensors)
	require.Len(t, snapshot.Events, 1)
	require.Equal(t, "Uncorrectable ECC", snapshot.Events[0].Message)

	poller.Password = "hunter3"
	_, err = poller.Poll(t.Context())
	require.ErrorContains(t, err, "ipmitool sensor")
	require.NotContains(t, err.Error(), "hunter3")
}

func TestIPMIWithoutTheProgram(t *testing.T) {
	_, err := bmc.IPMI{Command: []string{filepath.Join(t.TempDir(), "absent")}}.Poll(t.Context())
	require.ErrorContains(t, err, "absent")
}

func TestAFloodOfEventsHidesNoFault(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("needs sh")
	}
	const ipmitool = `[ $1 = sel ] || exit 0
now=$(date -u '+%m/%d/%Y | %H:%M:%S')
[ -n "$3" ] || echo "1 | $now | Memory | Uncorrectable ECC | Asserted"
yes "2 | $now | Button | Power Button pressed | Asserted" | head -n 200`
	risk, err := bmc.NewMonitor(bmc.IPMI{Command: []string{"sh", "-c", ipmitool, "ipmitool"}}, bmc.Options{}).Check(t.Context())
	require.NoError(t, err)
	require.Equal(t, health.Critical, risk.Level)
}
