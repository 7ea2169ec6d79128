package kube

import (
	"context"
	"fmt"
	"net/url"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/internal/units"
)

// client-go's default of 5 requests a second would take minutes to launch a large job.
const (
	requestsPerSecond = 50
	requestBurst      = 100
	requestTimeout    = 30 * time.Second
)

func init() { drivers.Register("kube", open) }

func open(_ context.Context, u *url.URL, open drivers.OpenOptions) (drivers.Provider, error) {
	params, _ := cloud.NewParams(u, 0, "kube://NAMESPACE")
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = params.String("kubeconfig")
	loader := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: params.String("context")})
	opts, err := readOptions(params)
	if err != nil {
		return nil, err
	}
	config, err := loader.ClientConfig()
	opts.Namespace, opts.Logger = u.Host, open.Logger
	if err == nil && u.Host == "" {
		opts.Namespace, _, err = loader.Namespace()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: kube: reading the kubeconfig: %w", drivers.ErrInvalid, err)
	}
	config.QPS, config.Burst, config.Timeout = requestsPerSecond, requestBurst, requestTimeout
	client, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, fmt.Errorf("%w: kube: %w", drivers.ErrInvalid, err)
	}
	p, err := New(client, opts)
	if err != nil {
		return nil, err
	}
	return p, nil
}

func readOptions(params *cloud.Params) (Options, error) {
	selector := func(text string) (map[string]string, error) { return labels.ConvertSelectorToLabelsMap(text) }
	opts := Options{
		Name: params.String("name"), Zones: params.List("zones"),
		Image: params.String("image"), FetchImage: params.String("fetch_image"),
		ServiceAccount: params.String("service_account"), Secret: params.String("secret"), Claim: params.String("claim"),
		PullSecret:    params.String("pull_secret"),
		Nodes:         cloud.Parse(params, "nodes", selector),
		SpotNodes:     cloud.Parse(params, "spot", selector),
		Labels:        cloud.Parse(params, "labels", selector),
		Price:         cloud.Parse(params, "price", cloud.Positive),
		OnDemandPrice: cloud.Parse(params, "on_demand", cloud.Positive),
		StartTimeout:  cloud.Parse(params, "start_timeout", units.ParseDuration),
	}
	for _, taint := range params.List("tolerate") {
		opts.SpotTolerations = append(opts.SpotTolerations, toleration(taint))
	}
	return opts, params.Err()
}

// toleration reads KEY[=VALUE][:EFFECT], as kubectl writes a taint.
func toleration(taint string) corev1.Toleration {
	taint, effect, _ := strings.Cut(taint, ":")
	key, value, hasValue := strings.Cut(taint, "=")
	operator := corev1.TolerationOpExists
	if hasValue {
		operator = corev1.TolerationOpEqual
	}
	return corev1.Toleration{Key: key, Operator: operator, Value: value, Effect: corev1.TaintEffect(effect)}
}
