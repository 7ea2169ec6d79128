package extender_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/sched/eco/extender"
)

// schedulerConfig follows docs/energy-kubernetes.md, with more patience for a loaded machine.
const schedulerConfig = `apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection: {kubeconfig: %q}
leaderElection: {leaderElect: false}
percentageOfNodesToScore: 100
profiles: [{schedulerName: %s}]
extenders: [{urlPrefix: %q, prioritizeVerb: prioritize, weight: 100, nodeCacheCapable: false, httpTimeout: 1m}]
`

func startScheduler(t *testing.T, binary, config string) {
	path := filepath.Join(t.TempDir(), "scheduler.yaml")
	require.NoError(t, os.WriteFile(path, []byte(config), 0o600))
	var log strings.Builder
	scheduler := exec.CommandContext(t.Context(), binary, "--config", path, "--secure-port", "0")
	scheduler.Stderr = &log
	require.NoError(t, scheduler.Start())
	t.Cleanup(func() {
		if err := scheduler.Wait(); t.Failed() {
			t.Logf("kube-scheduler: %v\n%s", err, &log)
		}
	})
}

func TestRealSchedulerBindsPodsByEnergy(t *testing.T) {
	kubeconfig, binary := testservice.Get(t, "TENURE_TEST_KUBECONFIG"), testservice.Get(t, "TENURE_TEST_KUBE_SCHEDULER")
	config := must(clientcmd.BuildConfigFromFlags("", kubeconfig))
	config.QPS = -1
	client, ctx := must(coreclient.NewForConfig(config)), t.Context()
	// One random name keeps this run's namespace, nodes and scheduler apart from others on the server.
	run := "eco-" + strings.ToLower(rand.Text()[:8])
	ours, atOnce := map[string]string{"tenure/test-run": run}, *metav1.NewDeleteOptions(0)
	pods := client.Pods(run)
	must(client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: run}}, metav1.CreateOptions{}))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(ctx)
		require.NoError(t, pods.DeleteCollection(ctx, atOnce, metav1.ListOptions{}))
		require.NoError(t, client.Nodes().DeleteCollection(ctx, atOnce, metav1.ListOptions{LabelSelector: "tenure/test-run=" + run}))
		require.NoError(t, client.Namespaces().Delete(ctx, run, atOnce))
	})
	for name, class := range map[string]string{"a": "", "b": "old", "c": "old", "d": "new", "e": "new"} {
		n := node(run+name, class)
		n.Labels["tenure/test-run"] = run
		must(client.Nodes().Create(ctx, &n, metav1.CreateOptions{}))
	}

	busy := must(extender.WatchPods(ctx, config))
	server := httptest.NewServer(must(extender.New(classes, extender.Options{BusyMilliCPU: busy})))
	t.Cleanup(server.Close)
	startScheduler(t, binary, fmt.Sprintf(schedulerConfig, kubeconfig, run, server.URL))

	create := func(name, cpu string) {
		spec := corev1.PodSpec{SchedulerName: run, NodeSelector: ours, Containers: containers(cpu)}
		must(pods.Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{}))
	}
	// loads waits until the extender has seen this many CPUs bound, and returns them for nodes a to e.
	loads := func(total int64) (cpus [5]int64) {
		require.Eventually(t, func() bool {
			sum := int64(0)
			for i, name := range "abcde" {
				cpus[i] = busy(run+string(name)) / 1000
				sum += cpus[i]
			}
			return sum == total
		}, 3*time.Minute, 20*time.Millisecond)
		return cpus
	}

	create("first", "5")
	require.Equal(t, [5]int64{0, 0, 0, 5, 0}, loads(5), "the efficient class comes first")
	create("second", "6")
	loads(11)
	create("third", "2")
	require.Equal(t, [5]int64{0, 0, 0, 5, 8}, loads(13), "the tightest fit wins, where the scheduler alone would spread")
	require.Equal(t, run+"e", must(pods.Get(ctx, "third", metav1.GetOptions{})).Spec.NodeName)
	for i := range 9 {
		create(fmt.Sprint("burst-", i), "1")
	}
	require.Equal(t, [5]int64{0, 6, 0, 8, 8}, loads(22), "a burst fills the efficient nodes and wakes only one more")

	require.NoError(t, pods.Delete(ctx, "third", atOnce))
	finished := must(pods.Get(ctx, "first", metav1.GetOptions{}))
	finished.Status.Phase = corev1.PodSucceeded
	must(pods.UpdateStatus(ctx, finished, metav1.UpdateOptions{}))
	require.Equal(t, [5]int64{0, 6, 0, 3, 6}, loads(15), "deleted and finished Pods give their room back")
}
