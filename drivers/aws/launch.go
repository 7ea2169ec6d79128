package aws

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/boot"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

const (
	maxUserData = 16 << 10
	// freeGiB is added to the image's size, since Amazon Linux's leaves little room.
	freeGiB = 8
	// lowestBid is the price that EC2 demands a bid be above.
	lowestBid = 0.001
)

// Launch implements drivers.Provider.
func (p *Provider) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	instance, err := p.launch(ctx, spec)
	return instance, cloud.Settle(err)
}

func (p *Provider) launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	if err := cloud.Check(spec, p.Name()); err != nil {
		return drivers.Instance{}, err
	}
	// The client token covers the time until the tag can be found, and the tag
	// the time after EC2 has forgotten the token.
	earlier, err := p.describe(ctx, &ec2.DescribeInstancesInput{Filters: []types.Filter{filter("tag:"+cloud.LaunchTag, spec.ID)}})
	if err != nil {
		return drivers.Instance{}, err
	} else if len(earlier) > 0 {
		return earlier[0], nil
	}
	request, err := p.request(ctx, spec)
	if err != nil {
		return drivers.Instance{}, err
	}
	// The SDK's retries would repeat capacity errors, and hide a lost reply behind a later refusal.
	reply, err := p.ec2.RunInstances(ctx, request, func(o *ec2.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		return drivers.Instance{}, nameQuota(classify(err), spec)
	} else if len(reply.Instances) == 0 {
		return drivers.Instance{}, errors.New("RunInstances returned no instance")
	}
	instance := p.instance(reply.Instances[0])
	instance.LaunchID, instance.Tags, instance.OnDemand = spec.ID, maps.Clone(spec.Tags), spec.OnDemand
	return instance, nil
}

// request is the same for the same spec, as the client token demands.
func (p *Provider) request(ctx context.Context, spec drivers.LaunchSpec) (*ec2.RunInstancesInput, error) {
	sizes, subnets, err := p.catalog(ctx)
	if err != nil {
		return nil, err
	}
	size, known := sizes[spec.Market.Type]
	if !known || subnets[spec.Market.Zone] == "" {
		return nil, fmt.Errorf("%w: %v is not on offer", drivers.ErrInvalid, spec.Market)
	}
	script, err := boot.Script(spec, boot.Machine{Cloud: "aws", Region: p.config.Region, Arch: size.Arch, Setup: p.opts.Setup})
	if err != nil {
		return nil, err
	} else if len(script) > maxUserData {
		return nil, fmt.Errorf("%w: the setup script makes the user-data %d bytes; EC2 takes %d", drivers.ErrInvalid, len(script), maxUserData)
	}
	image, err := p.image(ctx, imageKind{arch: size.Arch, gpu: cloud.WantsGPU(spec.Resources)})
	if err != nil {
		return nil, err
	}

	request := &ec2.RunInstancesInput{
		ClientToken: &spec.ID, MinCount: aws.Int32(1), MaxCount: aws.Int32(1),
		ImageId: image.ImageId, InstanceType: types.InstanceType(spec.Market.Type),
		SubnetId: new(subnets[spec.Market.Zone]), SecurityGroupIds: p.opts.SecurityGroups,
		UserData:            new(base64.StdEncoding.EncodeToString([]byte(script))),
		BlockDeviceMappings: volumes(image, cloud.RoomGiB(spec)),
		// The second hop lets a container reach the instance's identity.
		MetadataOptions:                   &types.InstanceMetadataOptionsRequest{HttpTokens: types.HttpTokensStateRequired, HttpPutResponseHopLimit: aws.Int32(2)},
		InstanceInitiatedShutdownBehavior: types.ShutdownBehaviorTerminate,
	}
	if spec.Boot.Bucket != "" {
		request.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &p.opts.InstanceProfile}
	}
	tagged := []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface}
	if !spec.OnDemand {
		options := &types.SpotMarketOptions{SpotInstanceType: types.SpotInstanceTypeOneTime, InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate}
		if spec.MaxPrice > lowestBid {
			options.MaxPrice = new(strconv.FormatFloat(spec.MaxPrice, 'f', 6, 64))
		} else if spec.MaxPrice > 0 {
			return nil, fmt.Errorf("%w: EC2 takes only bids above %v", drivers.ErrPriceTooLow, lowestBid)
		}
		request.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot, SpotOptions: options}
		tagged = append(tagged, types.ResourceTypeSpotInstancesRequest)
	}
	tags := sortedTags(cloud.Tags(spec))
	for _, resource := range tagged {
		request.TagSpecifications = append(request.TagSpecifications, types.TagSpecification{ResourceType: resource, Tags: tags})
	}
	return request, nil
}

// volumes overrides every volume of the image, which may have asked to keep them.
func volumes(image image, roomGiB int64) (mappings []types.BlockDeviceMapping) {
	for _, mapping := range image.BlockDeviceMappings {
		if mapping.Ebs == nil {
			continue
		}
		volume := &types.EbsBlockDevice{DeleteOnTermination: new(true)}
		if aws.ToString(mapping.DeviceName) == aws.ToString(image.RootDeviceName) {
			volume.VolumeSize = new(aws.ToInt32(mapping.Ebs.VolumeSize) + freeGiB + int32(roomGiB))
		}
		mappings = append(mappings, types.BlockDeviceMapping{DeviceName: mapping.DeviceName, Ebs: volume})
	}
	return mappings
}

func sortedTags(tags map[string]string) (sorted []types.Tag) {
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		sorted = append(sorted, types.Tag{Key: &key, Value: new(tags[key])})
	}
	return sorted
}
