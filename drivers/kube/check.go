package kube

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/finding"
)

// Check implements drivers.Checker with a dry run of one Pod, which passes through
// authorization, admission and quota. It says nothing of nodes or images.
func (p *Provider) Check(ctx context.Context, specs []drivers.LaunchSpec, _ int) []drivers.Finding {
	pod, err := p.newPod(specs[0])
	if err != nil {
		return []drivers.Finding{finding.Failed("settings", err.Error(), "correct the provider's or the bucket's URL")}
	}
	_, err = p.pods.Create(ctx, pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	switch {
	case errors.Is(classify(err), drivers.ErrQuota):
		return []drivers.Finding{finding.Failed("quota", err.Error(), "raise that ResourceQuota, or ask for smaller resources")}
	case err != nil:
		return []drivers.Finding{finding.Failed("permissions", err.Error(), "bind the Role of docs/provider-kubernetes.md, and make the service account")}
	}
	return []drivers.Finding{finding.OK("permissions", "the cluster accepts a dry run of one Pod")}
}
