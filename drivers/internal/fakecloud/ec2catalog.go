package fakecloud

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
)

func (c *Cloud) describeTypes(r call) *Fault {
	return writePage(c, r, "instanceTypeSet", c.machines(), func(m machine) string {
		gpus := element("gpuInfo", element("gpus", element("item", text("manufacturer", "NVIDIA"), text("count", m.gpus),
			text("name", m.gpu), element("memoryInfo", text("sizeInMiB", m.gpuMiB)))))
		return element("item", text("instanceType", m.name), text("currentGeneration", true), text("burstablePerformanceSupported", m.burstable),
			element("vCpuInfo", text("defaultVCpus", m.cpus)), element("memoryInfo", text("sizeInMiB", m.gib<<10)),
			element("processorInfo", element("supportedArchitectures", text("item", choose(m.arm, "arm64", "x86_64")))), choose(m.gpus > 0, gpus, ""))
	})
}

func (c *Cloud) describeRegions(r call) *Fault {
	return writeXML(r, element("regionInfo", element("item", text("regionName", c.Home)), element("item", text("regionName", c.Remote))))
}

func (c *Cloud) describeSubnets(r call) *Fault {
	zones := c.zonesIn(signedRegion(r))
	if ids := values(r.Form, "SubnetId"); len(ids) > 0 {
		zones = each(ids, func(id string) string { return strings.TrimPrefix(id, "subnet-") })
	}
	return writePage(c, r, "subnetSet", zones, func(zone string) string {
		return element("item", text("subnetId", "subnet-"+zone), text("availabilityZone", zone), text("availabilityZoneId", zoneID(zone)), text("mapPublicIpOnLaunch", true))
	})
}

// describeImages names an image after the query. It has volumes that it wants kept.
func describeImages(r call) *Fault {
	volume := func(device string) string {
		return element("item", text("deviceName", device), element("ebs", text("volumeSize", 8), text("deleteOnTermination", false)))
	}
	image := func(id, date string) string {
		return element("item", text("imageId", id), text("creationDate", date+"T00:00:00.000Z"), text("rootDeviceName", "/dev/xvda"),
			element("blockDeviceMapping", volume("/dev/xvda"), volume("/dev/sdb")))
	}
	if id := r.FormValue("ImageId.1"); id != "" {
		return writeXML(r, element("imagesSet", image(id, "2026-01-01")))
	}
	name := r.FormValue("Owner.1") + " " + r.FormValue("Filter.1.Value.1")
	return writeXML(r, element("imagesSet", image("old", "2025-01-01"), image(name, "2026-01-01"), image("older", "2024-01-01")))
}

func (c *Cloud) describeSpotPrices(r call) *Fault {
	since, _ := time.Parse(time.RFC3339, r.FormValue("StartTime"))
	asked := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	var rows []string
	for product, factor := range map[string]float64{"Linux/UNIX": 1, "Linux/UNIX (Amazon VPC)": 1, "Windows": 2} {
		for _, zone := range c.zonesIn(signedRegion(r)) {
			for _, m := range c.machines() {
				if !asked(values(r.Form, "ProductDescription"), product) || !asked(values(r.Form, "InstanceType"), m.name) || !asked(r.Form["AvailabilityZone"], zone) {
					continue
				}
				for _, change := range m.history() {
					rows = append(rows, element("item", text("productDescription", product), text("availabilityZone", zone), text("instanceType", m.name),
						text("spotPrice", fmt.Sprintf("%.6f", factor*change.price)), text("timestamp", change.at.Format(time.RFC3339))))
					if change.at.Before(since) {
						break
					}
				}
			}
		}
	}
	slices.Sort(rows) // stable from page to page, but not by time
	return writePage(c, r, "spotPriceHistorySet", rows, func(row string) string { return row })
}

func (c *Cloud) getProducts(r call) *Fault {
	var query struct {
		NextToken string
		Filters   []struct{ Field, Value string }
	}
	_ = json.NewDecoder(r.Body).Decode(&query)
	var entries []string
	for _, m := range c.machines() {
		for i, system := range []string{"Linux", "Windows"} {
			attributes := map[string]string{"instanceType": m.name, "operatingSystem": system}
			if slices.ContainsFunc(query.Filters, func(f struct{ Field, Value string }) bool {
				return attributes[f.Field] != "" && attributes[f.Field] != f.Value
			}) {
				continue
			}
			dimension := object{"unit": "Hrs", "pricePerUnit": object{"USD": fmt.Sprintf("%.10f", m.price()*OnDemandFactor*float64(1+i))}}
			entry, _ := json.Marshal(object{
				"product": object{"attributes": attributes},
				"terms":   object{"OnDemand": object{"SKU.TERM": object{"priceDimensions": object{"SKU.TERM.RATE": dimension}}}},
			})
			entries = append(entries, string(entry))
		}
	}
	entries, next := page(c, entries, query.NextToken, 100)
	return writeJSON(r.w, http.StatusOK, object{"PriceList": entries, "NextToken": next})
}

func (c *Cloud) spotAdvisor(r call) *Fault {
	return writeJSON(r.w, http.StatusOK, object{"spot_advisor": object{"us-east-1": object{"Linux": object{c.Types.Small: object{"s": 67, "r": 1}}}}})
}
