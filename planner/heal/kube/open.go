package kube

import (
	"context"
	"fmt"
	"net/url"
	"time"

	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/app"
)

// Open is the app.Platform for locations of the form
//
//	deployment://NAMESPACE?kubeconfig=FILE&context=NAME
//
// What the URL leaves out is found as kubectl finds it.
func Open(_ context.Context, location *url.URL, appName string, c app.Component) (heal.Controller, error) {
	rules, overrides := clientcmd.NewDefaultClientConfigLoadingRules(), &clientcmd.ConfigOverrides{}
	overrides.Context.Namespace = location.Host
	query, err := url.ParseQuery(location.RawQuery)
	if err != nil {
		return nil, err
	}
	for key := range query {
		if key != "kubeconfig" && key != "context" {
			return nil, fmt.Errorf("a Deployment's location has no parameter %q, only kubeconfig and context", key)
		}
	}
	rules.ExplicitPath, overrides.CurrentContext = query.Get("kubeconfig"), query.Get("context")
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides)
	config, err := loader.ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("finding the cluster: %w", err)
	}
	config.QPS, config.Burst, config.Timeout = 50, 100, 30*time.Second
	site := Site{App: appName}
	if site.Namespace, _, err = loader.Namespace(); err != nil {
		return nil, err
	}
	if site.Client, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	return New(c.Name, c.Program, site, Options{Replicas: c.Replicas, Resources: c.Resources, LoadBalancer: c.LoadBalancer})
}
