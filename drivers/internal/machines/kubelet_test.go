//go:build linux

package machines

import (
	"net"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/kube"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/spot/runner"
)

// The scheduler, the kubelet, containerd and rclone are real, and the Pods have a network of their own.
func TestKubeletRunsAJobThroughAnEviction(t *testing.T) {
	node, kubeconfig := setting(t, "TENURE_TEST_NODE_ADDRESS"), testservice.Get(t, "TENURE_TEST_KUBECONFIG")
	bucket := testbucket.New(t, "s3")
	front := httptest.NewUnstartedServer(httputil.NewSingleHostReverseProxy(parseURL(testservice.Get(t, "TENURE_TEST_MOTO"))))
	front.Listener.Close()
	front.Listener = must(net.Listen("tcp", node+":0"))
	front.Start()
	defer front.Close()

	const namespace = "jobs"
	core := corev1client.NewForConfigOrDie(must(clientcmd.BuildConfigFromFlags("", kubeconfig)))
	meta := metav1.ObjectMeta{Name: namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "baseline"}}
	must(core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{}))
	must(core.Secrets(namespace).Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bucket"},
		StringData: map[string]string{"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_EC2_METADATA_DISABLED": "true"},
	}, metav1.CreateOptions{}))
	pods := core.Pods(namespace)

	settings := url.Values{"kubeconfig": {kubeconfig}, "secret": {"bucket"}, "fetch_image": {"localhost/rclone:1"}}
	var c controller
	c = startController(t, runner.Options{
		ProviderURLs: []string{"kube://" + namespace + "?" + settings.Encode()},
		Bucket:       "s3://" + parseURL(bucket.URL).Host + "?region=us-east-1&use_path_style=true&endpoint=" + front.URL,
		OnEvent: func(e runner.Event) {
			if e.Kind == runner.EventStarted && e.Attempt == 1 {
				c.whenWaiting(e.Task, func() {
					assert.NoError(t, pods.EvictV1(c.ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: e.Instance, Namespace: namespace}}))
				})
			}
		},
	})
	report, err := c.Run(c.ctx, runner.Job{
		Name: "evicted", Image: image, Command: []string{"sh", "-c", savesOnce}, Work: 10 * time.Hour, Resources: drivers.Resources{CPUs: 0.1},
		Checkpoint: runner.Checkpoint{Mode: runner.ModeRequest, Cost: time.Minute, Policy: "fixed-10h"}, Limits: runner.Limits{Failures: 1},
	})
	require.NoError(t, err, c.logs(""))
	assert.Equal(t, savedAndFinished, c.result("0"))
	require.Len(t, report.Instances, 2)
	assert.Equal(t, drivers.EndRevoked, report.Instances[0].End)
	require.Eventually(t, func() bool { return len(must(pods.List(t.Context(), metav1.ListOptions{})).Items) == 0 }, patience, time.Second)
}
