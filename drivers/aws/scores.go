package aws

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go"

	"github.com/tenure/tenure/spot"
)

// EC2 scores fewer types than this low, whatever its capacity.
const leastScoredTypes = 3

// LaunchChances implements drivers.CapacityRater with Spot placement scores, in
// tenths. EC2 scores a zone for all the types together, and only if there are three or
// more. Without the permission ec2:GetSpotPlacementScores there are none.
func (p *Provider) LaunchChances(ctx context.Context, markets []spot.Market) (map[spot.Market]float64, error) {
	var kinds []string
	for _, market := range markets {
		kinds = append(kinds, market.Type)
	}
	slices.Sort(kinds)
	kinds = slices.Compact(kinds)
	if len(kinds) < leastScoredTypes {
		return nil, nil
	}
	scores, err := p.zoneScores(ctx, kinds)
	if api, ok := errors.AsType[smithy.APIError](err); ok && api.ErrorCode() == "UnauthorizedOperation" {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("placement scores: %w", err)
	}
	chances := map[spot.Market]float64{}
	for _, market := range markets {
		if score := scores[market.Zone]; score > 0 {
			chances[market] = float64(score) / 10
		}
	}
	return chances, nil
}

// zoneScores are by a zone's name, which differs between accounts. EC2 gives them by its ID.
func (p *Provider) zoneScores(ctx context.Context, kinds []string) (map[string]int32, error) {
	byID := map[string]int32{}
	query := &ec2.GetSpotPlacementScoresInput{
		InstanceTypes: kinds, TargetCapacity: aws.Int32(1), SingleAvailabilityZone: new(true), RegionNames: []string{p.config.Region},
	}
	err := eachPage(ctx, ec2.NewGetSpotPlacementScoresPaginator(p.ec2, query), func(page *ec2.GetSpotPlacementScoresOutput) {
		for _, score := range page.SpotPlacementScores {
			byID[aws.ToString(score.AvailabilityZoneId)] = aws.ToInt32(score.Score)
		}
	})
	if err != nil {
		return nil, err
	}
	byName := map[string]int32{}
	err = eachPage(ctx, ec2.NewDescribeSubnetsPaginator(p.ec2, &ec2.DescribeSubnetsInput{SubnetIds: p.opts.Subnets}), func(page *ec2.DescribeSubnetsOutput) {
		for _, subnet := range page.Subnets {
			byName[aws.ToString(subnet.AvailabilityZone)] = byID[aws.ToString(subnet.AvailabilityZoneId)]
		}
	})
	return byName, err
}
