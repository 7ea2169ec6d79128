//go:build linux

package cloudtest

import (
	"context"
	"os"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/internal/simagent"
	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/runner"
)

const (
	scaleTasks     = 10_000
	scaleInstances = 1_000
	// scaleWork leaves tasks for the last instance, which EC2's launch rate delays by nine minutes.
	scaleWork = 45 * time.Second
)

var prefixArgument = regexp.MustCompile(`--prefix '([^']*)'`)

// Scale runs 10,000 tasks on 1,000 VMs in real time, at the cloud's own rate
// limits, and revokes a tenth of the VMs at once when all are up. Memory and CPU
// are the whole process's, and so include the fake and the simulated agents.
func (d Driver) Scale(b *testing.B) {
	for b.Loop() {
		rig, report := d.runAtScale(b)
		assert.Equal(b, scaleTasks, report.Succeeded)
		assert.Empty(b, rig.Billed())
		served, throttled := rig.Cloud.Requests()
		b.Logf("requests: %v", served)
		total := 0
		for _, count := range served {
			total += count
		}
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		b.ReportMetric(float64(usage.Maxrss)/1024, "peak-MiB")
		b.ReportMetric(time.Duration(usage.Utime.Nano()+usage.Stime.Nano()).Seconds(), "cpu-s")
		b.ReportMetric(float64(len(rig.Cloud.VMs())), "VMs")
		b.ReportMetric(float64(report.Revocations), "revocations")
		b.ReportMetric(float64(total), "requests")
		b.ReportMetric(float64(throttled), "throttled")
	}
}

func (d Driver) runAtScale(b *testing.B) (Rig, runner.Report) {
	url, err := link.BucketURL(b.TempDir())
	require.NoError(b, err)
	bucket, err := blob.OpenBucket(b.Context(), url)
	require.NoError(b, err)
	b.Cleanup(func() { bucket.Close() })
	rig := d.startForRunner(b, fakecloud.Options{RateLimits: true, Lag: 1, Boot: func(ctx context.Context, _ *fakecloud.Cloud, vm fakecloud.VM) {
		simagent.Run(ctx, bucket, prefixArgument.FindStringSubmatch(vm.UserData)[1], simagent.Options{Work: func(wire.Attempt) time.Duration { return scaleWork }})
	}}, 1)
	anyExecutable, err := os.Executable()
	require.NoError(b, err)

	launched := 0
	r, err := runner.New(b.Context(), b.TempDir(), runner.Options{
		Providers: []drivers.Provider{rig.Provider}, Bucket: url, Agents: []string{anyExecutable},
		OnEvent: func(e runner.Event) {
			if e.Kind != runner.EventLaunched {
				return
			}
			launched++
			if launched == scaleInstances {
				assert.Len(b, rig.Billed(), scaleInstances)
				for i, vm := range rig.Cloud.VMs() {
					if i%10 == 0 {
						rig.Cloud.End(vm.ID, fakecloud.Preempted)
					}
				}
			}
		},
	})
	require.NoError(b, err)
	defer r.Close()
	report, err := r.Run(b.Context(), runner.Job{
		Name: "scale", Command: []string{"simulated"}, Tasks: scaleTasks, Work: scaleWork, Limits: runner.Limits{Parallel: scaleInstances},
	})
	require.NoError(b, err)
	require.GreaterOrEqual(b, launched, scaleInstances)
	return rig, report
}
