package azure

import (
	"cmp"
	"encoding/json"
	"errors"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

var errorKinds = map[string]error{
	"SkuNotAvailable":                       drivers.ErrNoCapacity,
	"AllocationFailed":                      drivers.ErrNoCapacity,
	"ZonalAllocationFailed":                 drivers.ErrNoCapacity,
	"OverconstrainedAllocationRequest":      drivers.ErrNoCapacity,
	"OverconstrainedZonalAllocationRequest": drivers.ErrNoCapacity,
	"AzureSpotIsNotSupportedForThisVMSize":  drivers.ErrNoCapacity,
	"SubnetIsFull":                          drivers.ErrNoCapacity,
	"SpotPriceGreaterThanProvidedMaxPrice":  drivers.ErrPriceTooLow,
	"QuotaExceeded":                         drivers.ErrQuota,
	"PublicIPCountLimitReached":             drivers.ErrQuota,
	"StaticPublicIPCountLimitReached":       drivers.ErrQuota,
	"ResourceNotFound":                      drivers.ErrNotFound,
	"NotFound":                              drivers.ErrNotFound,
	// What an operation, which has no HTTP status of its own, says of wrong settings.
	"InvalidResourceReference": drivers.ErrInvalid,
	"InvalidParameter":         drivers.ErrInvalid,
	"BadRequest":               drivers.ErrInvalid,
	"PlatformImageNotFound":    drivers.ErrInvalid,
	"ImageNotFound":            drivers.ErrInvalid,
}

// A refusal is Azure's error on one line, where the SDK's prints the whole reply.
type refusal struct {
	status        int
	Code, Message string
}

func (r *refusal) Error() string { return r.Code + ": " + r.Message }

func (r *refusal) kind() error {
	message := strings.ToLower(r.Message)
	if r.Code == "OperationNotAllowed" && (strings.Contains(message, "quota") || strings.Contains(message, "lowprioritycores")) {
		return drivers.ErrQuota
	}
	return cmp.Or(errorKinds[r.Code], cloud.ByStatus(r.status))
}

// refused returns nil if err is not a reply from Azure.
func refused(err error) *refusal {
	response, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok {
		return nil
	}
	reply := struct{ Error refusal }{refusal{status: response.StatusCode, Code: response.ErrorCode, Message: response.RawResponse.Status}}
	body, _ := runtime.Payload(response.RawResponse)
	_ = json.Unmarshal(body, &reply) // a gateway's reply has no message
	return &reply.Error
}

func classify(err error) error {
	if r := refused(err); r != nil {
		return cloud.Wrap(r.kind(), r)
	}
	return err
}
