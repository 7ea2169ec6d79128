package workflow

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The benchmarks in this file give the figures of docs/workflows.md.

func realWorkflows(tb testing.TB) []reference {
	return slices.DeleteFunc(slices.Clone(references(tb)), reference.combined)
}

func named(tb testing.TB, name string) *Graph {
	return references(tb)[slices.IndexFunc(references(tb), func(r reference) bool { return r.name == name })].graph
}

func BenchmarkHEFT5172(b *testing.B) {
	all := references(b)
	g, p := all[slices.IndexFunc(all, reference.combined)].graph, platformOf(16)
	for b.Loop() {
		_, err := HEFT{}.Schedule(b.Context(), g, p, nil)
		require.NoError(b, err)
	}
}

// layered has up to three parents for each task in the layer before it.
func layered(n, width int) []Task {
	rng := rand.New(rand.NewPCG(1, 1))
	tasks := make([]Task, n)
	for i := range tasks {
		tasks[i] = Task{ID: strconv.Itoa(i), Work: time.Duration(rng.ExpFloat64() * 100e9), Inputs: map[string]int64{}}
		for range min(i/width, 1) * 3 {
			parent := strconv.Itoa((i/width-1)*width + rng.IntN(width))
			tasks[i].Needs, tasks[i].Inputs[parent] = append(tasks[i].Needs, parent), rng.Int64N(1e9)
		}
	}
	return tasks
}

func Benchmark100000(b *testing.B) {
	for _, width := range []int{50, 1000, 100_000} {
		for _, scheduler := range []Scheduler{HEFT{}, Refined{}} {
			b.Run(fmt.Sprintf("width=%d/%T", width, scheduler), func(b *testing.B) {
				g := mustGraph(b, layered(100_000, width)...)
				for b.Loop() {
					_, err := scheduler.Schedule(b.Context(), g, platformOf(64), nil)
					require.NoError(b, err)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.Sys>>20), "process-MiB")
			})
		}
	}
}

func BenchmarkLowerBound(b *testing.B) {
	for _, width := range []int{50, 1000, 100_000} {
		b.Run(fmt.Sprintf("width=%d", width), func(b *testing.B) {
			g := mustGraph(b, layered(100_000, width)...)
			for b.Loop() {
				_, err := LowerBound(g, platformOf(64))
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkImpact1000(b *testing.B) {
	for _, name := range []string{"dax/Montage_1000.xml.gz", "dax/Epigenomics_997.xml.gz", "wfformat/seismology-chameleon-1000p-001.json.gz"} {
		g, p := named(b, name), platformOf(16)
		b.Run(name+"/n+1-HEFT", func(b *testing.B) {
			for b.Loop() {
				_, err := ResubmissionImpact{Exact: true}.Impacts(b.Context(), g, p)
				require.NoError(b, err)
			}
		})
		b.Run(name+"/replicas", func(b *testing.B) {
			for b.Loop() {
				_, err := ResubmissionImpact{}.Replicas(b.Context(), g, p)
				require.NoError(b, err)
			}
		})
	}
}

func BenchmarkResultsImpactAgreement(b *testing.B) {
	var tasks, sameCount, sameRounded, distance, replicated, both float64
	for _, r := range realWorkflows(b) {
		var impacts [2][]float64
		var replicas [2][]int
		for i, policy := range []ResubmissionImpact{{}, {Exact: true}} {
			var err error
			impacts[i], err = policy.Impacts(b.Context(), r.graph, platformOf(16))
			require.NoError(b, err)
			replicas[i], err = policy.Replicas(b.Context(), r.graph, platformOf(16))
			require.NoError(b, err)
		}
		for task := range r.graph.Len() {
			tasks++
			sameCount += count(replicas[0][task] == replicas[1][task])
			sameRounded += count(math.Round(2*impacts[0][task]) == math.Round(2*impacts[1][task]))
			distance += math.Abs(impacts[0][task] - impacts[1][task])
			replicated += count(replicas[1][task] > 1)
			both += count(replicas[0][task] > 1 && replicas[1][task] > 1)
		}
	}
	b.ReportMetric(distance/tasks, "mean-abs-error")
	b.ReportMetric(100*sameRounded/tasks, "%same-to-nearest-half")
	b.ReportMetric(100*sameCount/tasks, "%same-count")
	b.ReportMetric(100*both/replicated, "%of-exact's-replicated")
}

func count(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// heldOut marks the workflows that were not looked at while the bound and the search were designed.
func (r reference) heldOut() bool {
	return strings.HasPrefix(r.name, "wfformat/") && !strings.Contains(r.name, "srasearch")
}

func BenchmarkResultsGap(b *testing.B) {
	for _, heldOut := range []bool{false, true} {
		b.Run(fmt.Sprint("held-out=", heldOut), func(b *testing.B) {
			var all, open, closed, closedOfSimple, heftGap, simpleGap, refinedGap float64
			for _, r := range realWorkflows(b) {
				if r.heldOut() != heldOut {
					continue
				}
				plain, err := HEFT{}.Schedule(b.Context(), r.graph, platformOf(16), nil)
				require.NoError(b, err)
				best, err := Refined{}.Schedule(b.Context(), r.graph, platformOf(16), nil)
				require.NoError(b, err)
				lower, err := LowerBound(r.graph, platformOf(16))
				require.NoError(b, err)
				heft, refined, bound, simple := plain.Makespan.Seconds(), best.Makespan.Seconds(), lower.Seconds(), r.figures["lower_bound_s"]
				b.Logf("%s: HEFT %.3f, refined %.3f, bound %.3f", r.name, heft, refined, bound)
				all, heftGap, refinedGap, simpleGap = all+1, heftGap+heft/bound-1, refinedGap+refined/bound-1, simpleGap+heft/simple-1
				if heft > bound*1.0001 {
					open++
					closed += (heft - refined) / (heft - bound)
					closedOfSimple += (heft - refined) / (heft - simple)
				}
			}
			b.Logf("HEFT is %.1f%% above the bound (%.1f%% above path and work alone), refined %.1f%%", 100*heftGap/all, 100*simpleGap/all, 100*refinedGap/all)
			b.Logf("%v of %v have a gap, of which refined closes %.0f%% (%.0f%% of that to path and work alone)", open, all, 100*closed/open, 100*closedOfSimple/open)
		})
	}
}

// proportional is Resubmission Impact without our checks: counts follow the impact alone, and never grow.
type proportional struct{ ReplicateAll }

func (proportional) Replicas(ctx context.Context, g *Graph, p Platform) ([]int, error) {
	impacts, err := ResubmissionImpact{}.Impacts(ctx, g, p)
	replicas := make([]int, len(impacts))
	for task, impact := range impacts {
		replicas[task] = 1 + int(math.Round(2*impact))
	}
	return replicas, err
}

func BenchmarkResultsReplication(b *testing.B) {
	for _, scheduler := range []Scheduler{HEFT{}, Refined{}} {
		policies := []ReplicationPolicy{ResubmitOnly{}, ReplicateAll{}, ReplicateLast{}, ResubmissionImpact{Scheduler: scheduler}, proportional{}}
		for _, rate := range []float64{0.02, 0.1, 0.25} {
			b.Run(fmt.Sprintf("%T/%v", scheduler, rate), func(b *testing.B) {
				sims := make([][]Simulation, len(policies))
				for i, policy := range policies {
					for _, r := range realWorkflows(b) {
						opts := SimulateOptions{Policy: policy, Scheduler: scheduler, Runs: max(200, 100_000/r.graph.Len()), Seed: 1}
						s, err := Simulate(b.Context(), r.graph, platformOf(16), Failures{PerRun: rate}, opts)
						require.NoError(b, err)
						sims[i] = append(sims[i], s)
					}
				}
				for i, policy := range policies {
					b.Logf("%-28T %s", policy, compareWith(sims[i], sims[0], sims[1]))
				}
			})
		}
	}
}

// compareWith averages over workflows. Times are compared on the runs in which both policies succeeded, which met the same failures.
func compareWith(sims, resubmitOnly, replicateAll []Simulation) string {
	var success, waste, makespan, sooner float64
	var ratios []float64
	lowest := 1.0
	for i, s := range sims {
		success, lowest = success+s.SuccessRate(), min(lowest, s.SuccessRate())
		waste += float64(s.MeanWaste()) / float64(replicateAll[i].MeanWaste())
		var own, other float64
		for n, run := range s.Runs {
			if base := resubmitOnly[i].Runs[n]; run.Succeeded && base.Succeeded {
				own, other = own+run.Elapsed.Seconds(), other+base.Elapsed.Seconds()
			}
		}
		if other > 0 {
			makespan, sooner, ratios = makespan+own/other, sooner+count(own < other), append(ratios, 100*own/other)
		}
	}
	n := float64(len(sims))
	return fmt.Sprintf("success %.1f%% (lowest %.1f%%), waste %.0f%% of replicate-all, time %.1f%% of resubmit-only (%.1f to %.1f, sooner on %v of %d)",
		100*success/n, 100*lowest, 100*waste/n, 100*makespan/float64(len(ratios)), slices.Min(ratios), slices.Max(ratios), sooner, len(ratios))
}

func BenchmarkResultsDeadline(b *testing.B) {
	for _, rate := range []float64{0.02, 0.1, 0.25} {
		b.Run(fmt.Sprint(rate), func(b *testing.B) {
			var plain, monitored []float64
			for _, r := range realWorkflows(b) {
				simulate := func(opts SimulateOptions) Simulation {
					opts.Policy = ResubmissionImpact{Scheduler: Refined{}}
					s, err := Simulate(b.Context(), r.graph, platformOf(16), Failures{PerRun: rate}, opts)
					require.NoError(b, err)
					return s
				}
				deadline, err := simulate(SimulateOptions{Seed: 1}).ProposeDeadline(0.9)
				require.NoError(b, err)
				plain = append(plain, simulate(SimulateOptions{Seed: 2}).ShareWithin(deadline))
				monitored = append(monitored, simulate(SimulateOptions{Seed: 2, Runs: 100, Deadline: deadline}).ShareWithin(deadline))
			}
			b.Log("met:", describeShares(plain))
			b.Log("met with rescheduling:", describeShares(monitored))
		})
	}
}

func describeShares(shares []float64) string {
	var sum, inside float64
	for _, share := range shares {
		sum, inside = sum+share, inside+count(share >= 0.87 && share <= 0.95)
	}
	return fmt.Sprintf("mean %.1f%%, from %.1f%% to %.1f%%, within 87-95%% on %v of %d",
		100*sum/float64(len(shares)), 100*slices.Min(shares), 100*slices.Max(shares), inside, len(shares))
}
