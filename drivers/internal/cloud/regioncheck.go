package cloud

import (
	"cmp"
	"context"
	"slices"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/finding"
)

// Check implements drivers.Checker. It reports in full on the region that fares
// best. What fails in another is a warning, since the job can do without that one.
func (p *Regions) Check(ctx context.Context, specs []drivers.LaunchSpec, count int) []drivers.Finding {
	reports, _ := askAll(p, func(r *region) ([]drivers.Finding, error) {
		findings := r.check(ctx, specs, count)
		for i := range findings {
			findings[i].Detail = r.name + ": " + findings[i].Detail
		}
		return findings, nil
	})
	having := func(findings []drivers.Finding, verdict drivers.Verdict) []drivers.Finding {
		return slices.DeleteFunc(slices.Clone(findings), func(f drivers.Finding) bool { return f.Verdict != verdict })
	}
	slices.SortStableFunc(reports, func(a, b []drivers.Finding) int {
		return cmp.Or(len(having(a, drivers.VerdictFailed))-len(having(b, drivers.VerdictFailed)),
			len(having(a, drivers.VerdictWarning))-len(having(b, drivers.VerdictWarning)))
	})
	findings := reports[0]
	for _, f := range having(slices.Concat(reports[1:]...), drivers.VerdictFailed) {
		findings = append(findings, finding.Warning(f.Subject, f.Detail, f.Remedy))
	}
	return findings
}

// check tries the specs' types in this region's own zones.
func (r *region) check(ctx context.Context, specs []drivers.LaunchSpec, count int) []drivers.Finding {
	const remedy = "leave the region out of the provider's URL, unless the others are not enough"
	offers, err := r.Offers(ctx, specs[0].Resources)
	if err != nil {
		return []drivers.Finding{finding.Failed("offers", err.Error(), remedy)}
	}
	var own []drivers.LaunchSpec
	for _, spec := range specs {
		if i := slices.IndexFunc(offers, func(o drivers.Offer) bool { return o.Market.Type == spec.Market.Type }); i >= 0 {
			spec.Market = offers[i].Market
			own = append(own, spec)
		}
	}
	if len(own) == 0 {
		return []drivers.Finding{finding.Failed("offers", "it has none of the cheapest types", remedy)}
	}
	return r.Check(ctx, own, count)
}
