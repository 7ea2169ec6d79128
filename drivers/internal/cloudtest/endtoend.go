//go:build linux

package cloudtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/drivers/internal/fakeguest"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/spot/runner"
)

// program finishes only after a restore, and its job is too long for any checkpoint but the notice's.
const program = `
if [ -e "$TENURE_CHECKPOINT_DIR/state" ]; then
	echo "$(cat "$TENURE_CHECKPOINT_DIR/state"), finished by attempt $TENURE_ATTEMPT" >"$TENURE_OUTPUT_DIR/result"
	exit
fi
while kill -0 $PPID; do
	if [ -e "$TENURE_CHECKPOINT_REQUEST" ]; then
		echo "saved by attempt $TENURE_ATTEMPT" >"$TENURE_CHECKPOINT_DIR/state"
		rm "$TENURE_CHECKPOINT_REQUEST"
	fi
	sleep 0.05
done`

// EndToEnd runs a job with the real runner, user-data and agent. The first VM
// gets a notice and is revoked, its zone runs dry, and the job finishes in the other.
func (d Driver) EndToEnd(t *testing.T) {
	if testing.Short() {
		t.Skip("builds the agent")
	}
	t.Run("Folder", func(t *testing.T) { d.endToEnd(t, t.TempDir(), nil, buildAgent(t, "nocloud")) })
	t.Run("Emulator", func(t *testing.T) {
		bucket, env := d.emulatedBucket(t)
		d.endToEnd(t, bucket, env, buildAgent(t, ""))
	})
}

// emulatedBucket also returns the environment in which a guest opens the bucket.
// S3 needs none: the guest takes its credentials from the metadata service.
func (d Driver) emulatedBucket(t *testing.T) (url string, env []string) {
	scheme, _, _ := strings.Cut(d.Bucket, ":")
	bucket := testbucket.New(t, scheme)
	var client *container.Client
	if bucket.As(&client) { // over HTTP, Azurite takes no bearer token
		_, err := client.SetAccessPolicy(t.Context(), &container.SetAccessPolicyOptions{Access: new(container.PublicAccessTypeBlob)})
		require.NoError(t, err)
	}
	for _, name := range map[string][]string{
		"gs":     {"STORAGE_EMULATOR_HOST", "GCE_METADATA_HOST"},
		"azblob": {"AZURE_STORAGE_ACCOUNT", "AZURE_STORAGE_KEY"},
	}[scheme] {
		env = append(env, name+"="+os.Getenv(name))
	}
	return bucket.URL, env
}

func buildAgent(t *testing.T, tags string) string {
	path := filepath.Join(t.TempDir(), "tenure-agent")
	output, err := exec.Command("go", "build", "-tags", tags, "-ldflags", "-s -w", "-o", path, "github.com/tenure/tenure/cmd/tenure-agent").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return path
}

// startForRunner limits the offers to the one type that an executable of this machine passes for.
func (d Driver) startForRunner(tb testing.TB, opts fakecloud.Options, rateScale float64) Rig {
	types := d.Fake(tb, fakecloud.Options{}).Types
	kind := types.Small
	if runtime.GOARCH == "arm64" {
		kind = types.Arm
	}
	// With a setup script, which could mount it, a folder is accepted as the bucket.
	return d.Start(tb, opts, Settings{Types: []string{kind}, Setup: ":", RateScale: rateScale})
}

func (d Driver) endToEnd(t *testing.T, bucket string, env []string, agent string) {
	host, output := fakeguest.New(t), t.TempDir()
	host.Env = env
	rig := d.startForRunner(t, fakecloud.Options{Boot: host.Boot, Lag: 1}, unpaced)
	rig.Cloud.Inject(fakecloud.Fault{Op: fakecloud.Launch, LoseReply: true})
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()

	var first fakecloud.VM
	r, err := runner.New(ctx, t.TempDir(), runner.Options{
		Providers: []drivers.Provider{rig.Provider}, Bucket: bucket, Output: output, Agents: []string{agent}, Poll: 100 * time.Millisecond,
		OnEvent: func(e runner.Event) {
			if e.Kind != runner.EventProgress {
				t.Log(e)
			}
			switch {
			case e.Attempt != 1:
			case e.Kind == runner.EventStarted:
				first = rig.Cloud.VMs()[0]
				rig.Cloud.Exhaust(first.Zone)
				rig.Cloud.Notify(first.ID)
			case e.Kind == runner.EventCheckpointed:
				rig.Cloud.End(first.ID, fakecloud.Preempted)
			}
		},
	})
	require.NoError(t, err)
	defer r.Close()
	report, err := r.Run(ctx, runner.Job{
		Name: "move", Command: []string{"sh", "-c", program}, Work: 10 * time.Hour,
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, Cost: 10 * time.Second},
	})
	require.NoError(t, err)

	result, err := os.ReadFile(filepath.Join(output, "0", "result"))
	require.NoError(t, err)
	assert.Regexp(t, `^saved by attempt 1, finished by attempt [2-9]\n$`, string(result))
	assert.Equal(t, 1, report.Revocations)
	require.Len(t, report.Instances, 2)
	assert.Equal(t, drivers.EndRevoked, report.Instances[0].End)
	assert.NotEqual(t, first.Zone, report.Instances[1].Market.Zone)
	assert.Empty(t, rig.Billed())

	offer := rig.offersByZone(t, drivers.Resources{})[first.Zone]
	var hours float64
	for _, in := range report.Instances {
		hours += in.EndedAt.Sub(in.LaunchedAt).Hours()
	}
	assert.InDelta(t, hours*offer.SpotPrice, report.Cost, 1e-9)
	assert.InDelta(t, hours*offer.OtherPrice, report.OtherCost, 1e-9, "its few bytes cost less than that")
}
