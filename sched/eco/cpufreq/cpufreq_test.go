package cpufreq_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/sched/eco"
	"github.com/tenure/tenure/sched/eco/cpufreq"
)

// writeRoot lays out what sysfs shows for a fast CPU, a slow one and one that is offline.
func writeRoot(root string) error {
	files := fstest.MapFS{"boost": {Data: []byte("1\n")}, "policy2/affected_cpus": {Data: []byte("\n")}}
	for policy, highest := range map[string]string{"policy0": "3000000", "policy1": "2000000"} {
		for name, value := range map[string]string{
			"affected_cpus": "0", "cpuinfo_min_freq": "800000", "cpuinfo_max_freq": highest, "scaling_min_freq": "1000000", "scaling_max_freq": highest,
		} {
			files[policy+"/"+name] = &fstest.MapFile{Data: []byte(value + "\n")}
		}
	}
	return os.CopyFS(root, files)
}

func TestApply(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, writeRoot(root))
	actuator, err := cpufreq.New("me", cpufreq.Options{Root: root})
	require.NoError(t, err)
	limits := func() string {
		var all []byte
		for _, name := range []string{"policy0/scaling_min_freq", "policy0/scaling_max_freq", "policy1/scaling_max_freq"} {
			text, err := os.ReadFile(filepath.Join(root, name))
			require.NoError(t, err)
			all = append(all, text...)
		}
		return strings.Join(strings.Fields(string(all)), " ")
	}
	set := func(mhz int, speed float64) eco.Action {
		return eco.Action{Kind: eco.SetFrequency, Host: "me", MHz: mhz, Speed: speed}
	}
	for _, step := range []struct {
		action eco.Action
		want   string
	}{
		{set(2200, 0.8), "1000000 2200000 2000000"},
		{set(0, 0.5), "1000000 1500000 1000000"},
		{set(2301, 1), "1000000 3000000 2000000"},
		{set(500, 0.2), "800000 800000 800000"},
		{eco.Action{Kind: eco.PowerOn, Host: "me"}, "800000 3000000 2000000"},
	} {
		require.NoError(t, actuator.Apply(t.Context(), step.action))
		require.Equal(t, step.want, limits())
	}

	before := limits()
	require.ErrorIs(t, actuator.Apply(t.Context(), eco.Action{Kind: eco.PowerOff, Host: "me"}), errors.ErrUnsupported)
	require.ErrorIs(t, actuator.Apply(t.Context(), eco.Action{Kind: eco.SetFrequency, Host: "other", MHz: 900}), eco.ErrInvalid)
	require.ErrorIs(t, actuator.Apply(t.Context(), set(0, 0)), eco.ErrInvalid)
	require.Equal(t, before, limits())

	require.NoError(t, os.Remove(filepath.Join(root, "policy0/scaling_max_freq")))
	require.ErrorIs(t, actuator.Apply(t.Context(), set(900, 0.3)), os.ErrNotExist)
}

func TestRootWithoutPolicies(t *testing.T) {
	_, err := cpufreq.New("me", cpufreq.Options{Root: t.TempDir()})
	require.ErrorContains(t, err, "no cpufreq policy")
}

func Example() {
	// On a real host, leave Root empty. This folder stands in for sysfs.
	root, _ := os.MkdirTemp("", "cpufreq")
	defer os.RemoveAll(root)
	if err := writeRoot(root); err != nil {
		log.Fatal(err)
	}
	actuator, err := cpufreq.New("me", cpufreq.Options{Root: root})
	if err != nil {
		log.Fatal(err)
	}

	class, _ := eco.NewClass("rack", eco.Resources{MilliCPU: 8000},
		eco.PState{MHz: 3000, Speed: 1, Watts: []float64{60, 150}},
		eco.PState{MHz: 1500, Speed: 0.5, Watts: []float64{60, 85}})
	pool, _ := eco.NewPool([]eco.Host{{Name: "me", Class: class}}, eco.Options{})
	placed, _ := pool.Place(time.Now(), eco.VM{ID: "small", Needs: eco.Resources{MilliCPU: 2000}})
	for _, action := range placed.Actions {
		if err := actuator.Apply(context.Background(), action); err != nil {
			log.Fatal(err)
		}
	}
	kHz, _ := os.ReadFile(filepath.Join(root, "policy0/scaling_max_freq"))
	fmt.Print(string(kHz))
	// Output: 1500000
}
