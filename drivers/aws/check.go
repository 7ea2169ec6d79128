package aws

import (
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/aws/smithy-go"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/internal/finding"
)

// Check implements drivers.Checker. It compares with a quota's limit, and does not count what already runs.
func (p *Provider) Check(ctx context.Context, specs []drivers.LaunchSpec, count int) []drivers.Finding {
	sizes, subnets, err := p.catalog(ctx)
	if err != nil {
		return []drivers.Finding{finding.Failed("permissions", err.Error(), grantPermissions)}
	}
	spec := specs[0]
	findings := []drivers.Finding{p.checkImage(ctx, spec, sizes[spec.Market.Type].Arch)}
	if findings[0].Verdict != drivers.VerdictFailed {
		findings = append(findings, p.checkLaunch(ctx, spec))
	}
	findings = append(findings, p.checkQuota(ctx, specs, count, sizes), p.checkNetwork(ctx, slices.Sorted(maps.Values(subnets))))
	return append(findings, p.checkBucket(ctx, spec.Boot.Bucket)...)
}

const grantPermissions = "grant the permissions, and make the instance profile, as in docs/provider-aws.md"

func (p *Provider) checkImage(ctx context.Context, spec drivers.LaunchSpec, arch string) drivers.Finding {
	remedy := "set image= to the ID of an " + arch + " AMI in " + p.config.Region
	image, err := p.image(ctx, imageKind{arch: arch, gpu: cloud.WantsGPU(spec.Resources)})
	if err != nil {
		return finding.Failed("image", err.Error(), remedy)
	}
	if has := architectures[types.ArchitectureType(image.Architecture)]; has != "" && has != arch {
		return finding.Failed("image", fmt.Sprintf("it is for %s, and %s is %s", has, spec.Market.Type, arch), remedy)
	}
	return finding.OK("image", aws.ToString(cmp.Or(image.Name, image.ImageId)))
}

func (p *Provider) checkLaunch(ctx context.Context, spec drivers.LaunchSpec) drivers.Finding {
	request, err := p.request(ctx, spec)
	if err != nil {
		return finding.Failed("settings", err.Error(), "correct the provider's or the bucket's URL")
	}
	request.DryRun = new(true)
	_, err = p.ec2.RunInstances(ctx, request)
	if api, ok := errors.AsType[smithy.APIError](err); err == nil || ok && api.ErrorCode() == "DryRunOperation" {
		return finding.OK("permissions", "EC2 accepts a dry run of the launch")
	}
	return finding.Failed("permissions", err.Error(), grantPermissions)
}

func (p *Provider) checkQuota(ctx context.Context, specs []drivers.LaunchSpec, count int, sizes map[string]drivers.Resources) drivers.Finding {
	limits := map[quota]float64{}
	for _, spec := range specs {
		q, known := quotaOf(spec)
		if _, read := limits[q]; read || !known {
			continue
		}
		var reply struct{ Quota struct{ Value float64 } }
		header := http.Header{"X-Amz-Target": {"ServiceQuotasV20190624.GetServiceQuota"}, "Content-Type": {"application/x-amz-json-1.1"}}
		body, err := p.send(ctx, signedRequest{
			service: "servicequotas", region: p.config.Region, method: http.MethodPost, path: "/", header: header,
			body: `{"ServiceCode": "ec2", "QuotaCode": "` + q.code + `"}`,
		})
		if err := cmp.Or(err, json.Unmarshal(body, &reply)); err != nil {
			return finding.Unchecked("quota", err, "servicequotas:GetServiceQuota")
		}
		limits[q] = reply.Quota.Value
	}
	return cloud.CheckQuotas(specs, count, "in Service Quotas for "+p.config.Region, func(spec drivers.LaunchSpec) []cloud.Quota {
		if q, known := quotaOf(spec); known {
			return []cloud.Quota{{Name: q.String(), Free: limits[q], Each: sizes[spec.Market.Type].CPUs}}
		}
		return nil
	})
}

// checkNetwork reports the first subnet from which S3 cannot be reached, or else the first from which that costs money.
func (p *Provider) checkNetwork(ctx context.Context, ids []string) drivers.Finding {
	subnets, err := p.ec2.DescribeSubnets(ctx, &ec2.DescribeSubnetsInput{SubnetIds: ids})
	var tables []types.RouteTable
	if err == nil {
		pages := ec2.NewDescribeRouteTablesPaginator(p.ec2, &ec2.DescribeRouteTablesInput{})
		err = eachPage(ctx, pages, func(page *ec2.DescribeRouteTablesOutput) { tables = append(tables, page.RouteTables...) })
	}
	if err != nil {
		return finding.Unchecked("network", err, "ec2:DescribeRouteTables")
	}
	worst := finding.OK("network", "every subnet has a route to S3")
	for _, subnet := range subnets.Subnets {
		var endpoint, public, relayed bool
		for _, route := range routesOf(subnet, tables) {
			gateway, isDefault := aws.ToString(route.GatewayId), aws.ToString(route.DestinationCidrBlock) == "0.0.0.0/0"
			switch {
			case route.State == types.RouteStateBlackhole:
			case isDefault && strings.HasPrefix(gateway, "igw-"):
				public = aws.ToBool(subnet.MapPublicIpOnLaunch)
			case isDefault:
				relayed = true
			case strings.HasPrefix(gateway, "vpce-"):
				endpoint = true
			}
		}
		id := aws.ToString(subnet.SubnetId)
		switch {
		case endpoint || public:
		case !relayed:
			return finding.Failed("network", id+" has no route to S3", "let it assign public addresses, or add a gateway endpoint for S3")
		case worst.Verdict == drivers.VerdictOK:
			worst = finding.Warning("network", id+" reaches S3 through a gateway that is billed by the GB", "add a gateway endpoint for S3, which is free")
		}
	}
	return worst
}

// routesOf returns the routes of the subnet's own table, or else of its VPC's main one.
func routesOf(subnet types.Subnet, tables []types.RouteTable) (routes []types.Route) {
	for _, table := range tables {
		for _, association := range table.Associations {
			if aws.ToString(association.SubnetId) == aws.ToString(subnet.SubnetId) {
				return table.Routes
			}
			if aws.ToBool(association.Main) && aws.ToString(table.VpcId) == aws.ToString(subnet.VpcId) {
				routes = table.Routes
			}
		}
	}
	return routes
}

func (p *Provider) checkBucket(ctx context.Context, bucketURL string) []drivers.Finding {
	u, err := url.Parse(bucketURL)
	if err != nil || u.Scheme != "s3" || u.Query().Has("endpoint") {
		return nil
	}
	var costly []drivers.Finding
	region := cmp.Or(u.Query().Get("region"), p.config.Region)
	if region != p.config.Region {
		costly = append(costly, finding.Warning("bucket", "it is in "+region+", so every checkpoint pays for transfer", "use one in "+p.config.Region))
	}
	var versioning struct{ Status string }
	body, err := p.send(ctx, signedRequest{service: "s3", region: region, method: http.MethodGet, path: "/" + u.Host + "?versioning", header: http.Header{}})
	if err := cmp.Or(err, xml.Unmarshal(body, &versioning)); err != nil {
		return append(costly, finding.Unchecked("bucket", err, "s3:GetBucketVersioning"))
	}
	if versioning.Status == "Enabled" {
		costly = append(costly, finding.Warning("bucket", "versioning keeps every deleted checkpoint, and bills it",
			"aws s3api put-bucket-versioning --bucket "+u.Host+" --versioning-configuration Status=Suspended"))
	}
	return cloud.CheckBucket(costly)
}
