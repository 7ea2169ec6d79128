//go:build !nocloud

package drain

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/health/kube"
)

func init() { watchCluster = watchKubernetes }

// watchKubernetes finds the cluster as a kube:// provider does.
func watchKubernetes(ctx context.Context, namespace string, query url.Values) (cluster, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = query.Get("kubeconfig")
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: query.Get("context")})
	config, err := loader.ClientConfig()
	if err == nil && namespace == "" {
		namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, cli.BadInput(fmt.Errorf("reading the kubeconfig: %w", err))
	}
	return kube.Watch(ctx, config, kube.Options{Namespace: namespace, Problems: strings.Split(query.Get("problems"), ",")})
}
