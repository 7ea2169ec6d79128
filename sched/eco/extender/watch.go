package extender

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// holdsResources selects the Pods that count against a node.
const holdsResources = "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed"

// A claim is all that is kept of a Pod, whose environment may hold secrets.
type claim struct {
	metav1.ObjectMeta
	node     string
	milliCPU int64
}

// WatchPods follows a cluster's Pods until ctx ends, and returns a function for
// Options.BusyMilliCPU once it has seen them all. It needs to list and watch
// Pods in every namespace.
func WatchPods(ctx context.Context, config *rest.Config) (busyMilliCPU func(node string) int64, err error) {
	client, err := coreclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	// An informer retries for ever, so a wrong address or role is caught here.
	if _, err := client.Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
		return nil, fmt.Errorf("listing Pods: %w", err)
	}
	const byNode = "node"
	store, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(client.RESTClient(), "pods", metav1.NamespaceAll, fields.ParseSelectorOrDie(holdsResources)),
		ObjectType:    &corev1.Pod{},
		Handler:       cache.ResourceEventHandlerFuncs{},
		Transform:     toClaim,
		Indexers:      cache.Indexers{byNode: func(object any) ([]string, error) { return []string{object.(*claim).node}, nil }},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, context.Cause(ctx)
	}
	return func(node string) (milliCPU int64) {
		claims, _ := store.(cache.Indexer).ByIndex(byNode, node) // fails only for an unknown index
		for _, object := range claims {
			milliCPU += object.(*claim).milliCPU
		}
		return milliCPU
	}, nil
}

func toClaim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return object, nil // already a claim
	}
	meta := metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, ResourceVersion: pod.ResourceVersion}
	return &claim{meta, pod.Spec.NodeName, requestedMilliCPU(pod)}, nil
}
