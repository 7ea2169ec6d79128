package spot

import (
	"cmp"
	"slices"
	"strings"
	"unicode"

	"github.com/tenure/tenure/cbr"
	"github.com/tenure/tenure/internal/zones"
)

// kinship says how much one market's evidence counts in another's forecast.
var kinship, _ = cbr.Product( // it fails only for weights that are not positive
	cbr.Value("provider", 1, func(m Market) string { return m.Provider }, cbr.Equal),
	cbr.Value("zone", 1, func(m Market) string { return m.Zone }, likeWithin(zones.Region)),
	cbr.Value("type", 1, func(m Market) string { return m.Type }, likeWithin(family)),
)

// likeWithin compares names that fall into groups, as zones do into regions.
func likeWithin(group func(string) string) func(a, b string) float64 {
	return func(a, b string) float64 {
		switch {
		case a == b:
			return 1
		case group(a) == group(b):
			return 0.5
		}
		return 0.25
	}
}

// family is an instance type without its size: m5 for m5.large, n2 for n2-standard-4, Standard_Ds_v5 for Standard_D4s_v5.
func family(instanceType string) string {
	if end := strings.IndexAny(instanceType, ".-"); end >= 0 {
		return instanceType[:end]
	}
	start := strings.IndexFunc(instanceType, unicode.IsDigit)
	if start < 0 {
		return instanceType
	}
	return instanceType[:start] + strings.TrimLeftFunc(instanceType[start:], unicode.IsDigit)
}

// A relative is a market whose evidence bears on another's.
type relative struct {
	*sightings
	weight float64
}

// mostRelatives bounds the time of a forecast.
const mostRelatives = 16

// relatives returns the other markets that are most like one, of those in which an instance has been asked for.
func (m *Model) relatives(market Market) []relative {
	type candidate struct {
		*marketModel
		weight float64
	}
	var candidates []candidate
	m.mu.Lock()
	for _, mm := range m.tried {
		if mm.market == market {
			continue
		}
		if weight := kinship.Compare(market, mm.market); weight > 0 {
			candidates = append(candidates, candidate{mm, weight})
		}
	}
	m.mu.Unlock()
	slices.SortFunc(candidates, func(a, b candidate) int {
		if a.weight != b.weight {
			return cmp.Compare(b.weight, a.weight)
		}
		return cmp.Or(cmp.Compare(a.market.Zone, b.market.Zone), cmp.Compare(a.market.Type, b.market.Type), cmp.Compare(a.market.OS, b.market.OS))
	})
	var relatives []relative
	for _, c := range candidates[:min(len(candidates), mostRelatives)] {
		c.mu.Lock()
		relatives = append(relatives, relative{c.sighted(), c.weight})
		c.mu.Unlock()
	}
	return relatives
}
