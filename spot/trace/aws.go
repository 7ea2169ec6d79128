package trace

import (
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

// otherAWSOutputs are the forms of describe-spot-price-history that are not read.
var otherAWSOutputs = []struct {
	start *regexp.Regexp
	name  string
}{
	{regexp.MustCompile(`(?m)^\| +DescribeSpotPriceHistory +\|`), "the AWS CLI's table output"},
	{regexp.MustCompile(`(?m)^[- ]*(SpotPriceHistory|SpotPrice|AvailabilityZone):`), "the AWS CLI's YAML output"},
	{regexp.MustCompile(`<DescribeSpotPriceHistoryResponse`), "the EC2 API's XML"},
}

func refuseOtherAWSOutput(head []byte) error {
	head = head[:min(len(head), 2<<10)]
	for _, output := range otherAWSOutputs {
		if output.start.Match(head) {
			return fmt.Errorf("line 1: this is %s, which is not read; run aws ec2 describe-spot-price-history with --output json or --output text", output.name)
		}
	}
	return nil
}

func readAWSPrices(j *input.JSON, c *collector) error {
	type awsRecord struct {
		AvailabilityZone, AvailabilityZoneID, InstanceType, ProductDescription, Timestamp string
		SpotPrice                                                                         json.Number
	}
	var record awsRecord
	return j.Array(func() error {
		record = awsRecord{}
		if err := j.Decode(&record); err != nil {
			return err
		}
		when, err := input.ParseTime(record.Timestamp)
		if err != nil {
			return fmt.Errorf("bad Timestamp: %w", err)
		}
		price, err := record.SpotPrice.Float64()
		if err != nil {
			return fmt.Errorf("bad SpotPrice: %.40q is not a number", record.SpotPrice)
		}
		s, err := c.series(spot.Market{Provider: "aws", Zone: cmp.Or(record.AvailabilityZone, record.AvailabilityZoneID),
			Type: record.InstanceType, OS: record.ProductDescription})
		if err != nil {
			return err
		}
		return c.addPrice(s, when, price)
	})
}

func readAWSText(t *input.Table, c *collector) error {
	tag, zone, kind, system := t.Column("tag"), t.Column("zone"), t.Column("type"), t.Column("os")
	when, price, zoneOrID := t.Column("time"), t.Column("price"), t.Columns("zone|id")
	for t.Next() {
		// Between pages the CLI prints a token, or None, on a line of its own.
		if !strings.EqualFold(t.String(tag), "SpotPriceHistory") && t.Width() <= 2 {
			if err := c.countOther(); err != nil {
				t.Failf("%w", err)
			}
			c.morePages = strings.EqualFold(t.String(tag), "NextToken") && t.Has(zone)
			continue
		}
		c.morePages = false
		s, err := c.series(spot.Market{Provider: "aws", Zone: t.First(zoneOrID), Type: t.String(kind), OS: t.String(system)})
		if err == nil {
			err = c.addPrice(s, t.Time(when), t.Float(price))
		}
		if err != nil {
			t.Failf("%w", err)
		}
	}
	return t.Err()
}
