package aws

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// Get implements drivers.Provider.
func (p *Provider) Get(ctx context.Context, id string) (drivers.Instance, error) {
	found, err := p.describe(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if err != nil {
		return drivers.Instance{}, err
	} else if len(found) == 0 || found[0].ID != id {
		return drivers.Instance{}, cloud.NotFound(id)
	}
	return found[0], nil
}

// List implements drivers.Provider. Ended instances stay in it for about an hour.
func (p *Provider) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	filters := []types.Filter{filter("tag-key", cloud.LaunchTag)}
	for key, value := range tags {
		if value != "" {
			filters = append(filters, filter("tag:"+key, value))
		}
	}
	found, err := p.describe(ctx, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: aws.Int32(1000)})
	return slices.DeleteFunc(found, func(i drivers.Instance) bool { return !cloud.Matches(i, tags) }), err
}

// Terminate implements drivers.Provider.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	if _, err := p.Get(ctx, id); err != nil {
		return err
	}
	_, err := p.ec2.TerminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}})
	return classify(err)
}

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// describe returns Tenure's among the matching instances.
func (p *Provider) describe(ctx context.Context, query *ec2.DescribeInstancesInput) (found []drivers.Instance, err error) {
	err = eachPage(ctx, ec2.NewDescribeInstancesPaginator(p.ec2, query), func(page *ec2.DescribeInstancesOutput) {
		for _, reservation := range page.Reservations {
			for _, vm := range reservation.Instances {
				if instance := p.instance(vm); instance.LaunchID != "" {
					found = append(found, instance)
				}
			}
		}
	})
	if err != nil {
		return nil, err
	}
	return found, nil
}

type paginator[Page, Option any] interface {
	HasMorePages() bool
	NextPage(context.Context, ...Option) (Page, error)
}

func eachPage[Page, Option any](ctx context.Context, pages paginator[Page, Option], visit func(Page)) error {
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return classify(err)
		}
		visit(page)
	}
	return nil
}

var endReasons = map[string]drivers.EndReason{
	"Server.SpotInstanceTermination":      drivers.EndRevoked,
	"Server.SpotInstanceShutdown":         drivers.EndRevoked,
	"Client.UserInitiatedShutdown":        drivers.EndTerminated,
	"Client.InstanceInitiatedShutdown":    drivers.EndTerminated,
	"Server.InsufficientInstanceCapacity": drivers.EndFailed,
	"Server.InternalError":                drivers.EndFailed,
	"Server.ScheduledStop":                drivers.EndFailed,
	"Client.InternalError":                drivers.EndFailed,
	"Client.InvalidSnapshot.NotFound":     drivers.EndFailed,
	"Client.VolumeLimitExceeded":          drivers.EndFailed,
}

// transitionTime finds the time in "Service initiated (2026-01-02 15:04:05 GMT)".
var transitionTime = regexp.MustCompile(`\d{4}-\d\d-\d\d \d\d:\d\d:\d\d`)

func (p *Provider) instance(vm types.Instance) drivers.Instance {
	instance := drivers.Instance{
		ID: aws.ToString(vm.InstanceId), OnDemand: vm.InstanceLifecycle != types.InstanceLifecycleTypeSpot,
		LaunchedAt: aws.ToTime(vm.LaunchTime),
	}
	tags := map[string]string{}
	for _, tag := range vm.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	instance.LaunchID, instance.Tags = cloud.Untag(tags)
	instance.Market = p.market(cloud.Value(vm.Placement).AvailabilityZone, vm.InstanceType)
	instance.Addresses = cloud.Addresses(aws.ToString(vm.PrivateIpAddress), aws.ToString(vm.PublicIpAddress))

	switch cloud.Value(vm.State).Name {
	case types.InstanceStateNamePending, "":
		instance.State = drivers.StatePending
	case types.InstanceStateNameRunning:
		instance.State = drivers.StateRunning
	default:
		instance.State, instance.End = drivers.StateEnded, drivers.EndUnknown
		code := aws.ToString(cloud.Value(vm.StateReason).Code)
		if reason, known := endReasons[code]; known {
			instance.End = reason
		}
		if instance.End == drivers.EndFailed {
			instance.Failure = cloud.Wrap(errorKinds[strings.TrimPrefix(code, "Server.")], errors.New(code))
		}
		instance.EndedAt, _ = time.Parse(time.DateTime, transitionTime.FindString(aws.ToString(vm.StateTransitionReason)))
	}
	return instance
}
