package kube

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"time"

	"github.com/cenkalti/backoff/v5"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	appsclient "k8s.io/client-go/kubernetes/typed/apps/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/probe"
	"github.com/tenure/tenure/protocol"
)

const longestPause = time.Second

func (c *Controller) deployments() appsclient.DeploymentInterface {
	return c.site.Client.AppsV1().Deployments(c.site.Namespace)
}

func (c *Controller) services() coreclient.ServiceInterface {
	return c.site.Client.CoreV1().Services(c.site.Namespace)
}

// Execute performs start, restart, stop or release.
func (c *Controller) Execute(ctx context.Context, operation string, addresses heal.Addresses) error {
	switch operation {
	case protocol.Start, protocol.Restart:
		if err := c.stop(ctx); err != nil {
			return err
		}
		err := c.start(ctx, addresses)
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
			defer cancel()
			_, stopErr := c.scaleToZero(ctx)
			return errors.Join(err, stopErr)
		}
		return nil
	case protocol.Stop:
		return c.stop(ctx)
	case protocol.Release:
		return c.release(ctx)
	}
	return fmt.Errorf("a Deployment has no operation %q", operation)
}

func (c *Controller) start(ctx context.Context, addresses heal.Addresses) error {
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return c.applyService(ctx) }); err != nil {
		return err
	}
	if err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return c.applyDeployment(ctx, addresses) }); err != nil {
		return err
	}
	return probe.Await(ctx, longestPause, func() error {
		deployment, service, err := c.objects(ctx)
		switch {
		case err != nil:
			return err
		case deployment == nil || service == nil || replicas(deployment) == 0:
			return backoff.Permanent(errors.New("it was deleted or scaled to zero while it started"))
		case stuck(deployment) != nil:
			return backoff.Permanent(stuck(deployment))
		case deployment.Status.ObservedGeneration < deployment.Generation || deployment.Status.AvailableReplicas == 0:
			return c.whyUnavailable(ctx)
		case address(service) == "":
			return errors.New("its Service has no address")
		}
		return nil
	})
}

func (c *Controller) applyService(ctx context.Context) error {
	wanted := c.service()
	service, err := get(ctx, c, c.services().Get)
	if err != nil {
		return err
	} else if service == nil {
		_, err = c.services().Create(ctx, wanted, metav1.CreateOptions{})
		return err
	}
	service.Spec.Type, service.Spec.Ports, service.Spec.Selector = wanted.Spec.Type, wanted.Spec.Ports, wanted.Spec.Selector
	_, err = c.services().Update(ctx, service, metav1.UpdateOptions{})
	return err
}

func (c *Controller) applyDeployment(ctx context.Context, addresses heal.Addresses) error {
	wanted := c.deployment(addresses)
	deployment, err := get(ctx, c, c.deployments().Get)
	if err != nil {
		return err
	} else if deployment == nil {
		_, err = c.deployments().Create(ctx, wanted, metav1.CreateOptions{})
		return err
	}
	maps.Copy(wanted.Annotations, deployment.Annotations)
	maps.Copy(wanted.Annotations, c.annotations(addresses))
	deployment.Annotations, deployment.Spec = wanted.Annotations, wanted.Spec
	_, err = c.deployments().Update(ctx, deployment, metav1.UpdateOptions{})
	return err
}

// pods leaves out those that are past their time to be killed, as on a node that is gone.
func (c *Controller) pods(ctx context.Context) (pods []corev1.Pod, err error) {
	list, err := c.site.Client.CoreV1().Pods(c.site.Namespace).List(ctx, metav1.ListOptions{LabelSelector: labels.Set(c.labels).String()})
	if err != nil {
		return nil, err
	}
	for _, pod := range list.Items {
		over := pod.Status.Phase == corev1.PodFailed || pod.Status.Phase == corev1.PodSucceeded
		if !over && (pod.DeletionTimestamp == nil || time.Now().Before(pod.DeletionTimestamp.Time)) {
			pods = append(pods, pod)
		}
	}
	return pods, nil
}

// throttledPull matches what registries and the kubelet say of a rate limit, which passes.
var throttledPull = regexp.MustCompile(`(?i)too ?many ?requests|pull QPS exceeded`)

// whyUnavailable returns a permanent error if waiting would not help.
func (c *Controller) whyUnavailable(ctx context.Context) error {
	pods, err := c.pods(ctx)
	if err != nil {
		return err
	}
	for _, pod := range pods {
		for _, container := range pod.Status.ContainerStatuses {
			if waiting := container.State.Waiting; waiting != nil {
				err = fmt.Errorf("pod %s: %s: %s", pod.Name, waiting.Reason, waiting.Message)
				switch waiting.Reason {
				case "CrashLoopBackOff", "ImagePullBackOff", "InvalidImageName":
					if !throttledPull.MatchString(waiting.Message) {
						return backoff.Permanent(err)
					}
				}
			}
		}
	}
	if err == nil {
		err = errors.New("no pod is available")
	}
	return err
}

// scaleToZero reports whether there was anything to scale.
func (c *Controller) scaleToZero(ctx context.Context) (bool, error) {
	deployment, err := get(ctx, c, c.deployments().Get)
	if deployment == nil || replicas(deployment) == 0 {
		return false, err
	}
	_, err = c.deployments().Patch(ctx, c.name, types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
	return err == nil, unlessNotFound(err)
}

func (c *Controller) stop(ctx context.Context) error {
	if _, err := c.scaleToZero(ctx); err != nil {
		return err
	}
	return c.awaitNoPods(ctx)
}

func (c *Controller) awaitNoPods(ctx context.Context) error {
	return probe.Await(ctx, longestPause, func() error {
		deployment, err := get(ctx, c, c.deployments().Get)
		if err != nil {
			return err
		} else if deployment != nil && (deployment.Status.Replicas > 0 || deployment.DeletionTimestamp != nil) {
			return errors.New("the Deployment has not wound down")
		}
		pods, err := c.pods(ctx)
		if err == nil && len(pods) > 0 {
			err = fmt.Errorf("pod %s has not ended", pods[0].Name)
		}
		return err
	})
}

func (c *Controller) release(ctx context.Context) error {
	if _, err := c.KillHost(ctx); err != nil {
		return err
	}
	if err := c.awaitNoPods(ctx); err != nil {
		return err
	}
	// The Service goes last: while it exists, Observe shows that there is something to release.
	return probe.Await(ctx, longestPause, func() error {
		service, err := get(ctx, c, c.services().Get)
		if service == nil {
			return err
		}
		if err := unlessNotFound(c.services().Delete(ctx, c.name, metav1.DeleteOptions{})); err != nil {
			return backoff.Permanent(err)
		}
		return errors.New("its Service has not gone")
	})
}

// KillProgram scales the Deployment to zero.
func (c *Controller) KillProgram(ctx context.Context) (bool, error) { return c.scaleToZero(ctx) }

// KillHost deletes the Deployment.
func (c *Controller) KillHost(ctx context.Context) (bool, error) {
	if deployment, err := get(ctx, c, c.deployments().Get); deployment == nil {
		return false, err
	}
	err := c.deployments().Delete(ctx, c.name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	return err == nil, unlessNotFound(err)
}
