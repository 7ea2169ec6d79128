package kube_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/drivertest"
	"github.com/tenure/tenure/spot"
)

func spec(id string) drivers.LaunchSpec {
	return drivers.LaunchSpec{ID: id, Market: spot.Market{Provider: "kube", Type: "pod"}}
}

func (c *cluster) launch(provider drivers.Provider, spec drivers.LaunchSpec) *corev1.Pod {
	_, err := provider.Launch(c.Context(), spec)
	require.NoError(c, err)
	c.Cleanup(func() { _ = provider.Terminate(context.Background(), spec.ID) }) // the test may have done it
	pod, err := c.pods.Get(c.Context(), spec.ID, metav1.GetOptions{})
	require.NoError(c, err)
	return pod
}

func TestConformance(t *testing.T) {
	onBoth(t, func(c *cluster) {
		c.startKubelet()
		drivertest.Run(c.T, func() (drivers.Provider, error) {
			return drivers.Open(c.Context(), c.url("zones=a,b&spot=pool=spot"), drivers.OpenOptions{})
		}, drivertest.Options{
			Timeout: timeout,
			Revoke:  func(ctx context.Context, instance drivers.Instance) error { return c.evict(ctx, instance.ID) },
		})
	})
}

func TestEndReasons(t *testing.T) {
	disrupted := func(reason string) []corev1.PodCondition {
		return []corev1.PodCondition{{Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue, Reason: reason}}
	}
	const running, failed = corev1.PodRunning, corev1.PodFailed
	onBoth(t, func(c *cluster) {
		provider := c.open("")
		for name, end := range map[string]struct {
			status corev1.PodStatus
			grace  int64 // with which it is then deleted, if above 0
			want   drivers.EndReason
		}{
			"preempted":      {corev1.PodStatus{Phase: failed, Conditions: disrupted("PreemptionByScheduler")}, 60, drivers.EndRevoked},
			"node-lost":      {corev1.PodStatus{Phase: running, Conditions: disrupted("DeletionByTaintManager")}, 1, drivers.EndRevoked},
			"node-deleted":   {corev1.PodStatus{Phase: failed, Conditions: disrupted("DeletionByPodGC")}, 1, drivers.EndRevoked},
			"node-pressure":  {corev1.PodStatus{Phase: failed, Reason: "Evicted"}, 0, drivers.EndRevoked},
			"own-disk-limit": {corev1.PodStatus{Phase: failed, Reason: "Evicted", Message: "Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."}, 0, drivers.EndFailed},
			"node-shutdown":  {corev1.PodStatus{Phase: failed, Reason: "Terminated"}, 0, drivers.EndRevoked},
			"idle":           {corev1.PodStatus{Phase: corev1.PodSucceeded}, 0, drivers.EndTerminated},
			"deadline":       {corev1.PodStatus{Phase: failed, Reason: "DeadlineExceeded"}, 0, drivers.EndTerminated},
			"kubectl-delete": {corev1.PodStatus{Phase: running}, 1, drivers.EndTerminated},
			"crashed":        {corev1.PodStatus{Phase: failed}, 0, drivers.EndFailed},
			"in-grace":       {corev1.PodStatus{Phase: running, Conditions: disrupted("EvictionByEvictionAPI")}, 600, ""},
		} {
			c.launch(provider, spec(name))
			require.NoError(c, c.bind(name))
			require.NoError(c, c.setStatus(name, end.status))
			if end.grace > 0 {
				require.NoError(c, c.pods.Delete(c.Context(), name, *metav1.NewDeleteOptions(end.grace)))
			}
			var got drivers.Instance
			require.Eventually(c, func() bool {
				got, _ = provider.Get(c.Context(), name)
				return got.State == drivers.StateEnded || end.want == "" && got.State == drivers.StateRunning
			}, timeout, tick, name)
			require.Equal(c, end.want, got.End, name)

			require.NoError(c, provider.Terminate(c.Context(), name))
			if pod, err := c.pods.Get(c.Context(), name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
				require.Empty(c, pod.Finalizers, name)
			}
		}
	})
}

func TestPodThatNeverStartsIsGivenUp(t *testing.T) {
	onBoth(t, func(c *cluster) {
		provider := c.open("start_timeout=1ns")
		c.launch(provider, spec("stuck"))
		require.NoError(c, c.setStatus("stuck", corev1.PodStatus{Conditions: []corev1.PodCondition{
			{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: "0/3 nodes are available"},
		}}))
		for range 2 {
			got, err := provider.Get(c.Context(), "stuck")
			require.NoError(c, err)
			require.Equal(c, drivers.EndFailed, got.End)
			require.ErrorIs(c, got.Failure, drivers.ErrNoCapacity)
		}
		pod, err := c.pods.Get(c.Context(), "stuck", metav1.GetOptions{})
		require.NoError(c, err)
		require.NotNil(c, pod.DeletionTimestamp)
	})
}

func TestOthersPodsAreLeftAlone(t *testing.T) {
	onBoth(t, func(c *cluster) {
		provider := c.open("")
		other := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "web"}, Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "web", Image: "web"}}}}
		_, err := c.pods.Create(c.Context(), other, metav1.CreateOptions{})
		require.NoError(c, err)
		_, err = provider.Launch(c.Context(), spec("web"))
		require.ErrorIs(c, err, drivers.ErrInvalid)
		require.ErrorIs(c, provider.Terminate(c.Context(), "web"), drivers.ErrNotFound)
		listed, err := provider.List(c.Context(), nil)
		require.NoError(c, err)
		require.Empty(c, listed)
		require.False(c, c.deleted("web"))
	})
}

func TestPodSpec(t *testing.T) {
	onBoth(t, func(c *cluster) {
		provider := c.open("zones=a&spot=pool=spot&nodes=team=ml&tolerate=pool=spot:NoSchedule&service_account=jobs&secret=keys&labels=owner=me&pull_secret=registry")
		s := spec("spot")
		s.Market.Zone, s.Tags = "a", map[string]string{"not-a-label-": "_x", "job": "j"}
		s.Resources = drivers.Resources{CPUs: 1.5, Memory: 1 << 30, Disk: 1 << 31, GPUs: 2, Arch: "arm64"}
		s.Boot = drivers.Boot{Bucket: "gs://b", Prefix: "$(HOME)/", Image: "mine:1", Agents: map[string]drivers.AgentBinary{"arm64": {Key: "k", SHA256: "00"}}}
		pod := c.launch(provider, s)
		require.Equal(c, map[string]string{"owner": "me", "job": "j", "tenure-launch": "spot"}, pod.Labels)
		require.Equal(c, map[string]string{
			"pool": "spot", "team": "ml", "topology.kubernetes.io/zone": "a", "kubernetes.io/arch": "arm64", "kubernetes.io/os": "linux",
		}, pod.Spec.NodeSelector)
		toleration := corev1.Toleration{Key: "pool", Operator: "Equal", Value: "spot", Effect: "NoSchedule"}
		require.Contains(c, pod.Spec.Tolerations, toleration)
		agent := pod.Spec.Containers[0]
		require.Equal(c, []string{"mine:1", "jobs", "keys"}, []string{agent.Image, pod.Spec.ServiceAccountName, agent.EnvFrom[0].SecretRef.Name})
		require.Contains(c, agent.Command, "$$(HOME)/")
		require.Equal(c, "registry", pod.Spec.ImagePullSecrets[0].Name)
		require.Equal(c, "true", pod.Annotations["karpenter.sh/do-not-disrupt"])
		require.Contains(c, agent.VolumeMounts, corev1.VolumeMount{Name: "shm", MountPath: "/dev/shm"})
		requests := agent.Resources.Requests
		require.Equal(c, []string{"1500m", "1Gi", "2Gi", "2"}, []string{
			requests.Cpu().String(), requests.Memory().String(), requests.StorageEphemeral().String(),
			agent.Resources.Limits.Name("nvidia.com/gpu", resource.DecimalSI).String(),
		})
		listed, err := provider.List(c.Context(), s.Tags)
		require.NoError(c, err)
		require.Len(c, listed, 1)
		require.Equal(c, s.Tags, listed[0].Tags)

		s.ID, s.OnDemand = "on-demand", true
		pod = c.launch(provider, s)
		require.NotContains(c, pod.Spec.NodeSelector, "pool")
		require.NotContains(c, pod.Spec.Tolerations, toleration)
		require.Equal(c, []corev1.NodeSelectorRequirement{{Key: "pool", Operator: "NotIn", Values: []string{"spot"}}},
			pod.Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms[0].MatchExpressions)

		for _, bucket := range []string{"file:///data", "mem://", "azblob://c", "s3://me:hunter2@b"} {
			s.ID, s.Boot.Bucket = "refused", bucket
			_, err := provider.Launch(c.Context(), s)
			require.ErrorIs(c, err, drivers.ErrInvalid, bucket)
			require.NotContains(c, err.Error(), "hunter2")
		}
	})
}

// The scheduler's own matcher is the judge.
func TestPodsGoToNodesWithTheGPU(t *testing.T) {
	nodes := map[string]map[string]string{
		"plain":      {},
		"t4":         {"nvidia.com/gpu.product": "Tesla-T4", "nvidia.com/gpu.memory": "15360"},
		"rtx":        {"nvidia.com/gpu.product": "NVIDIA-GeForce-RTX-4090", "nvidia.com/gpu.memory": "24564"},
		"eks-l4":     {"karpenter.k8s.aws/instance-gpu-name": "l4", "karpenter.k8s.aws/instance-gpu-memory": "22888"},
		"gke-a100":   {"cloud.google.com/gke-accelerator": "nvidia-tesla-a100"},
		"spot-a100":  {"cloud.google.com/gke-accelerator": "nvidia-a100-80gb", "pool": "spot"},
		"large-a100": {"nvidia.com/gpu.product": "NVIDIA-A100-SXM4-80GB", "nvidia.com/gpu.memory": "81920"},
	}
	onBoth(t, func(c *cluster) {
		provider, count := c.open("spot=pool=spot"), 0
		for need, want := range map[drivers.Resources][]string{
			{GPUModel: "Tesla T4"}:                  {"t4"},
			{GPUModel: "NVIDIA GeForce RTX 4090"}:   {"rtx"},
			{GPUModel: "a100"}:                      {"gke-a100", "large-a100"},
			{GPUModel: "A100", GPUMemory: 80 << 30}: {"large-a100"},
			{GPUMemory: 24 << 30}:                   {"rtx", "eks-l4", "gke-a100", "large-a100"},
		} {
			count++
			s := spec(fmt.Sprint("gpu-", count))
			s.Resources, s.OnDemand = need, true
			selector, err := nodeaffinity.NewNodeSelector(c.launch(provider, s).Spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
			require.NoError(c, err)
			var got []string
			for name, labels := range nodes {
				if selector.Match(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: labels}}) {
					got = append(got, name)
				}
			}
			require.ElementsMatch(c, want, got, "%+v", need)
		}
	})
}

func TestLaunchErrors(t *testing.T) {
	fake := newFakeAPI(t)
	c := connect(t, fake.kubeconfig)
	provider := c.open("")
	c.launch(provider, spec("exists"))
	for refusal, want := range map[*apierrors.StatusError]error{
		apierrors.NewForbidden(podResource, "x", errors.New("exceeded quota: q")): drivers.ErrQuota,
		apierrors.NewForbidden(podResource, "x", errors.New("no rule allows it")): drivers.ErrInvalid,
		apierrors.NewUnauthorized(""):                                        drivers.ErrInvalid,
		apierrors.NewTooManyRequests("", 0):                                  drivers.ErrThrottled,
		apierrors.NewConflict(podResource, "x", errors.New("quota changed")): drivers.ErrThrottled,
		apierrors.NewTimeoutError("", 0):                                     drivers.ErrOutcomeUnknown,
	} {
		fake.set(func() { fake.refuse = refusal })
		_, err := provider.Launch(t.Context(), spec("new"))
		require.ErrorIs(t, err, want, refusal)
		c.launch(provider, spec("exists"))
	}

	fake.set(func() { fake.refuse, fake.loseReplies, fake.down = nil, 1, true })
	for range 2 {
		_, err := provider.Launch(t.Context(), spec("lost"))
		require.ErrorIs(t, err, drivers.ErrOutcomeUnknown)
	}
	fake.set(func() { fake.down = false })
	c.launch(provider, spec("lost"))
	listed, err := provider.List(t.Context(), nil)
	require.NoError(t, err)
	require.Len(t, listed, 2)
}

func TestCheck(t *testing.T) {
	check := func(c *cluster) drivers.Finding {
		return c.open("").(drivers.Checker).Check(c.Context(), []drivers.LaunchSpec{spec("check")}, 1)[0]
	}
	onBoth(t, func(c *cluster) {
		require.Equal(c, drivers.VerdictOK, check(c).Verdict)
		require.True(c, c.deleted("check"), "no Pod is made")
	})
	fake := newFakeAPI(t)
	fake.set(func() { fake.refuse = apierrors.NewForbidden(podResource, "x", errors.New("exceeded quota: team")) })
	found := check(connect(t, fake.kubeconfig))
	require.Equal(t, drivers.VerdictFailed, found.Verdict)
	require.Equal(t, "quota", found.Subject)
	require.Contains(t, found.Detail, "team")
}

func TestRealQuota(t *testing.T) {
	c := realCluster(t)
	provider, quotas := c.open(""), c.core.ResourceQuotas(c.namespace)
	c.launch(provider, spec("first"))
	one := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("1")}
	quota, err := quotas.Create(t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: "q"}, Spec: corev1.ResourceQuotaSpec{Hard: one}}, metav1.CreateOptions{})
	require.NoError(t, err)
	quota.Status = corev1.ResourceQuotaStatus{Hard: one, Used: one} // the controller manager's job
	_, err = quotas.UpdateStatus(t.Context(), quota, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.Eventually(t, func() bool { // admission reads a cache
		_, err := provider.Launch(t.Context(), spec("second"))
		_ = provider.Terminate(t.Context(), "second")
		return errors.Is(err, drivers.ErrQuota)
	}, timeout, tick)
	c.launch(provider, spec("first"))
}

func TestBadURLs(t *testing.T) {
	c := connect(t, newFakeAPI(t).kubeconfig)
	for query, cause := range map[string]string{
		"colour=red": "colour", "spot=nolabel": "spot", "price=-1": "price", "start_timeout=5": "start_timeout", "context=none": "none",
	} {
		_, err := drivers.Open(t.Context(), c.url(query), drivers.OpenOptions{})
		require.ErrorIs(t, err, drivers.ErrInvalid, query)
		require.ErrorContains(t, err, cause)
	}
}
