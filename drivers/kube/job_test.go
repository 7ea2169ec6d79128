package kube_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/spot/runner"
)

// The program finishes only when it is restored, and only the eviction asks it to save.
func TestJobSurvivesAnEviction(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in kubelet runs a Linux agent")
	}
	agent := filepath.Join(t.TempDir(), "tenure-agent")
	output, err := exec.Command("go", "build", "-tags", "nocloud", "-ldflags=-w", "-o", agent, "../../cmd/tenure-agent").CombinedOutput()
	require.NoError(t, err, "%s", output)
	onBoth(t, func(c *cluster) {
		c.startKubelet()
		out := c.TempDir()
		r, err := runner.New(c.Context(), c.TempDir(), runner.Options{
			ProviderURLs: []string{c.url("claim=bucket&image=mine:1")}, Bucket: c.TempDir(), Agents: []string{agent}, Output: out, Poll: 5 * tick,
			OnEvent: func(e runner.Event) {
				if e.Kind == runner.EventStarted && e.Attempt == 1 {
					require.NoError(c, c.evict(c.Context(), e.Instance))
				}
			},
		})
		require.NoError(c, err)
		defer r.Close()
		report, err := r.Run(c.Context(), runner.Job{
			Name: "j", Work: time.Hour, Image: "mine:1", Resources: drivers.Resources{Arch: runtime.GOARCH},
			Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest}, Limits: runner.Limits{Time: timeout},
			Command: []string{"sh", "-c", `cp "$TENURE_CHECKPOINT_DIR/state" "$TENURE_OUTPUT_DIR" && exit
				until [ -e "$TENURE_CHECKPOINT_REQUEST" ]; do sleep 0.02; done
				echo "saved by $TENURE_ATTEMPT" >"$TENURE_CHECKPOINT_DIR/state"; rm "$TENURE_CHECKPOINT_REQUEST"; sleep 600`},
		})
		require.NoError(c, err)
		require.Equal(c, 1, report.Revocations)
		state, err := os.ReadFile(filepath.Join(out, "0", "state"))
		require.NoError(c, err)
		require.Equal(c, "saved by 1\n", string(state))
		require.Eventually(c, func() bool {
			left, err := c.pods.List(c.Context(), metav1.ListOptions{})
			return err == nil && len(left.Items) == 0
		}, timeout, tick)
	})
}

func TestInitContainerFetchesTheAgentWithRclone(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(testservice.Get(t, "TENURE_TEST_RCLONE"))+":"+os.Getenv("PATH"))
	testbucket.Each(t, func(t *testing.T, bucket testbucket.Bucket) {
		// Only the emulator's address and anonymity are added to what the Pod is given.
		if strings.HasPrefix(bucket.URL, "gs:") {
			t.Setenv("RCLONE_CONFIG_BUCKET_ENDPOINT", testservice.Get(t, "TENURE_TEST_GCS")+"/storage/v1/")
			t.Setenv("RCLONE_CONFIG_BUCKET_ANONYMOUS", "true")
		}
		content := []byte(rand.Text())
		require.NoError(t, bucket.WriteAll(t.Context(), "agents/a", content, nil))
		c := connect(t, newFakeAPI(t).kubeconfig)
		for id, summed := range map[string][]byte{"right": content, "wrong": nil} {
			s, volume := spec(id), t.TempDir()
			s.Boot = drivers.Boot{Bucket: bucket.URL, Agents: map[string]drivers.AgentBinary{
				"amd64": {Key: "agents/a", SHA256: fmt.Sprintf("%x", sha256.Sum256(summed))},
			}}
			output, err := containerCommand(t.Context(), c.launch(c.open(""), s).Spec.InitContainers[0], volume).CombinedOutput()
			require.Equal(t, id == "wrong", err != nil, "%s", output)
			require.Equal(t, id == "wrong", bytes.Contains(output, []byte("checksum is wrong")), "%s", output)
			fetched, err := os.ReadFile(filepath.Join(volume, "tenure-agent"))
			require.NoError(t, err)
			require.Equal(t, content, fetched)
		}
	})
}
