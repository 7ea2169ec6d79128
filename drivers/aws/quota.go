package aws

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/aws/smithy-go"

	"github.com/tenure/tenure/drivers"
)

// A quota is a limit on the vCPUs of some families of types, in one region.
type quota struct{ name, code string }

func (q quota) String() string { return fmt.Sprintf("%q (%s)", q.name, q.code) }

var quotas = []struct {
	types          *regexp.Regexp
	families       string
	spot, onDemand string
}{
	{regexp.MustCompile(`^(g|gr|vt)\d`), "G and VT", "L-3819A6DF", "L-DB2E81BA"},
	{regexp.MustCompile(`^p\d`), "P", "L-7212CCBC", "L-417A185B"},
	{regexp.MustCompile(`^([acdhimrtz]|im|is)\d`), "Standard (A, C, D, H, I, M, R, T, Z)", "L-34B43A08", "L-1216C47A"},
}

func quotaOf(spec drivers.LaunchSpec) (q quota, known bool) {
	for _, group := range quotas {
		switch {
		case !group.types.MatchString(spec.Market.Type):
		case spec.OnDemand:
			return quota{"Running On-Demand " + group.families + " instances", group.onDemand}, true
		default:
			return quota{"All " + group.families + " Spot Instance Requests", group.spot}, true
		}
	}
	return quota{}, false
}

// nameQuota adds what EC2 leaves out of a refusal for vCPUs: which quota to raise.
func nameQuota(err error, spec drivers.LaunchSpec) error {
	api, refused := errors.AsType[smithy.APIError](err)
	q, known := quotaOf(spec)
	if known && refused && (api.ErrorCode() == "MaxSpotInstanceCountExceeded" || api.ErrorCode() == "VcpuLimitExceeded") {
		return fmt.Errorf("%v: %w", q, err)
	}
	return err
}
