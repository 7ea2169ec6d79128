package kube_test

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	rbacv1client "k8s.io/client-go/kubernetes/typed/rbac/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/kube"
	"github.com/tenure/tenure/internal/testservice"
)

const timeout, tick = 2 * time.Minute, 20 * time.Millisecond

// A cluster is an empty namespace on the fake or on a real kube-apiserver.
type cluster struct {
	*testing.T
	kubeconfig, namespace string
	config                *rest.Config
	core                  *corev1client.CoreV1Client
	pods                  corev1client.PodInterface
}

func connect(t *testing.T, kubeconfig string) *cluster {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	c := &cluster{T: t, kubeconfig: kubeconfig, config: config, namespace: "kube-test-" + strings.ToLower(rand.Text()), core: corev1client.NewForConfigOrDie(config)}
	c.pods = c.core.Pods(c.namespace)
	return c
}

func realCluster(t *testing.T) *cluster {
	c := connect(t, testservice.Get(t, "TENURE_TEST_KUBECONFIG"))
	// Pods must pass the admission level that most clusters demand.
	meta := metav1.ObjectMeta{Name: c.namespace, Labels: map[string]string{"pod-security.kubernetes.io/enforce": "baseline"}}
	_, err := c.core.Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		ctx := context.Background()
		require.NoError(t, c.pods.DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
		require.NoError(t, c.core.Namespaces().Delete(ctx, c.namespace, metav1.DeleteOptions{}))
	})
	c.limitProviders()
	return c
}

// limitProviders leaves them only the permissions that the docs list.
func (c *cluster) limitProviders() {
	rbac, meta := rbacv1client.NewForConfigOrDie(c.config), metav1.ObjectMeta{Name: "tenure"}
	rule := rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"pods"}, Verbs: []string{"create", "get", "list", "patch", "delete"}}
	_, err := rbac.Roles(c.namespace).Create(c.Context(), &rbacv1.Role{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{rule}}, metav1.CreateOptions{})
	require.NoError(c, err)
	_, err = rbac.RoleBindings(c.namespace).Create(c.Context(), &rbacv1.RoleBinding{
		ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "Role", Name: meta.Name}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "controller"}},
	}, metav1.CreateOptions{})
	require.NoError(c, err)

	file, err := clientcmd.LoadFromFile(c.kubeconfig)
	require.NoError(c, err)
	for _, user := range file.AuthInfos {
		user.Impersonate = "controller"
	}
	c.kubeconfig = c.TempDir() + "/kubeconfig"
	require.NoError(c, clientcmd.WriteToFile(*file, c.kubeconfig))
	provider := c.open("")
	require.Eventually(c, func() bool { // the authorizer reads a cache
		_, err := provider.List(c.Context(), nil)
		return err == nil
	}, timeout, tick)
}

// onBoth also shows that the fake agrees with the real server.
func onBoth(t *testing.T, test func(*cluster)) {
	t.Parallel()
	t.Run("fake", func(t *testing.T) { test(connect(t, newFakeAPI(t).kubeconfig)) })
	t.Run("apiserver", func(t *testing.T) { test(realCluster(t)) })
}

func (c *cluster) url(query string) string {
	return "kube://" + c.namespace + "?kubeconfig=" + url.QueryEscape(c.kubeconfig) + "&" + query
}

func (c *cluster) open(query string) drivers.Provider {
	provider, err := drivers.Open(c.Context(), c.url(query), drivers.OpenOptions{})
	require.NoError(c, err)
	return provider
}

func (c *cluster) evict(ctx context.Context, name string) error {
	return c.pods.EvictV1(ctx, &policyv1.Eviction{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: c.namespace}})
}

func (c *cluster) bind(name string) error {
	return c.pods.Bind(c.Context(), &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: name}, Target: corev1.ObjectReference{Kind: "Node", Name: "node"}}, metav1.CreateOptions{})
}

func (c *cluster) setStatus(name string, status corev1.PodStatus) error {
	patch, _ := json.Marshal(map[string]corev1.PodStatus{"status": status})
	_, err := c.pods.Patch(c.Context(), name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status")
	return err
}

// startKubelet stands in for the scheduler and a node. It runs each container's
// command on this machine, with a temporary folder for the Pod's empty volume.
func (c *cluster) startKubelet() {
	dir := c.TempDir()
	var running sync.WaitGroup
	c.Cleanup(running.Wait)
	running.Go(func() {
		for seen := map[string]bool{}; c.Context().Err() == nil; time.Sleep(tick) {
			list, err := c.pods.List(c.Context(), metav1.ListOptions{})
			for i := 0; err == nil && i < len(list.Items); i++ {
				if pod := &list.Items[i]; !seen[pod.Name] {
					seen[pod.Name] = true
					running.Go(func() { c.runPod(pod, dir+"/"+pod.Name) })
				}
			}
		}
	})
}

// runPod ignores the server's errors: the Pod may be deleted at any step.
func (c *cluster) runPod(pod *corev1.Pod, volume string) {
	if c.bind(pod.Name) != nil || os.Mkdir(volume, 0o700) != nil {
		return
	}
	status := corev1.PodStatus{Phase: corev1.PodFailed}
	if len(pod.Spec.InitContainers) == 0 || containerCommand(c.Context(), pod.Spec.InitContainers[0], volume).Run() == nil {
		_ = c.setStatus(pod.Name, corev1.PodStatus{Phase: corev1.PodRunning, PodIPs: []corev1.PodIP{{IP: "127.0.0.1"}}})
		end := &corev1.ContainerStateTerminated{StartedAt: metav1.Now(), ExitCode: 1}
		if c.runContainer(pod, volume) == nil {
			status.Phase, end.ExitCode = corev1.PodSucceeded, 0
		}
		end.FinishedAt = metav1.Now()
		status.ContainerStatuses = []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name, State: corev1.ContainerState{Terminated: end}}}
	}
	_ = c.setStatus(pod.Name, status)
	if c.deleted(pod.Name) {
		_ = c.pods.Delete(c.Context(), pod.Name, *metav1.NewDeleteOptions(0))
	}
}

func (c *cluster) runContainer(pod *corev1.Pod, volume string) error {
	cmd := containerCommand(c.Context(), pod.Spec.Containers[0], volume)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for !c.deleted(pod.Name) {
		select {
		case err := <-exited:
			return err
		case <-time.After(tick):
		}
	}
	_ = cmd.Process.Signal(syscall.SIGTERM)
	return <-exited
}

func (c *cluster) deleted(name string) bool {
	pod, err := c.pods.Get(c.Context(), name, metav1.GetOptions{})
	return err != nil || pod.DeletionTimestamp != nil
}

func containerCommand(ctx context.Context, container corev1.Container, volume string) *exec.Cmd {
	var args []string
	for _, word := range container.Command {
		if rest, ok := strings.CutPrefix(word, "/tenure/"); ok {
			word = volume + "/" + rest
		}
		args = append(args, strings.ReplaceAll(word, "$$", "$"))
	}
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Env = os.Environ()
	for _, variable := range container.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+strings.ReplaceAll(variable.Value, "$$", "$"))
	}
	return cmd
}
