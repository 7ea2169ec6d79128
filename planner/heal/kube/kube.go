// Package kube runs a component as a Kubernetes Deployment behind a Service.
//
// A start creates both, a stop scales the Deployment to zero, a restart scales
// it up with new pods, and a release deletes both. Kubernetes runs the check and
// replaces single pods by itself; the component counts as stopped once no pod
// is available. All state is in the cluster, so a Controller made later with the
// same names adopts the Deployment.
package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/planner/heal/internal/record"
	"github.com/tenure/tenure/protocol"
)

// A Site is where an application's Deployments live.
type Site struct {
	App       string // the application's name, unique in the namespace
	Client    kubernetes.Interface
	Namespace string
}

// Options are a Controller's optional settings.
type Options struct {
	// Replicas is the number of pods. The default is 1.
	Replicas int `json:"replicas,omitempty"`
	// Resources is what each pod requests. Disk is ephemeral storage, and GPUs are NVIDIA's.
	Resources drivers.Resources `json:"resources,omitzero"`
	// LoadBalancer gives the component the address of a load balancer, for
	// dependents outside the cluster, instead of a cluster IP.
	LoadBalancer bool `json:"load_balancer,omitempty"`
}

// A Controller is a heal.Controller, and a heal.Victim, for the default protocol.
type Controller struct {
	site       Site
	program    heal.Program
	opts       Options
	name       string
	labels     map[string]string
	definition string
}

const (
	stateAnnotation = "tenure/state"
	defaultPort     = 8080
)

// state is what the Deployment's annotation holds.
type state struct {
	Format     int            `json:"format"`
	Definition string         `json:"definition"`
	Uses       heal.Addresses `json:"uses"`
}

// New returns the Controller of the named component. The program needs an
// image. Its port defaults to 8080, and its secrets are "secret:NAME/KEY", which
// names a key of a Secret in the namespace.
func New(component string, program heal.Program, site Site, opts Options) (*Controller, error) {
	switch err := program.Validate(); {
	case err != nil:
		return nil, err
	case program.Image == "":
		return nil, errors.New("a Deployment needs an image")
	case opts.Replicas < 0 || opts.Replicas > 1<<20:
		return nil, fmt.Errorf("%d is not a number of replicas", opts.Replicas)
	case site.App == "" || site.Client == nil || site.Namespace == "":
		return nil, errors.New("a site needs an application's name, a client and a namespace")
	}
	for variable, reference := range program.Secrets {
		if secretKey(reference) == nil {
			return nil, fmt.Errorf("secret %s: a Deployment takes references of the form secret:NAME/KEY", variable)
		}
	}
	opts.Replicas, program.Port = cmp.Or(opts.Replicas, 1), cmp.Or(program.Port, defaultPort)
	app, component := label.For(site.App), label.For(component)
	return &Controller{
		site: site, program: program, opts: opts, name: app + "-" + component,
		labels: map[string]string{"tenure-app": app, "tenure-component": component},
		// The check is part of the pod here, so a new one needs a restart.
		definition: probe.Definition(program, label.Digest(program.Check), label.Digest(opts)),
	}, nil
}

// get returns nil for an object that does not exist, and an error for one that is somebody else's.
func get[T metav1.Object](ctx context.Context, c *Controller, fetch func(context.Context, string, metav1.GetOptions) (T, error)) (none T, err error) {
	object, err := fetch(ctx, c.name, metav1.GetOptions{})
	if err != nil {
		return none, unlessNotFound(err)
	}
	for key, value := range c.labels {
		if object.GetLabels()[key] != value {
			return none, fmt.Errorf("%s/%s exists and is not this component's: it lacks the label %s=%s", c.site.Namespace, c.name, key, value)
		}
	}
	return object, nil
}

func unlessNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (c *Controller) objects(ctx context.Context) (*appsv1.Deployment, *corev1.Service, error) {
	deployment, err := get(ctx, c, c.deployments().Get)
	if err != nil {
		return nil, nil, err
	}
	service, err := get(ctx, c, c.services().Get)
	return deployment, service, err
}

// Observe reports "failed" when the Deployment or its Service is gone or
// Kubernetes cannot make pods, and "stopped" when no pod is available or the
// program has another definition.
func (c *Controller) Observe(ctx context.Context) (heal.Observation, error) {
	deployment, service, err := c.objects(ctx)
	switch {
	case err != nil || deployment == nil && service == nil:
		return heal.Observation{State: protocol.Unavailable}, err
	case deployment == nil || deployment.DeletionTimestamp != nil:
		return heal.Observation{State: protocol.Failed, Detail: "its Deployment has been deleted"}, nil
	case service == nil:
		return heal.Observation{State: protocol.Failed, Detail: "its Service has been deleted"}, nil
	}
	s, err := record.Decode[state]("the annotation "+stateAnnotation+" of "+c.name, []byte(deployment.Annotations[stateAnnotation]))
	if err != nil {
		return heal.Observation{}, err
	}
	seen := heal.Observation{State: protocol.Stopped, Address: address(service), Uses: s.Uses}
	switch available := deployment.Status.AvailableReplicas; {
	case replicas(deployment) == 0:
	case stuck(deployment) != nil:
		seen.State, seen.Detail = protocol.Failed, stuck(deployment).Error()
	case available == 0:
		seen.Detail = "no pod is available"
	case seen.Address == "":
		seen.Detail = "its Service has no address"
	case s.Definition != c.definition:
		seen.Detail = "its definition has changed"
	default:
		seen.State, seen.Detail = protocol.Started, fmt.Sprintf("%d of %d pods available", available, replicas(deployment))
	}
	return seen, nil
}

func replicas(deployment *appsv1.Deployment) int32 {
	if deployment.Spec.Replicas == nil {
		return 1
	}
	return *deployment.Spec.Replicas
}

// stuck says why Kubernetes has given up on a Deployment without available pods, if it has.
func stuck(deployment *appsv1.Deployment) error {
	if deployment.Status.AvailableReplicas > 0 || deployment.Status.ObservedGeneration < deployment.Generation {
		return nil
	}
	for _, condition := range deployment.Status.Conditions {
		if condition.Type == appsv1.DeploymentReplicaFailure && condition.Status == corev1.ConditionTrue ||
			condition.Type == appsv1.DeploymentProgressing && condition.Status == corev1.ConditionFalse {
			return fmt.Errorf("%s: %s", condition.Reason, condition.Message)
		}
	}
	return nil
}

func address(service *corev1.Service) string {
	host := service.Spec.ClusterIP
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		host = ""
		if len(service.Status.LoadBalancer.Ingress) > 0 {
			ingress := service.Status.LoadBalancer.Ingress[0]
			host = cmp.Or(ingress.IP, ingress.Hostname)
		}
	}
	if host == "" || len(service.Spec.Ports) == 0 {
		return ""
	}
	return net.JoinHostPort(host, strconv.Itoa(int(service.Spec.Ports[0].Port)))
}

func (c *Controller) annotations(uses heal.Addresses) map[string]string {
	text, _ := json.Marshal(state{record.Format, c.definition, uses}) // plain data always encodes
	return map[string]string{stateAnnotation: string(text)}
}
