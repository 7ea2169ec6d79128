package eco_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
)

var start = time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func size(cpus, gib int64) eco.Resources {
	return eco.Resources{MilliCPU: cpus * 1000, Memory: gib * eco.GiB}
}

func line(speed, idle, full float64) eco.PState {
	return eco.PState{MHz: int(speed * 2000), Speed: speed, Watts: []float64{idle, full}}
}

var (
	efficient = must(eco.NewClass("efficient", size(16, 64), line(1, 20, 48)))
	wasteful  = must(eco.NewClass("wasteful", size(16, 64), line(1, 100, 320)))
	scalable  = must(eco.NewClass("scalable", size(16, 64), line(1, 100, 200), line(0.5, 100, 130)))

	gold   = must(eco.NewCustomer("gold", 3))
	silver = must(eco.NewCustomer("silver", 2, eco.UtilityStep{Depreciation: 0.25, Utility: 1}))
	bronze = must(eco.NewCustomer("bronze", 1, eco.UtilityStep{Depreciation: 0.25, Utility: 1}, eco.UtilityStep{Depreciation: 0.5, Utility: 0.8}))
)

// fleet has a host for each class given, named h0, h1 and so on.
func fleet(classes ...*eco.Class) (hosts []eco.Host) {
	for i, class := range classes {
		hosts = append(hosts, eco.Host{Name: "h" + strconv.Itoa(i), Class: class})
	}
	return hosts
}

func pool(opts eco.Options, classes ...*eco.Class) *eco.Pool {
	return must(eco.NewPool(fleet(classes...), opts))
}

func vm(id string, cpus int64) eco.VM { return eco.VM{ID: id, Needs: size(cpus, 1)} }

func paying(customer *eco.Customer, id string, cpus int64) eco.VM {
	return eco.VM{ID: id, Needs: size(cpus, 1), Customer: customer}
}

// brief spells actions as "kind host [vm] [milli-CPU] [MHz]".
func brief(actions []eco.Action) (lines []string) {
	for _, a := range actions {
		text := string(a.Kind) + " " + a.Host
		for _, part := range []string{a.VM, strconv.FormatInt(a.MilliCPU, 10), strconv.Itoa(a.MHz)} {
			if part != "" && part != "0" {
				text += " " + part
			}
		}
		lines = append(lines, text)
	}
	return lines
}

func requireRejected(t *testing.T, p eco.Placer, vm eco.VM, reason eco.Reason) {
	t.Helper()
	_, err := p.Place(start, vm)
	require.Equal(t, &eco.RejectedError{VM: vm.ID, Reason: reason}, err)
}
