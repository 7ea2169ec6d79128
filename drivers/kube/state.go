package kube

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

const (
	// finalizer keeps a deleted Pod, and with it the reason for its end, until Terminate.
	finalizer = "tenure.invalid/end-reason"
	// recordAnnotation holds a record, since labels cannot hold every tag.
	recordAnnotation     = "tenure.invalid/instance"
	terminatedAnnotation = "tenure.invalid/terminated"
	recordFormat         = 1
)

type record struct {
	Format   int               `json:"format"`
	Zone     string            `json:"zone,omitempty"`
	OnDemand bool              `json:"on_demand,omitempty"`
	Tags     map[string]string `json:"tags,omitempty"`
}

// nodeReasons are what a kubelet or the node controller gives for ending a healthy Pod.
var nodeReasons = []string{"Evicted", "Preempting", "Terminated", "Shutdown", "NodeShutdown", "NodeLost"}

func ours(pod *corev1.Pod) bool { return pod.Labels[cloud.LaunchTag] == pod.Name }

func (p *Provider) describe(pod *corev1.Pod, now time.Time) drivers.Instance {
	var r record
	_ = json.Unmarshal([]byte(pod.Annotations[recordAnnotation]), &r) // a Pod that lost it must still be found and ended
	instance := drivers.Instance{
		ID: pod.Name, LaunchID: pod.Name, Market: p.market(r.Zone), OnDemand: r.OnDemand, Tags: r.Tags,
		State: drivers.StatePending, LaunchedAt: pod.CreationTimestamp.Time,
	}
	for _, address := range pod.Status.PodIPs {
		instance.Addresses = append(instance.Addresses, address.IP)
	}
	switch {
	case ended(pod, now):
		instance.State = drivers.StateEnded
		instance.End, instance.EndedAt = endReason(pod), endTime(pod)
		if instance.End == drivers.EndFailed {
			instance.Failure = failure(pod)
		}
	case pod.Status.Phase == corev1.PodRunning || pod.Status.Phase == corev1.PodUnknown:
		instance.State = drivers.StateRunning
	}
	return instance
}

// ended is false during a grace period, in which the agent takes its last
// checkpoints. A Pod whose node is lost never gets a final phase.
func ended(pod *corev1.Pod, now time.Time) bool {
	if pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed {
		return true
	}
	if pod.DeletionTimestamp == nil {
		return false
	}
	graceless := pod.DeletionGracePeriodSeconds != nil && *pod.DeletionGracePeriodSeconds == 0
	return graceless || !now.Before(pod.DeletionTimestamp.Time)
}

func endReason(pod *corev1.Pod) drivers.EndReason {
	switch {
	case overItsLimit(pod):
		return drivers.EndFailed
	case disruption(pod) != nil || slices.Contains(nodeReasons, pod.Status.Reason):
		return drivers.EndRevoked
	case pod.Annotations[terminatedAnnotation] != "" || pod.Status.Reason == "DeadlineExceeded":
		return drivers.EndTerminated
	case pod.Status.Phase == corev1.PodSucceeded || pod.DeletionTimestamp != nil && started(pod):
		return drivers.EndTerminated
	}
	return drivers.EndFailed
}

// overItsLimit reports whether a Pod was evicted for its own use of storage, which would recur on any node.
func overItsLimit(pod *corev1.Pod) bool {
	return pod.Status.Reason == "Evicted" && disruption(pod) == nil && strings.Contains(pod.Status.Message, " exceed")
}

func started(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodRunning || slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.State.Terminated != nil && !c.State.Terminated.StartedAt.IsZero()
	})
}

func disruption(pod *corev1.Pod) *corev1.PodCondition {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.DisruptionTarget && condition.Status == corev1.ConditionTrue {
			return &condition
		}
	}
	return nil
}

func endTime(pod *corev1.Pod) time.Time {
	for _, container := range pod.Status.ContainerStatuses {
		if end := container.State.Terminated; container.Name == agentContainer && end != nil {
			return end.FinishedAt.Time
		}
	}
	if condition := disruption(pod); condition != nil {
		return condition.LastTransitionTime.Time
	}
	return time.Time{}
}

// failure is the cluster's own explanation, such as a missing node or image, or nil.
func failure(pod *corev1.Pod) error {
	if pod.Status.Message != "" {
		return errors.New(pod.Status.Message)
	}
	for _, container := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		state := container.State
		if message := cmp.Or(cloud.Value(state.Waiting).Message, cloud.Value(state.Terminated).Message); message != "" {
			return errors.New(strings.TrimSpace(message))
		}
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return fmt.Errorf("%w: %s", drivers.ErrNoCapacity, condition.Message)
		}
	}
	return nil
}
