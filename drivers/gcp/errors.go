package gcp

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"

	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/api/googleapi"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// errorKinds has the codes of failed operations, and the reasons of refused requests.
var errorKinds = map[string]error{
	"ZONE_RESOURCE_POOL_EXHAUSTED":              drivers.ErrNoCapacity,
	"ZONE_RESOURCE_POOL_EXHAUSTED_WITH_DETAILS": drivers.ErrNoCapacity,
	"UNSUPPORTED_OPERATION":                     drivers.ErrNoCapacity, // preempted while starting
	"IP_SPACE_EXHAUSTED":                        drivers.ErrNoCapacity,
	"IP_SPACE_EXHAUSTED_WITH_DETAILS":           drivers.ErrNoCapacity,
	"QUOTA_EXCEEDED":                            drivers.ErrQuota,
	"quotaExceeded":                             drivers.ErrQuota,
	"RESOURCE_OPERATION_RATE_EXCEEDED":          drivers.ErrThrottled,
	"rateLimitExceeded":                         drivers.ErrThrottled,
	"userRateLimitExceeded":                     drivers.ErrThrottled,
}

func status(err error) int {
	if api, ok := errors.AsType[*googleapi.Error](err); ok {
		return api.Code
	}
	return 0
}

// classify goes by the reason first, because throttling comes as HTTP 403.
func classify(err error) error {
	api, ok := errors.AsType[*googleapi.Error](err)
	if !ok {
		return err
	}
	var kind error
	for _, item := range api.Errors {
		kind, err = cmp.Or(kind, errorKinds[item.Reason]), fmt.Errorf("%s: %w", item.Reason, err)
	}
	return cloud.Wrap(cmp.Or(kind, cloud.ByStatus(api.Code)), err)
}

// insertError reads a finished operation, whose codes the SDK's own error drops.
func insertError(operation *computepb.Operation) error {
	failures := operation.GetError().GetErrors()
	code := int(operation.GetHttpErrorStatusCode())
	if len(failures) == 0 && code < http.StatusBadRequest {
		return nil
	}
	var kind error
	text := operation.GetHttpErrorMessage()
	for _, failure := range failures {
		kind = cmp.Or(kind, errorKinds[failure.GetCode()])
		text = failure.GetCode() + ": " + failure.GetMessage()
	}
	// A repeat would only replay this operation, so even throttling or an internal error is final.
	kind = cmp.Or(kind, cloud.ByStatus(code))
	if kind == nil || errors.Is(kind, drivers.ErrThrottled) {
		kind = drivers.ErrNoCapacity
	}
	return fmt.Errorf("%w: %s", kind, text)
}
