package runner_test

import (
	"context"
	"crypto/rand"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/spot/runner"
)

// withDisks charges 5 an hour beside the instance, and keeps the disk of one that has ended by itself until it is terminated.
type withDisks struct {
	*sim
	freed map[string]bool
}

func (w withDisks) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	offers, err := w.sim.Offers(ctx, need)
	for i := range offers {
		offers[i].OtherPrice = 5
	}
	return offers, err
}

func (w withDisks) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	listed, err := w.sim.List(ctx, tags)
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, in := range listed {
		listed[i].Leftover = in.State == drivers.StateEnded && !w.freed[in.ID]
	}
	return listed, err
}

func (w withDisks) Terminate(ctx context.Context, id string) error {
	w.mu.Lock()
	w.freed[id] = true
	w.mu.Unlock()
	return w.sim.Terminate(ctx, id)
}

func TestOtherCostIsReportedAndLimitsNothing(t *testing.T) {
	simulate(t, func(s *sim) {
		s.opts.Providers = []drivers.Provider{withDisks{s, map[string]bool{}}}
		s.outages(50*time.Minute, time.Hour)
		job := s.job(1, 2*time.Hour)
		job.Limits.Spend = 5
		s.abandon(job, 90*time.Minute)
		report := s.run(job)
		require.Len(s, report.Instances, 2)
		var hours float64
		for _, in := range s.instances {
			hours += in.EndedAt.Sub(in.LaunchedAt).Hours()
		}
		require.InDelta(s, hours, report.Cost, 1e-6)
		require.InDelta(s, 5*hours, report.OtherCost, 1e-6)
		require.InDelta(s, report.OtherCost, report.Instances[0].OtherCost+report.Instances[1].OtherCost, 1e-6)
		require.Greater(s, report.OtherCost, job.Limits.Spend)
	})
}

func TestGCFreesWhatAnEndedInstanceHolds(t *testing.T) {
	simulate(t, func(s *sim) {
		provider := withDisks{s, map[string]bool{}}
		s.opts.Providers = []drivers.Provider{provider}
		s.run(s.job(1, time.Minute))
		ours := s.instances[0]
		orphan, err := s.Launch(s.Context(), drivers.LaunchSpec{ID: "orphan", Market: ours.Market, Tags: ours.Tags})
		require.NoError(s, err)
		s.end(orphan.ID, drivers.EndTerminated)
		report, err := s.open().GC(s.Context(), runner.GCOptions{})
		require.NoError(s, err)
		require.Len(s, report.Instances, 1)
		require.True(s, provider.freed[orphan.ID])
	})
}

// faraway charges 1 for each MiB to or from the bucket.
type faraway struct{ *local.Provider }

func (f faraway) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	offers, err := f.Provider.Offers(ctx, need)
	offers = slices.Clone(offers)
	for i := range offers {
		offers[i].TransferPrice = 1024
	}
	return offers, err
}

func TestOtherCostCountsTheBytesThatARealAgentMoves(t *testing.T) {
	t.Parallel()
	input := filepath.Join(t.TempDir(), "input")
	noise := make([]byte, 3<<20)
	_, _ = rand.Read(noise)
	require.NoError(t, os.WriteFile(input, noise, 0o600))
	provider, err := drivers.Open(t.Context(), "local://", drivers.OpenOptions{Dir: t.TempDir()})
	require.NoError(t, err)
	defer provider.(*local.Provider).Close()
	r, err := runner.New(t.Context(), t.TempDir(), runner.Options{Providers: []drivers.Provider{faraway{provider.(*local.Provider)}}})
	require.NoError(t, err)
	defer r.Close()
	report, err := r.Run(t.Context(), runner.Job{
		Name: "copy", Inputs: map[string]string{"noise": input}, Work: time.Second,
		Command: []string{"sh", "-c", `head -c 2097152 inputs/noise >"$TENURE_OUTPUT_DIR/part"`},
	})
	require.NoError(t, err)
	require.InDelta(t, 3+2, report.OtherCost, 0.1)
}
