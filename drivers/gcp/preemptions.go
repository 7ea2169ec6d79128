package gcp

import (
	"context"
	"strings"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/tenure/tenure/spot"
)

// preemptionMemory is how much of the preemption history counts.
const preemptionMemory = 7 * 24 * time.Hour

// InterruptionRates implements drivers.InterruptionRater with the last week of the
// capacity advice API's preemption history. That gives the share of the VMs that
// stopped which were preempted, and not how long they ran, so it is taken as the
// chance within a day. It has none for a type with attached GPUs.
func (p *Provider) InterruptionRates(ctx context.Context, markets []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	rates := map[spot.Market]spot.InterruptionRate{}
	for _, market := range markets {
		if strings.Contains(market.Type, gpuSeparator) {
			continue
		}
		reply, err := p.capacityHistory(ctx, market, "PREEMPTION")
		if err != nil {
			return rates, err
		}
		if share := recentShare(reply.GetPreemptionHistory(), time.Now().Add(-preemptionMemory)); share > 0 {
			rates[market] = spot.InterruptionRate{Fraction: min(share, 1), Per: 24 * time.Hour}
		}
	}
	return rates, nil
}

func recentShare(records []*computepb.CapacityHistoryResponsePreemptionRecord, since time.Time) float64 {
	var sum, count float64
	for _, record := range records {
		if record.PreemptionRate != nil && parseTime(record.GetInterval().GetStartTime()).After(since) {
			sum, count = sum+record.GetPreemptionRate(), count+1
		}
	}
	return sum / max(count, 1)
}
