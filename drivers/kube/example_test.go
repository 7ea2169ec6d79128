package kube_test

import (
	"fmt"
	"log"

	corev1 "k8s.io/api/core/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/tenure/tenure/drivers/kube"
)

// New takes the program's own client. The provider goes into runner.Options.Providers.
func ExampleNew() {
	client, err := corev1client.NewForConfig(&rest.Config{Host: "https://127.0.0.1:6443"})
	if err != nil {
		log.Fatal(err)
	}
	provider, err := kube.New(client, kube.Options{
		Name:      "research",
		Namespace: "batch",
		SpotNodes: map[string]string{"karpenter.sh/capacity-type": "spot"},
		Customize: func(pod *corev1.Pod) { pod.Spec.PriorityClassName = "low" },
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(provider.Name())
	// Output: research
}
