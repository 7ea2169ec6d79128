package cloud

import (
	"fmt"
	"math"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/finding"
)

// A Quota is one limit that an instance counts against.
type Quota struct {
	Name string
	// Free is what is left of it, and Each is what one instance takes.
	Free, Each float64
}

func (q Quota) room() float64 { return math.Floor(max(q.Free, 0) / q.Each) }

// CheckQuotas judges by the first of the alternatives that has room for count
// instances, or else by the roomiest. raise says where to ask for more.
func CheckQuotas(specs []drivers.LaunchSpec, count int, raise string, quotas func(drivers.LaunchSpec) []Quota) drivers.Finding {
	var best Quota
	var kind string
	for _, spec := range specs {
		var tightest Quota
		for _, q := range quotas(spec) {
			if q.Each > 0 && (tightest.Name == "" || q.room() < tightest.room()) {
				tightest = q
			}
		}
		if tightest.Name != "" && (kind == "" || best.room() < float64(count) && tightest.room() > best.room()) {
			best, kind = tightest, spec.Market.Type
		}
	}
	if kind == "" {
		return finding.Warning("quota", "not checked: none is known for "+specs[0].Market.Type, "look it up "+raise)
	}
	detail := fmt.Sprintf("%s leaves room for %g of %s, and the job can use %d", best.Name, best.room(), kind, count)
	remedy := fmt.Sprintf("raise it by %g %s", float64(count)*best.Each-best.Free, raise)
	switch {
	case best.room() == 0:
		return finding.Failed("quota", detail, remedy)
	case best.room() < float64(count):
		return finding.Warning("quota", detail, remedy+", or the tasks take turns")
	}
	return finding.OK("quota", detail)
}

// CheckBucket turns the settings of a bucket that cost money into findings, or gives one that says there are none.
func CheckBucket(costly []drivers.Finding) []drivers.Finding {
	if len(costly) == 0 {
		return []drivers.Finding{finding.OK("bucket", "no setting makes checkpoints dearer")}
	}
	return costly
}
