package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

const (
	agentContainer = "agent"
	// scratch is a volume for the agent's executable and the tasks' folders.
	scratch = "/tenure"
	gpu     = "nvidia.com/gpu"

	// grace is the most that the agent takes for last checkpoints.
	grace = 2 * time.Minute
	// nodeLossAfter replaces the five minutes for which a Pod stays on a silent node.
	nodeLossAfter = 30 * time.Second
)

func podSize(need drivers.Resources) drivers.Resources {
	need.CPUs, need.Arch = cmp.Or(need.CPUs, 1), cmp.Or(need.Arch, "amd64")
	if cloud.WantsGPU(need) {
		need.GPUs = max(need.GPUs, 1)
	}
	return need
}

func (p *Provider) newPod(spec drivers.LaunchSpec) (*corev1.Pod, error) {
	if spec.Market != p.market(spec.Market.Zone) || !slices.Contains(p.opts.Zones, spec.Market.Zone) {
		return nil, fmt.Errorf("no market %q", spec.Market)
	}
	annotation, err := json.Marshal(record{Format: recordFormat, Zone: spec.Market.Zone, OnDemand: spec.OnDemand, Tags: spec.Tags})
	if err != nil {
		return nil, err
	}
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: spec.ID, Finalizers: []string{finalizer},
			Labels: merge(p.opts.Labels, tagLabels(spec.Tags), map[string]string{cloud.LaunchTag: spec.ID}),
			Annotations: map[string]string{
				recordAnnotation: string(annotation),
				// Autoscalers would otherwise evict working Pods to pack nodes more tightly.
				"karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
			},
		},
		Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever, ServiceAccountName: p.opts.ServiceAccount,
			TerminationGracePeriodSeconds: seconds(grace), EnableServiceLinks: new(false),
			// The sandbox's first process then reaps what tasks leave behind.
			ShareProcessNamespace: new(true),
		},
	}
	if spec.MaxLifetime > 0 {
		pod.Spec.ActiveDeadlineSeconds = seconds(spec.MaxLifetime)
	}
	if p.opts.PullSecret != "" {
		pod.Spec.ImagePullSecrets = []corev1.LocalObjectReference{{Name: p.opts.PullSecret}}
	}
	p.place(&pod.Spec, spec)
	if err := p.addContainers(&pod.Spec, spec); err != nil {
		return nil, err
	}
	if p.opts.Customize != nil {
		p.opts.Customize(pod)
	}
	return pod, nil
}

func (p *Provider) addContainers(pod *corev1.PodSpec, spec drivers.LaunchSpec) error {
	size := podSize(spec.Resources)
	agent := corev1.Container{
		Name: agentContainer, Image: cmp.Or(spec.Boot.Image, p.opts.Image), Resources: requirements(size),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if spec.Boot.Bucket == "" { // nothing to obey, as in a conformance test
		agent.Command = []string{"sleep", "2147483647"}
		pod.Containers = []corev1.Container{agent}
		return nil
	}
	fetch, err := newFetch(spec.Boot, size.Arch)
	if err != nil {
		return err
	}
	mount := func(name, path string, source corev1.VolumeSource) {
		pod.Volumes = append(pod.Volumes, corev1.Volume{Name: name, VolumeSource: source})
		agent.VolumeMounts = append(agent.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: path})
	}
	mount("tenure", scratch, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	// The runtime's own has 64 MB, which is too little for data loaders.
	mount("shm", "/dev/shm", corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}})
	switch {
	case fetch.folder != "" && p.opts.Claim != "":
		mount("bucket", fetch.folder, corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.opts.Claim}})
	case fetch.folder != "" && p.opts.Customize == nil:
		return fmt.Errorf("a Pod cannot see the folder %s: use an s3://, gs:// or azblob:// bucket, or name the claim that holds the folder", fetch.folder)
	}
	if p.opts.Secret != "" {
		agent.EnvFrom = []corev1.EnvFromSource{{SecretRef: &corev1.SecretEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: p.opts.Secret}}}}
	}

	fetcher := *agent.DeepCopy() // a quota demands requests of every container
	fetcher.Name, fetcher.Image, fetcher.Command = "fetch-agent", p.opts.FetchImage, literal(fetch.command...)
	fetcher.Resources.Limits = nil
	for _, name := range slices.Sorted(maps.Keys(fetch.env)) {
		fetcher.Env = append(fetcher.Env, corev1.EnvVar{Name: name, Value: literal(fetch.env[name])[0]})
	}
	agent.Command = literal(agentPath, "--bucket", spec.Boot.Bucket, "--prefix", spec.Boot.Prefix, "--dir", scratch+"/work",
		"--notice", "none", "--in-image", agent.Image, "--max-lifetime", spec.MaxLifetime.String())
	pod.InitContainers, pod.Containers = []corev1.Container{fetcher}, []corev1.Container{agent}
	return nil
}

// requirements sets no limit but on GPUs: as on a machine, a need is a minimum.
func requirements(size drivers.Resources) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU: *resource.NewMilliQuantity(int64(math.Ceil(size.CPUs*1000)), resource.DecimalSI),
	}}
	for name, bytes := range map[corev1.ResourceName]int64{corev1.ResourceMemory: size.Memory, corev1.ResourceEphemeralStorage: size.Disk} {
		if bytes > 0 {
			r.Requests[name] = *resource.NewQuantity(bytes, resource.BinarySI)
		}
	}
	if size.GPUs > 0 {
		r.Limits = corev1.ResourceList{gpu: *resource.NewQuantity(int64(size.GPUs), resource.DecimalSI)}
	}
	return r
}

// literal keeps the kubelet from expanding $(NAME).
func literal(words ...string) []string {
	escaped := make([]string, len(words))
	for i, word := range words {
		escaped[i] = strings.ReplaceAll(word, "$", "$$")
	}
	return escaped
}

// tagLabels returns the tags that are valid as labels, which cannot end in a hyphen, for one.
func tagLabels(tags map[string]string) map[string]string {
	valid := maps.Clone(tags)
	maps.DeleteFunc(valid, func(key, value string) bool {
		return len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0
	})
	return valid
}

func merge(sets ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, set := range sets {
		maps.Copy(merged, set)
	}
	return merged
}

func seconds(d time.Duration) *int64 { return new(int64(min(math.Ceil(d.Seconds()), math.MaxInt32))) }
