package kube

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

var spotTaints = []string{"cloud.google.com/gke-spot", "kubernetes.azure.com/scalesetpriority"}

// A term is what must all hold of a node. A list of terms is of alternatives.
type term = []corev1.NodeSelectorRequirement

// place says on which nodes the Pod may run.
func (p *Provider) place(pod *corev1.PodSpec, spec drivers.LaunchSpec) {
	pod.NodeSelector = merge(p.opts.Nodes, map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: podSize(spec.Resources).Arch})
	if spec.Market.Zone != "" {
		pod.NodeSelector[corev1.LabelTopologyZone] = spec.Market.Zone
	}
	tolerate := func(key string) {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		pod.Tolerations = append(pod.Tolerations, corev1.Toleration{
			Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: seconds(nodeLossAfter),
		})
	}
	if cloud.WantsGPU(spec.Resources) {
		tolerate(gpu)
	}
	pools := []term{nil}
	if !spec.OnDemand {
		maps.Copy(pod.NodeSelector, p.opts.SpotNodes)
		for _, key := range spotTaints {
			tolerate(key)
		}
		pod.Tolerations = append(pod.Tolerations, p.opts.SpotTolerations...)
	} else if len(p.opts.SpotNodes) > 0 {
		pools = lackingAny(p.opts.SpotNodes)
	}
	pod.Affinity = affinity(pools, gpuTerms(spec.Resources))
}

func lackingAny(labels map[string]string) (terms []term) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		terms = append(terms, term{{Key: key, Operator: corev1.NodeSelectorOpNotIn, Values: []string{labels[key]}}})
	}
	return terms
}

// affinity demands one term of each list.
func affinity(first, second []term) *corev1.Affinity {
	var selector corev1.NodeSelector
	for _, a := range first {
		for _, b := range second {
			if both := slices.Concat(a, b); len(both) > 0 {
				selector.NodeSelectorTerms = append(selector.NodeSelectorTerms, corev1.NodeSelectorTerm{MatchExpressions: both})
			}
		}
	}
	if len(selector.NodeSelectorTerms) == 0 {
		return nil
	}
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &selector}}
}

// gpuTerms has a term for each labeller of GPU nodes: NVIDIA's feature discovery, Karpenter on AWS, and GKE.
func gpuTerms(need drivers.Resources) []term {
	if need.GPUModel == "" && need.GPUMemory == 0 {
		return []term{nil}
	}
	written := strings.ReplaceAll(need.GPUModel, " ", "-") // a model unknown to us may be a label's own value
	products, names := []string{written}, []string{strings.ToLower(written)}
	var accelerators []string
	for _, card := range cloud.GPUs {
		if card.Suits(need) {
			products, accelerators = append(products, card.Products...), append(accelerators, card.Google...)
			names = append(names, strings.ToLower(strings.ReplaceAll(card.Model, " ", "-")))
		}
	}
	labelled := func(modelKey string, models []string, memoryKey string) (t term) {
		if need.GPUModel != "" {
			t = append(t, corev1.NodeSelectorRequirement{Key: modelKey, Operator: corev1.NodeSelectorOpIn, Values: slices.Compact(models)})
		}
		if need.GPUMemory > 0 {
			// Labels give the usable MiB, which are up to 7% under what is advertised.
			mib := strconv.FormatInt(need.GPUMemory>>20*92/100, 10)
			t = append(t, corev1.NodeSelectorRequirement{Key: memoryKey, Operator: corev1.NodeSelectorOpGt, Values: []string{mib}})
		}
		return t
	}
	terms := []term{
		labelled("nvidia.com/gpu.product", products, "nvidia.com/gpu.memory"),
		labelled("karpenter.k8s.aws/instance-gpu-name", names, "karpenter.k8s.aws/instance-gpu-memory"),
	}
	if len(accelerators) > 0 {
		terms = append(terms, term{{Key: "cloud.google.com/gke-accelerator", Operator: corev1.NodeSelectorOpIn, Values: accelerators}})
	}
	return terms
}
