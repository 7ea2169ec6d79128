// Package kube rates the nodes of a Kubernetes cluster by their conditions, and
// tells on which node a Pod runs.
//
// It has run against a real API server, with conditions set by tests, and never against a real kubelet.
package kube

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/tenure/tenure/sched/health"
)

// Options tunes [Watch].
type Options struct {
	// Namespace holds the Pods. The default is "default".
	Namespace string
	// Problems are further types of condition that make a warning while they are true.
	Problems []string
}

// A Cluster is a current view of nodes and Pods. It is safe for concurrent use, and no method waits.
type Cluster struct {
	opts        Options
	nodes, pods cache.Store
}

// Watch follows a cluster until ctx ends, and returns once it has seen all of
// it. It needs to list and watch nodes, and the Pods of the namespace. While
// the API server is out of reach, what was last seen stands.
func Watch(ctx context.Context, config *rest.Config, opts Options) (*Cluster, error) {
	opts.Namespace = cmp.Or(opts.Namespace, metav1.NamespaceDefault)
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	c := &Cluster{opts: opts}
	if c.nodes, err = follow(ctx, client.RESTClient(), "nodes", metav1.NamespaceAll, &corev1.Node{}); err != nil {
		return nil, err
	}
	if c.pods, err = follow(ctx, client.RESTClient(), "pods", opts.Namespace, &corev1.Pod{}); err != nil {
		return nil, err
	}
	return c, nil
}

func follow(ctx context.Context, client rest.Interface, resource, namespace string, kind runtime.Object) (cache.Store, error) {
	source := cache.NewListWatchFromClient(client, resource, namespace, fields.Everything())
	// An informer retries for ever, so a wrong address or role is caught here.
	if _, err := source.ListWithContext(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("listing %s: %w", resource, err)
	}
	probe, err := source.WatchWithContext(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, fmt.Errorf("watching %s: %w", resource, err)
	}
	probe.Stop()
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: source, ObjectType: kind, Handler: cache.ResourceEventHandlerFuncs{}, Transform: trim,
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, context.Cause(ctx)
	}
	return store, nil
}

// trim keeps only what is read. A node lists all its images, and a Pod's environment may hold secrets.
func trim(object any) (any, error) {
	identity := func(m metav1.ObjectMeta) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, ResourceVersion: m.ResourceVersion}
	}
	switch o := object.(type) {
	case *corev1.Node:
		return &corev1.Node{ObjectMeta: identity(o.ObjectMeta), Status: corev1.NodeStatus{Conditions: o.Status.Conditions}}, nil
	case *corev1.Pod:
		return &corev1.Pod{ObjectMeta: identity(o.ObjectMeta), Spec: corev1.PodSpec{NodeName: o.Spec.NodeName}}, nil
	}
	return object, nil
}

// NodeOf returns the name of a Pod's node, or "" if there is no such Pod or it
// has no node yet. The ID of an instance from drivers/kube is its Pod's name.
func (c *Cluster) NodeOf(pod string) string {
	object, found, _ := c.pods.GetByKey(c.opts.Namespace + "/" + pod) // a store in memory never fails
	if !found {
		return ""
	}
	return object.(*corev1.Pod).Spec.NodeName
}

// Risk rates a node. Its level is [health.Unknown] if there is no such node.
func (c *Cluster) Risk(node string) health.Risk {
	object, found, _ := c.nodes.GetByKey(node)
	if !found {
		return health.Risk{}
	}
	return assess(object.(*corev1.Node).Status.Conditions, c.opts.Problems)
}
