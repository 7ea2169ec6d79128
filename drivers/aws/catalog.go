package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// catalog returns the allowed instance types by name, and the subnets by zone.
func (p *Provider) catalog(ctx context.Context) (sizes map[string]drivers.Resources, subnets map[string]string, err error) {
	if subnets, err = p.subnets.Get(ctx, cloud.CatalogAge, p.fetchSubnets); err != nil {
		return nil, nil, err
	}
	sizes, err = p.types.Get(ctx, cloud.CatalogAge, p.fetchTypes)
	return sizes, subnets, err
}

var architectures = map[types.ArchitectureType]string{types.ArchitectureTypeX8664: "amd64", types.ArchitectureTypeArm64: "arm64"}

func (p *Provider) fetchTypes(ctx context.Context) (map[string]drivers.Resources, error) {
	sizes := map[string]drivers.Resources{}
	pages := ec2.NewDescribeInstanceTypesPaginator(p.ec2, &ec2.DescribeInstanceTypesInput{MaxResults: aws.Int32(100)})
	return sizes, eachPage(ctx, pages, func(page *ec2.DescribeInstanceTypesOutput) {
		for _, info := range page.InstanceTypes {
			ordinary := aws.ToBool(info.CurrentGeneration) && !aws.ToBool(info.BurstablePerformanceSupported) && !aws.ToBool(info.BareMetal)
			if size := sizeOf(info); size.Arch != "" && p.selection.AllowsType(string(info.InstanceType), ordinary) {
				sizes[string(info.InstanceType)] = p.selection.Drivable(size, cloud.OpenDriverRuns(size.GPUModel))
			}
		}
	})
}

func sizeOf(info types.InstanceTypeInfo) drivers.Resources {
	size := drivers.Resources{
		CPUs:   float64(aws.ToInt32(cloud.Value(info.VCpuInfo).DefaultVCpus)),
		Memory: aws.ToInt64(cloud.Value(info.MemoryInfo).SizeInMiB) << 20,
	}
	for _, arch := range cloud.Value(info.ProcessorInfo).SupportedArchitectures {
		if name, ok := architectures[arch]; ok {
			size.Arch = name
		}
	}
	for _, gpu := range cloud.Value(info.GpuInfo).Gpus {
		if strings.EqualFold(aws.ToString(gpu.Manufacturer), "NVIDIA") && aws.ToInt32(gpu.Count) > 0 { // a fraction counts as 0
			size.GPUs += int(aws.ToInt32(gpu.Count))
			size.GPUModel, size.GPUMemory = aws.ToString(gpu.Name), advertised(aws.ToInt32(cloud.Value(gpu.MemoryInfo).SizeInMiB))
		}
	}
	return size
}

// advertised gives 24 GiB for a card of "24 GB", which EC2 lists as either 24576 or 22888 MiB.
func advertised(mib int32) int64 {
	bytes := int64(mib) << 20
	if gigabytes := (bytes + 1<<20) / 1e9; gigabytes*1e9 > bytes {
		return gigabytes * cloud.GiB
	}
	return bytes
}

func (p *Provider) fetchSubnets(ctx context.Context) (map[string]string, error) {
	query := &ec2.DescribeSubnetsInput{SubnetIds: p.opts.Subnets}
	if len(p.opts.Subnets) == 0 {
		query.Filters = []types.Filter{filter("default-for-az", "true")}
	}
	subnets := map[string]string{}
	err := eachPage(ctx, ec2.NewDescribeSubnetsPaginator(p.ec2, query), func(page *ec2.DescribeSubnetsOutput) {
		for _, subnet := range page.Subnets {
			// Independent of the reply's order, so that a repeated launch is the same request.
			zone := aws.ToString(subnet.AvailabilityZone)
			subnets[zone] = max(subnets[zone], aws.ToString(subnet.SubnetId))
		}
	})
	if err == nil && len(subnets) == 0 {
		err = fmt.Errorf("%w: %s has no default VPC; name subnets", drivers.ErrInvalid, p.config.Region)
	}
	return subnets, err
}

type image = types.Image

type imageKind struct {
	arch string
	gpu  bool
}

// defaultImages are patterns for the names of Amazon's images.
var defaultImages = map[imageKind]string{
	{"amd64", false}: "al2023-ami-2023.*-x86_64",
	{"arm64", false}: "al2023-ami-2023.*-arm64",
	{"amd64", true}:  "Deep Learning Base OSS Nvidia Driver GPU AMI (Amazon Linux 2023) *",
	{"arm64", true}:  "Deep Learning ARM64 Base OSS Nvidia Driver GPU AMI (Amazon Linux 2023) *",
}

func (p *Provider) image(ctx context.Context, kind imageKind) (image, error) {
	return p.images[kind].Get(ctx, cloud.CatalogAge, func(ctx context.Context) (image, error) {
		wanted := defaultImages[kind]
		query := &ec2.DescribeImagesInput{Owners: []string{"amazon"}, Filters: []types.Filter{filter("name", wanted)}}
		if p.opts.Image != "" {
			wanted, query = p.opts.Image, &ec2.DescribeImagesInput{ImageIds: []string{p.opts.Image}}
		}
		reply, err := p.ec2.DescribeImages(ctx, query)
		if err != nil {
			return image{}, classify(err)
		} else if len(reply.Images) == 0 {
			return image{}, fmt.Errorf("%w: %s has no image %q; name one", drivers.ErrInvalid, p.config.Region, wanted)
		}
		age := func(i image) string { return aws.ToString(i.CreationDate) + aws.ToString(i.ImageId) }
		return slices.MaxFunc(reply.Images, func(a, b image) int { return strings.Compare(age(a), age(b)) }), nil
	})
}
