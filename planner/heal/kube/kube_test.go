package kube_test

import (
	"context"
	"fmt"
	"net/url"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/drivers"
	_ "github.com/tenure/tenure/drivers/local"
	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
	"github.com/tenure/tenure/planner/heal/internal/healtest"
	"github.com/tenure/tenure/planner/heal/kube"
)

func TestMain(m *testing.M) { healtest.Main(m) }

// A cluster is an API server, for which the test plays the Deployment controller.
type cluster struct {
	kube.Site
	unready, overQuota atomic.Bool
}

func fakeClient() kubernetes.Interface {
	client := fake.NewClientset()
	client.PrependReactor("create", "services", func(action k8stesting.Action) (bool, runtime.Object, error) {
		action.(k8stesting.CreateAction).GetObject().(*corev1.Service).Spec.ClusterIP = "10.0.0.9"
		return false, nil, nil
	})
	return client
}

func realSite(t *testing.T) kube.Site {
	config, err := clientcmd.BuildConfigFromFlags("", testservice.Get(t, "TENURE_TEST_KUBECONFIG"))
	require.NoError(t, err)
	config.QPS = -1
	client := kubernetes.NewForConfigOrDie(config)
	namespace, err := client.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "heal-"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		_ = client.CoreV1().Namespaces().Delete(context.Background(), namespace.Name, metav1.DeleteOptions{})
	})
	return kube.Site{App: "shop", Client: client, Namespace: namespace.Name}
}

func play(t *testing.T, site kube.Site) *cluster {
	c := &cluster{Site: site}
	var playing sync.WaitGroup
	t.Cleanup(playing.Wait)
	playing.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
			if list, err := site.Client.AppsV1().Deployments(site.Namespace).List(ctx, metav1.ListOptions{}); err == nil {
				for _, deployment := range list.Items {
					c.reconcile(ctx, deployment)
				}
			}
		}
	})
	return c
}

func (c *cluster) reconcile(ctx context.Context, deployment appsv1.Deployment) {
	wanted, available, conditions := *deployment.Spec.Replicas, *deployment.Spec.Replicas, "null"
	if c.overQuota.Load() && wanted > 0 {
		wanted, available, conditions = 0, 0, `[{"type":"ReplicaFailure","status":"True","reason":"FailedCreate","message":"exceeded quota"}]`
	} else if c.unready.Load() {
		available = 0
	}
	patch := fmt.Sprintf(`{"status":{"observedGeneration":%d,"replicas":%d,"readyReplicas":%d,"availableReplicas":%[3]d,"conditions":%s}}`,
		deployment.Generation, wanted, available, conditions)
	// It may have been deleted since it was listed.
	_, _ = c.Client.AppsV1().Deployments(c.Namespace).Patch(ctx, deployment.Name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")
}

func onBoth(t *testing.T, test func(*testing.T, *cluster)) {
	t.Run("fake", func(t *testing.T) { test(t, play(t, kube.Site{App: "shop", Client: fakeClient(), Namespace: "test"})) })
	t.Run("apiserver", func(t *testing.T) { test(t, play(t, realSite(t))) })
}

func (c *cluster) controller(t *testing.T, program heal.Program, opts kube.Options) *kube.Controller {
	controller, err := kube.New("web", program, c.Site, opts)
	require.NoError(t, err)
	return controller
}

func (c *cluster) container(t *testing.T, name string) corev1.Container {
	deployment, err := c.Client.AppsV1().Deployments(c.Namespace).Get(t.Context(), name, metav1.GetOptions{})
	require.NoError(t, err)
	return deployment.Spec.Template.Spec.Containers[0]
}

func TestLifeCycle(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		program := heal.Program{
			Image: "example.test/web:1", Command: []string{"web", "$(PORT)", "$(HOME) $$"},
			Secrets: map[string]string{"PASSWORD": "secret:db/password"}, Check: heal.Check{HTTP: "/health", Interval: 1500 * time.Millisecond},
		}
		opts := kube.Options{Replicas: 2, Resources: drivers.Resources{CPUs: 0.5, Memory: 1 << 30, GPUs: 1, Arch: "arm64"}}
		web := c.controller(t, program, opts)
		healtest.Await(t, web, "unavailable")
		first := healtest.Do(t, web, "start", heal.Addresses{"db": "here:1"}, "started")
		assert.Regexp(t, `^[\d.]+:8080$`, first.Address)
		container := c.container(t, "shop-web")
		assert.Equal(t, []string{"web", "8080", "$$(HOME) $$$$"}, container.Command)
		assert.Contains(t, container.Env, corev1.EnvVar{Name: "DB_ADDRESS", Value: "here:1"})
		assert.Equal(t, "password", container.Env[len(container.Env)-1].ValueFrom.SecretKeyRef.Key)
		assert.EqualValues(t, 2, container.ReadinessProbe.PeriodSeconds)
		assert.Equal(t, "500m", container.Resources.Requests.Cpu().String())

		web = c.controller(t, program, opts)
		assert.Equal(t, first, healtest.Await(t, web, "started"), "a new controller adopts it")
		healtest.Do(t, web, "stop", nil, "stopped")
		assert.Equal(t, first.Address, healtest.Do(t, web, "restart", heal.Addresses{"db": "there:2"}, "started").Address)
		assert.Contains(t, c.container(t, "shop-web").Env, corev1.EnvVar{Name: "DB_ADDRESS", Value: "there:2"})

		program.Image = "example.test/web:2"
		web = c.controller(t, program, opts)
		assert.Equal(t, "its definition has changed", healtest.Await(t, web, "stopped").Detail)
		healtest.Do(t, web, "restart", nil, "started")
		c.unready.Store(true)
		assert.Equal(t, "no pod is available", healtest.Await(t, web, "stopped").Detail)

		hit, err := web.KillHost(t.Context())
		require.True(t, hit, err)
		healtest.Await(t, web, "failed")
		healtest.Do(t, web, "release", nil, "unavailable")
		c.overQuota.Store(true)
		require.ErrorContains(t, web.Execute(t.Context(), "start", nil), "exceeded quota")
		healtest.Do(t, web, "release", nil, "unavailable")
	})
}

func TestPodsHoldUpAStopAndExplainAFailedStart(t *testing.T) {
	onBoth(t, func(t *testing.T, c *cluster) {
		web, pods := c.controller(t, heal.Program{Image: "missing"}, kube.Options{}), c.Client.CoreV1().Pods(c.Namespace)
		c.unready.Store(true)
		failed := make(chan error, 1)
		go func() { failed <- web.Execute(t.Context(), "start", nil) }()
		require.Eventually(t, func() bool {
			seen, _ := web.Observe(t.Context())
			return seen.State == "stopped"
		}, healtest.Patience, 10*time.Millisecond)
		pod, err := pods.Create(t.Context(), &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: "web-1", Labels: map[string]string{"tenure-app": "shop", "tenure-component": "web"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "missing"}}},
		}, metav1.CreateOptions{})
		require.NoError(t, err)
		waiting := &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: "429 Too Many Requests"}
		pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Waiting: waiting}}}
		pod, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		require.NoError(t, err)
		require.Never(t, func() bool { return len(failed) > 0 }, time.Second, 50*time.Millisecond, "a rate limit passes")
		pod.Status.ContainerStatuses[0].State.Waiting.Message = "not found"
		_, err = pods.UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		require.NoError(t, err)
		require.ErrorContains(t, <-failed, "pod web-1: ImagePullBackOff")

		brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		defer cancel()
		require.Error(t, web.Execute(brief, "stop", nil))
		require.NoError(t, pods.Delete(t.Context(), "web-1", metav1.DeleteOptions{}))
		healtest.Do(t, web, "release", nil, "unavailable")
	})
}

func TestOthersObjectsAreLeftAlone(t *testing.T) {
	site := kube.Site{App: "shop", Namespace: "test", Client: fake.NewClientset(&appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "shop-web", Namespace: "test"}})}
	web, err := kube.New("web", heal.Program{Image: "web"}, site, kube.Options{})
	require.NoError(t, err)
	for _, operation := range []string{"start", "stop", "release"} {
		require.ErrorContains(t, web.Execute(t.Context(), operation, nil), "is not this component's")
	}
}

func TestFormat1AndLoadBalancer(t *testing.T) {
	meta := metav1.ObjectMeta{
		Name: "shop-web", Namespace: "test", Labels: map[string]string{"tenure-app": "shop", "tenure-component": "web"},
		Annotations: map[string]string{"tenure/state": `{"format":1,"definition":"ed0cee8448e18a38","uses":{"db":"10.0.0.7:5432"}}`},
	}
	client := fake.NewClientset(&appsv1.Deployment{ObjectMeta: meta, Status: appsv1.DeploymentStatus{AvailableReplicas: 1}}, &corev1.Service{
		ObjectMeta: meta, Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeLoadBalancer, ClusterIP: "10.0.0.9", Ports: []corev1.ServicePort{{Port: 8080}}},
		Status: corev1.ServiceStatus{LoadBalancer: corev1.LoadBalancerStatus{Ingress: []corev1.LoadBalancerIngress{{Hostname: "lb.example.test"}}}},
	})
	web, err := kube.New("web", heal.Program{Image: "web"}, kube.Site{App: "shop", Namespace: "test", Client: client}, kube.Options{LoadBalancer: true})
	require.NoError(t, err)
	seen, err := web.Observe(t.Context())
	require.NoError(t, err)
	// "started" also shows that a later release computes the same definition, and so restarts nothing.
	assert.Equal(t, heal.Observation{
		State: "started", Address: "lb.example.test:8080", Uses: heal.Addresses{"db": "10.0.0.7:5432"}, Detail: "1 of 1 pods available",
	}, seen)
}

func TestOpenRefusesUnknownParameters(t *testing.T) {
	_, err := kube.Open(t.Context(), &url.URL{Scheme: "deployment", RawQuery: "contxt=a"}, "shop", app.Component{})
	require.ErrorContains(t, err, `"contxt"`)
}

func TestMonkeyOnAProcessAnInstanceAndADeployment(t *testing.T) {
	c := play(t, realSite(t))
	program := healtest.Program(t)
	location := "deployment://" + c.Namespace + "?kubeconfig=" + url.QueryEscape(testservice.Get(t, "TENURE_TEST_KUBECONFIG"))
	manager, err := app.New(t.TempDir(), app.Options{
		Platforms:  map[string]app.Platform{"deployment": kube.Open},
		Supervisor: heal.Options{Poll: 50 * time.Millisecond, Restarts: -1, Backoff: time.Millisecond},
	})
	require.NoError(t, err)
	report, err := manager.Monkey(t.Context(), app.Application{Name: "mixed", Components: []app.Component{
		{Name: "db", Program: program, Location: "local://"},
		{Name: "api", Program: heal.Program{Image: "api"}, Location: location, Needs: []app.Dependency{{Name: "db"}}},
		{Name: "web", Program: program, Needs: []app.Dependency{{Name: "api"}}},
	}}, heal.MonkeyOptions{Faults: 20, Gap: 250 * time.Millisecond, Seed: 1})
	require.NoError(t, err)
	assert.True(t, report.Converged)
	assert.Zero(t, report.UnsafeStarts)
	services, err := c.Client.CoreV1().Services(c.Namespace).List(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	assert.Empty(t, services.Items)
}
