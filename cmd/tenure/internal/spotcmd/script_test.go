package spotcmd_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/spotcmd"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(cli.Main(spotcmd.Commands()...)) }})
}

// In prices.csv, zone east spikes every 7 hours and zone west, which is dearer, every 31.
func TestScripts(t *testing.T) {
	prices := []byte("Timestamp,AvailabilityZone,InstanceType,SpotPrice\n")
	for hour := range 8 * 24 {
		at := time.Date(2024, 1, 1, hour, 0, 0, 0, time.UTC).Format(time.RFC3339)
		east, west := 0.10, 0.11
		if hour%7 == 6 {
			east = 0.5
		}
		if hour%31 == 30 {
			west = 0.5
		}
		prices = fmt.Appendf(prices, "%s,east,m5.large,%v\n%s,west,m5.large,%v\n", at, east, at, west)
	}
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		return os.WriteFile(filepath.Join(env.WorkDir, "prices.csv"), prices, 0o600)
	}})
}
