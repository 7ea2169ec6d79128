package kube

import (
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/probe"
)

func (c *Controller) service() *corev1.Service {
	port := int32(c.program.Port)
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: c.labels},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeClusterIP, Selector: c.labels,
			Ports: []corev1.ServicePort{{Port: port, TargetPort: intstr.FromInt32(port)}},
		},
	}
	if c.opts.LoadBalancer {
		service.Spec.Type = corev1.ServiceTypeLoadBalancer
	}
	return service
}

func (c *Controller) deployment(addresses heal.Addresses) *appsv1.Deployment {
	program := c.program.Bind(c.program.Port, addresses)
	pod := corev1.PodSpec{
		Containers: []corev1.Container{{
			Name: "main", Image: program.Image, Command: literal(program.Command), Env: variables(program),
			Ports:     []corev1.ContainerPort{{ContainerPort: int32(program.Port)}},
			Resources: requirements(c.opts.Resources), ReadinessProbe: readiness(program),
		}},
		// Service links would set variables that look like those of dependencies.
		EnableServiceLinks: new(false),
	}
	if arch := c.opts.Resources.Arch; arch != "" {
		pod.NodeSelector = map[string]string{corev1.LabelArchStable: arch}
	}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: c.name, Labels: c.labels, Annotations: c.annotations(addresses)},
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(c.opts.Replicas)),
			Selector: &metav1.LabelSelector{MatchLabels: c.labels},
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: c.labels}, Spec: pod},
		},
	}
}

// escape keeps Kubernetes from expanding $(NAME) and $$ in users' text.
func escape(text string) string { return strings.ReplaceAll(text, "$", "$$") }

func literal(words []string) (escaped []string) {
	for _, word := range words {
		escaped = append(escaped, escape(word))
	}
	return escaped
}

func variables(program heal.Program) (env []corev1.EnvVar) {
	for _, name := range slices.Sorted(maps.Keys(program.Env)) {
		if _, secret := program.Secrets[name]; !secret {
			env = append(env, corev1.EnvVar{Name: name, Value: escape(program.Env[name])})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(program.Secrets)) {
		env = append(env, corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{SecretKeyRef: secretKey(program.Secrets[name])}})
	}
	return env
}

// secretKey returns nil unless reference is secret:NAME/KEY.
func secretKey(reference string) *corev1.SecretKeySelector {
	path, isSecret := strings.CutPrefix(reference, "secret:")
	name, key, _ := strings.Cut(path, "/")
	if !isSecret || name == "" || key == "" {
		return nil
	}
	return &corev1.SecretKeySelector{LocalObjectReference: corev1.LocalObjectReference{Name: name}, Key: key}
}

func requirements(need drivers.Resources) corev1.ResourceRequirements {
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{}}
	if need.CPUs > 0 {
		r.Requests[corev1.ResourceCPU] = *resource.NewMilliQuantity(int64(math.Ceil(need.CPUs*1000)), resource.DecimalSI)
	}
	for name, bytes := range map[corev1.ResourceName]int64{corev1.ResourceMemory: need.Memory, corev1.ResourceEphemeralStorage: need.Disk} {
		if bytes > 0 {
			r.Requests[name] = *resource.NewQuantity(bytes, resource.BinarySI)
		}
	}
	if need.GPUs > 0 {
		r.Limits = corev1.ResourceList{"nvidia.com/gpu": *resource.NewQuantity(int64(need.GPUs), resource.DecimalSI)}
	}
	return r
}

func readiness(program heal.Program) *corev1.Probe {
	check, port := probe.WithDefaults(program.Check), intstr.FromInt32(int32(program.Port))
	seconds := func(d time.Duration) int32 { return int32(min(math.Ceil(d.Seconds()), math.MaxInt32)) }
	p := &corev1.Probe{PeriodSeconds: seconds(check.Interval), TimeoutSeconds: seconds(check.Timeout), FailureThreshold: int32(min(check.Failures, math.MaxInt32))}
	switch {
	case len(check.Exec) > 0:
		p.Exec = &corev1.ExecAction{Command: literal(check.Exec)}
	case check.TCP:
		p.TCPSocket = &corev1.TCPSocketAction{Port: port}
	case check.HTTP != "":
		p.HTTPGet = &corev1.HTTPGetAction{Path: check.HTTP, Port: port}
	default:
		return nil
	}
	return p
}
