// Package kube is a Provider for an existing Kubernetes cluster: an instance is
// a Pod that runs Tenure's agent, and an eviction, a preemption or the loss of
// its node is a revocation.
//
//	kube://NAMESPACE?spot=karpenter.sh/capacity-type=spot&service_account=tenure
//
// docs/provider-kubernetes.md has every parameter and the permissions needed.
package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
)

const (
	defaultImage        = "docker.io/library/python:3-slim"
	defaultFetchImage   = "docker.io/rclone/rclone:1.73.3"
	defaultPrice        = 0.015
	defaultStartTimeout = 10 * time.Minute
	// usualNotice is what a Pod can count on when its node is a spot instance of any cloud.
	usualNotice = 15 * time.Second
	pageSize    = 500
)

// Options say where and how Pods run. The zero value uses any Linux node.
type Options struct {
	// Name tells apart several clusters in one job. The default is "kube".
	Name string
	// Namespace defaults to "default".
	Namespace string
	// Zones are values of the node label topology.kubernetes.io/zone. Each is a
	// market. Without any, the cluster is one market.
	Zones []string

	// Nodes are labels that every Pod's node must have.
	Nodes map[string]string
	// SpotNodes are the labels of spot nodes. Spot Pods run only there, on-demand Pods never.
	SpotNodes map[string]string
	// SpotTolerations are given to spot Pods, besides those for GKE's and AKS's spot taints.
	SpotTolerations []corev1.Toleration

	// Image is for tasks that name none, and needs /bin/sh. The default is python:3-slim.
	Image string
	// FetchImage downloads the agent. It needs sh and sha256sum, and rclone
	// unless the bucket is a folder. The default is rclone's own.
	FetchImage string
	// ServiceAccount is the identity with which Pods reach the bucket.
	ServiceAccount string
	// Secret names a Secret whose keys become environment variables.
	Secret string
	// PullSecret names a Secret with which to pull images from a private registry.
	PullSecret string
	// Claim names a PersistentVolumeClaim that holds a file:// bucket. It is
	// mounted at the bucket's path.
	Claim string
	// Labels are added to every Pod.
	Labels map[string]string
	// Customize, if set, may change each Pod before it is created.
	Customize func(*corev1.Pod)

	// Price and OnDemandPrice are per CPU and hour, since a cluster tells none.
	// The defaults are 0.015 and three times Price.
	Price, OnDemandPrice float64
	// StartTimeout is how long a Pod may stay pending before it is given up as
	// failed. The default is 10 minutes.
	StartTimeout time.Duration

	Logger *slog.Logger
}

// A Provider runs instances as Pods in one namespace.
type Provider struct {
	pods corev1client.PodInterface
	opts Options
}

// New returns a Provider that uses client, such as a Clientset's CoreV1().
func New(client corev1client.PodsGetter, opts Options) (*Provider, error) {
	opts.Name, opts.Namespace = cmp.Or(opts.Name, "kube"), cmp.Or(opts.Namespace, metav1.NamespaceDefault)
	opts.Image, opts.FetchImage = cmp.Or(opts.Image, defaultImage), cmp.Or(opts.FetchImage, defaultFetchImage)
	opts.Price = cmp.Or(opts.Price, defaultPrice)
	opts.OnDemandPrice = cmp.Or(opts.OnDemandPrice, 3*opts.Price)
	opts.StartTimeout, opts.Logger = cmp.Or(opts.StartTimeout, defaultStartTimeout), cloud.Logger(opts.Logger)
	if len(opts.Zones) == 0 {
		opts.Zones = []string{""}
	}
	switch {
	case len(validation.IsDNS1123Label(opts.Namespace)) > 0:
		return nil, fmt.Errorf("%w: kube: %q is not a namespace's name", drivers.ErrInvalid, opts.Namespace)
	case !(opts.Price > 0 && opts.OnDemandPrice > 0) || math.IsInf(opts.Price+opts.OnDemandPrice, 0) || opts.StartTimeout < 0:
		return nil, fmt.Errorf("%w: kube: prices and the start timeout must be positive", drivers.ErrInvalid)
	}
	return &Provider{pods: client.Pods(opts.Namespace), opts: opts}, nil
}

// Name is "kube" unless Options.Name is set.
func (p *Provider) Name() string { return p.opts.Name }

func (p *Provider) market(zone string) spot.Market {
	return spot.Market{Provider: p.opts.Name, Zone: zone, Type: "pod"}
}

// Offers lists a Pod of just the needed size in each zone, having checked that the cluster answers.
func (p *Provider) Offers(ctx context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	if _, err := p.pods.List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, classify(err)
	}
	size := podSize(need)
	var offers []drivers.Offer
	for _, zone := range p.opts.Zones {
		offers = append(offers, drivers.Offer{
			Market: p.market(zone), Resources: size, Notice: usualNotice,
			SpotPrice: p.opts.Price * size.CPUs, OnDemandPrice: p.opts.OnDemandPrice * size.CPUs,
		})
	}
	return offers, nil
}

// Launch creates a Pod named spec.ID. It does not wait for a node, which an
// autoscaler may first have to add.
func (p *Provider) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	if err := cloud.Check(spec, p.opts.Name); err != nil {
		return drivers.Instance{}, err
	}
	wanted, err := p.newPod(spec)
	if err != nil {
		return drivers.Instance{}, fmt.Errorf("%w: %w", drivers.ErrInvalid, err)
	}
	pod, err := p.pods.Create(ctx, wanted, metav1.CreateOptions{})
	if err == nil {
		return p.describe(pod, time.Now()), nil
	}
	// Admission comes before storage, so even a refusal for quota may be about a Pod that exists.
	existing, getErr := p.Get(ctx, spec.ID)
	switch absent := errors.Is(getErr, drivers.ErrNotFound); {
	case getErr == nil:
		return existing, nil
	case absent && apierrors.IsAlreadyExists(err):
		return drivers.Instance{}, cloud.Wrap(drivers.ErrInvalid, err) // somebody else's Pod has the name
	case absent || errors.Is(getErr, drivers.ErrInvalid):
		return drivers.Instance{}, cloud.Settle(classify(err))
	}
	return drivers.Instance{}, cloud.Unknown(err)
}

// Get describes an instance. An ended one is known until it is terminated.
func (p *Provider) Get(ctx context.Context, id string) (drivers.Instance, error) {
	pod, err := p.find(ctx, id)
	if err != nil {
		return drivers.Instance{}, err
	}
	return p.observe(ctx, pod), nil
}

func (p *Provider) find(ctx context.Context, id string) (*corev1.Pod, error) {
	if (drivers.LaunchSpec{ID: id}).Validate() != nil {
		return nil, cloud.NotFound(id)
	}
	pod, err := p.pods.Get(ctx, id, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && !ours(pod) {
		return nil, cloud.NotFound(id)
	}
	return pod, classify(err)
}

// List includes the ended instances that have not been terminated.
func (p *Provider) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	selector := cloud.LaunchTag
	if known := tagLabels(tags); len(known) > 0 {
		selector += "," + labels.Set(known).String()
	}
	var instances []drivers.Instance
	for opts := (metav1.ListOptions{LabelSelector: selector, Limit: pageSize}); ; {
		page, err := p.pods.List(ctx, opts)
		if err != nil {
			return nil, classify(err)
		}
		for i := range page.Items {
			if pod := &page.Items[i]; ours(pod) && cloud.Matches(p.describe(pod, time.Now()), tags) {
				instances = append(instances, p.observe(ctx, pod))
			}
		}
		opts.Continue = page.Continue
		if opts.Continue == "" {
			return instances, nil
		}
	}
}

// observe describes a Pod, after giving it up if it has been pending for too long.
func (p *Provider) observe(ctx context.Context, pod *corev1.Pod) drivers.Instance {
	now := time.Now()
	instance := p.describe(pod, now)
	if instance.State != drivers.StatePending || pod.DeletionTimestamp != nil || now.Sub(instance.LaunchedAt) < p.opts.StartTimeout {
		return instance
	}
	// The finalizer keeps the Pod. The precondition spares one that has started meanwhile.
	err := p.pods.Delete(ctx, pod.Name, metav1.DeleteOptions{
		GracePeriodSeconds: new(int64(0)), Preconditions: &metav1.Preconditions{ResourceVersion: &pod.ResourceVersion},
	})
	p.opts.Logger.Warn("a Pod has not started in time", "pod", pod.Name, "cause", failure(pod), "delete_error", err)
	if err == nil {
		instance.State, instance.End, instance.EndedAt = drivers.StateEnded, drivers.EndFailed, now
		instance.Failure = failure(pod)
	}
	return instance
}

// Terminate deletes the Pod, with a second's grace.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	if _, err := p.find(ctx, id); err != nil {
		return err
	}
	// Deleting comes first, so that an interruption leaves nothing running.
	err := p.pods.Delete(ctx, id, metav1.DeleteOptions{GracePeriodSeconds: new(int64(1))})
	if err == nil {
		const release = `{"metadata": {"$deleteFromPrimitiveList/finalizers": ["` + finalizer + `"], "annotations": {"` + terminatedAnnotation + `": "true"}}}`
		_, err = p.pods.Patch(ctx, id, types.StrategicMergePatchType, []byte(release), metav1.PatchOptions{})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return classify(err)
}

func classify(err error) error {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return err
	}
	if apierrors.IsForbidden(err) && strings.Contains(status.Status().Message, "exceeded quota") {
		return cloud.Wrap(drivers.ErrQuota, err)
	}
	if apierrors.IsConflict(err) { // as when two launches update a quota at once
		return cloud.Wrap(drivers.ErrThrottled, err)
	}
	return cloud.Wrap(cloud.ByStatus(int(status.Status().Code)), err)
}
