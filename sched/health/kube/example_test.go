package kube_test

import (
	"context"
	"log"

	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/sched/health/kube"
	"github.com/tenure/tenure/spot/runner"
)

// A job's Pods checkpoint, and get no new tasks, while their node is at risk.
func Example() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	cluster, err := kube.Watch(context.Background(), config, kube.Options{Namespace: "batch"})
	if err != nil {
		log.Fatal(err)
	}
	var opts runner.Options
	opts.Risk = func(_ context.Context, instance drivers.Instance) string {
		return cluster.Risk(cluster.NodeOf(instance.ID)).Warning()
	}
}
