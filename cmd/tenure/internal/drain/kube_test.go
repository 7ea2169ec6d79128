//go:build !nocloud

package drain

import (
	"context"
	"crypto/rand"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/testservice"
)

func TestNodeConditionsOnARealAPIServer(t *testing.T) {
	t.Parallel()
	kubeconfig := testservice.Get(t, "TENURE_TEST_KUBECONFIG")
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	client, ctx := coreclient.NewForConfigOrDie(config), t.Context()
	// One random name keeps this run's namespace and node apart from others on the server.
	name := "drain-" + strings.ToLower(rand.Text()[:8])
	meta := metav1.ObjectMeta{Name: name}
	_, err = client.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	require.NoError(t, err)
	node, err := client.Nodes().Create(ctx, &corev1.Node{ObjectMeta: meta, Spec: corev1.NodeSpec{Unschedulable: true}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx, atOnce := context.WithoutCancel(ctx), *metav1.NewDeleteOptions(0)
		assert.NoError(t, client.Pods(name).Delete(ctx, "worker", atOnce))
		assert.NoError(t, client.Nodes().Delete(ctx, name, atOnce))
		assert.NoError(t, client.Namespaces().Delete(ctx, name, atOnce))
	})

	controller, setHealth := redfish(t, "OK")
	risk, _, err := start(t, "kube://"+name+"?problems=Leak&kubeconfig="+url.QueryEscape(kubeconfig), name+"="+controller)
	require.NoError(t, err)
	_, err = client.Pods(name).Create(ctx, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: "worker"},
		Spec:       corev1.PodSpec{NodeName: name, Containers: []corev1.Container{{Name: "main", Image: "none"}}},
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	worker := drivers.Instance{ID: "worker"}
	for _, step := range []struct {
		condition corev1.NodeCondition
		want      string
	}{
		{corev1.NodeCondition{Type: "Leak", Status: "True", Message: "wet\nfloor"}, name + ": Leak: True (wet floor), reported as warning"},
		{corev1.NodeCondition{Type: "Ready", Status: "Unknown"}, name + ": Ready: Unknown, reported as critical"},
		{corev1.NodeCondition{Type: "Ready", Status: "True"}, ""},
	} {
		node.Status.Conditions = []corev1.NodeCondition{step.condition}
		node, err = client.Nodes().UpdateStatus(ctx, node, metav1.UpdateOptions{})
		require.NoError(t, err)
		awaitReason(t, risk, worker, step.want)
	}
	setHealth("Critical")
	awaitReason(t, risk, worker, name+": System, reported as critical")

	powerless, err := clientcmd.LoadFromFile(kubeconfig)
	require.NoError(t, err)
	for _, user := range powerless.AuthInfos {
		user.Impersonate = "nobody"
	}
	path := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, clientcmd.WriteToFile(*powerless, path))
	_, _, err = start(t, "kube://?kubeconfig="+url.QueryEscape(path))
	require.ErrorContains(t, err, "listing nodes: nodes is forbidden")
}
