package aws

import (
	"errors"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

var errorKinds = map[string]error{
	"InsufficientInstanceCapacity":      drivers.ErrNoCapacity,
	"InsufficientCapacity":              drivers.ErrNoCapacity,
	"UnfulfillableCapacity":             drivers.ErrNoCapacity,
	"Unsupported":                       drivers.ErrNoCapacity,
	"InsufficientFreeAddressesInSubnet": drivers.ErrNoCapacity,
	"PendingVerification":               drivers.ErrNoCapacity, // on the first use of a region, for minutes or hours
	"SpotMaxPriceTooLow":                drivers.ErrPriceTooLow,
	"MaxSpotInstanceCountExceeded":      drivers.ErrQuota,
	"VcpuLimitExceeded":                 drivers.ErrQuota,
	"InstanceLimitExceeded":             drivers.ErrQuota,
	"VolumeLimitExceeded":               drivers.ErrQuota,
	"RequestLimitExceeded":              drivers.ErrThrottled,
	"ThrottlingException":               drivers.ErrThrottled,
	"RequestExpired":                    drivers.ErrThrottled, // signed too long ago; a repeat is signed anew
	"InvalidInstanceID.NotFound":        drivers.ErrNotFound,
	"InvalidInstanceID.Malformed":       drivers.ErrNotFound,
	"IdempotentInstanceTerminated":      drivers.ErrNotFound,
	// The token has started an instance, from an older default image perhaps,
	// which the next repeat finds by its tag.
	"IdempotentParameterMismatch": drivers.ErrOutcomeUnknown,
}

// classify goes by the code first, because EC2 reports a lack of capacity as HTTP 500.
func classify(err error) error {
	api, ok := errors.AsType[smithy.APIError](err)
	if !ok {
		return err
	}
	kind := errorKinds[api.ErrorCode()]
	if response, ok := errors.AsType[*smithyhttp.ResponseError](err); kind == nil && ok {
		kind = cloud.ByStatus(response.HTTPStatusCode())
	}
	return cloud.Wrap(kind, err)
}
