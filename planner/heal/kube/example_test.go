package kube_test

import (
	"context"
	"fmt"
	"log"

	"k8s.io/client-go/kubernetes/fake"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/kube"
)

func Example() {
	site := kube.Site{App: "shop", Namespace: "default", Client: fake.NewClientset()}
	program := heal.Program{Image: "nginx", Port: 80, Check: heal.Check{HTTP: "/"}}
	web, err := kube.New("web", program, site, kube.Options{Replicas: 2})
	if err != nil {
		log.Fatal(err)
	}
	// Given to heal.New, the Controller would now be told to start it.
	seen, err := web.Observe(context.Background())
	fmt.Println(seen.State, err)
	// Output: unavailable <nil>
}
