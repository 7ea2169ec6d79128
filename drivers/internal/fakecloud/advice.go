package fakecloud

import (
	"net/http"
	"slices"
	"time"
)

func zoneID(zone string) string { return "id-of-" + zone }

// placementScores gives a region's first zone 9 and the others 3, and all of them 1 for fewer than three types.
func (c *Cloud) placementScores(r call) *Fault {
	regions := values(r.Form, "RegionName")
	if len(regions) != 1 || r.FormValue("SingleAvailabilityZone") != "true" || !r.Form.Has("TargetCapacity") {
		return refusal(http.StatusBadRequest, "InvalidParameterCombination", "the fake scores the zones of one region")
	}
	zones := c.zonesIn(regions[0])
	return writePage(c, r, "spotPlacementScoreSet", zones, func(zone string) string {
		score := choose(len(values(r.Form, "InstanceType")) < 3, 1, choose(zone == zones[0], 9, 3))
		return element("item", text("region", regions[0]), text("availabilityZoneId", zoneID(zone)), text("score", score))
	})
}

// preemptionHistory has 7.5% for the small type in the last week, and more before that.
func (c *Cloud) preemptionHistory(kind string, asked []string) []object {
	if kind != c.Types.Small || !slices.Contains(asked, "PREEMPTION") {
		return nil
	}
	return each([]int{20, 2, 1}, func(daysAgo int) object {
		return object{"interval": object{"startTime": time.Now().UTC().AddDate(0, 0, -daysAgo)}, "preemptionRate": choose(daysAgo > 7, 0.5, 0.075)}
	})
}
