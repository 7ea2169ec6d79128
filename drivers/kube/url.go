package kube

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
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
	if opts.Namespace, opts.Logger = u.Host, open.Logger; err == nil && u.Host == "" {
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
	var problems []error
	selector := func(text string) (map[string]string, error) { return labels.ConvertSelectorToLabelsMap(text) }
	opts := Options{
		Name: params.String("name"), Zones: params.List("zones"),
		Image: params.String("image"), FetchImage: params.String("fetch_image"),
		ServiceAccount: params.String("service_account"), Secret: params.String("secret"), Claim: params.String("claim"),
		PullSecret:    params.String("pull_secret"),
		Nodes:         parse(params, "nodes", selector, &problems),
		SpotNodes:     parse(params, "spot", selector, &problems),
		Labels:        parse(params, "labels", selector, &problems),
		Price:         parse(params, "price", price, &problems),
		OnDemandPrice: parse(params, "on_demand", price, &problems),
		StartTimeout:  parse(params, "start_timeout", units.ParseDuration, &problems),
	}
	for _, taint := range params.List("tolerate") {
		opts.SpotTolerations = append(opts.SpotTolerations, toleration(taint))
	}
	return opts, errors.Join(append(problems, params.Err())...)
}

// parse returns the zero value for an absent setting.
func parse[T any](params *cloud.Params, key string, read func(string) (T, error), problems *[]error) (value T) {
	if text := params.String(key); text != "" {
		var err error
		if value, err = read(text); err != nil {
			*problems = append(*problems, fmt.Errorf("%w: kube: %s: %w", drivers.ErrInvalid, key, err))
		}
	}
	return value
}

func price(text string) (float64, error) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a price above 0", text)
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
