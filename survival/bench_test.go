//go:build unix

package survival_test

import (
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/survival"
)

// lifelinesPeer prints the processor time of its second fit, when memory is as warm as it is for Go's loop.
const lifelinesPeer = `
import sys, time, warnings, numpy as np, lifelines
warnings.simplefilter("ignore")
rng, n = np.random.default_rng(1), 10_000_000
d = rng.random(n) * 1e5
if sys.argv[1] == "whole": d = np.floor(d)
e, w = rng.random(n) > 0.3, rng.random(n)
for _ in range(2):
    start = time.process_time()
    lifelines.KaplanMeierFitter().fit(d, e, weights=w)
print(time.process_time() - start)`

func cpuSeconds(b *testing.B) float64 {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// BenchmarkKaplanMeier fits 10 million weighted rows and computes every bound.
// With TENURE_LIFELINES_PYTHON set, it also times lifelines on data of the same distribution.
func BenchmarkKaplanMeier(b *testing.B) {
	rng := rand.New(rand.NewPCG(1, 1))
	for name, duration := range map[string]func() float64{
		"whole":     func() float64 { return float64(rng.IntN(1e5)) },
		"arbitrary": func() float64 { return rng.Float64() * 1e5 },
	} {
		b.Run(name, func(b *testing.B) {
			s := randomSample(rng, 1e7, duration)
			var width float64
			start := cpuSeconds(b)
			for b.Loop() {
				curve, err := survival.KaplanMeier(s)
				require.NoError(b, err)
				for step := range curve.Steps() {
					lower, upper := step.Bounds(0.95)
					width += upper - lower
				}
			}
			ours := (cpuSeconds(b) - start) / float64(b.N)
			b.ReportMetric(ours, "cpu-s")
			if python := os.Getenv("TENURE_LIFELINES_PYTHON"); python != "" {
				out, err := exec.Command(python, "-c", lifelinesPeer, name).Output()
				require.NoError(b, err)
				theirs, err := strconv.ParseFloat(strings.TrimSpace(string(out)), 64)
				require.NoError(b, err)
				b.ReportMetric(theirs, "lifelines-cpu-s")
				b.ReportMetric(theirs/ours, "times-faster")
			}
		})
	}
}
