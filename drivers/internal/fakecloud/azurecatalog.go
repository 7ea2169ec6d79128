package fakecloud

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// azureSKUs lists a third zone too, which is closed to the subscription.
func (c *Cloud) azureSKUs(r call) *Fault {
	return writeCollection(c, r, c.machines(), func(m machine) object {
		var capabilities []object
		for name, value := range (object{
			"vCPUs": m.cpus, "MemoryGB": m.gib, "GPUs": m.gpus, "CpuArchitectureType": choose(m.arm, "Arm64", "x64"),
			"LowPriorityCapable": "True", "HyperVGenerations": "V1,V2",
		}) {
			capabilities = append(capabilities, object{"name": name, "value": fmt.Sprint(value)})
		}
		return object{
			"resourceType": "virtualMachines", "name": m.name, "capabilities": capabilities,
			"locationInfo": []object{{"zones": choose(strings.Contains(r.FormValue("$filter"), c.Remote), []string{"1"}, []string{"3", "1", "2"})}},
			"restrictions": []object{{"type": "Zone", "restrictionInfo": object{"zones": []string{"3"}}}},
		}
	})
}

func (c *Cloud) retailPrices(r call) *Fault {
	var rows []object
	for _, m := range c.machines() {
		add := func(product, suffix string, days int, price float64) {
			rows = append(rows, object{
				"armSkuName": m.name, "skuName": m.name + suffix, "meterName": m.name + suffix, "productName": product,
				"retailPrice": price, "effectiveStartDate": today.AddDate(0, 0, days),
			})
		}
		const linux = "Virtual Machines Some Series"
		add(linux, "", -1, m.price()*OnDemandFactor)
		add(linux, " Spot", -1, m.price())
		// These must not be taken for the above.
		add(linux, " Spot", -30, 9)
		add(linux, " Spot", 30, 9)
		add(linux, " Low Priority", -1, 9)
		add(linux+" Windows", " Spot", -1, 9)
		add("Some Series Cloud Services", "", -1, 9)
	}
	rows, link := azurePage(c, r, rows)
	return writeJSON(r.w, http.StatusOK, object{"Items": rows, "NextPageLink": link})
}

func (c *Cloud) resourceGraph(r call) *Fault {
	var body struct {
		Query   string
		Options struct {
			SkipToken string `json:"$skipToken"`
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&body)
	var rows []object
	for _, m := range c.machines() {
		sku := object{"name": strings.ToLower(m.name)}
		if strings.Contains(body.Query, "/skuspotevictionrate/") {
			rows = append(rows, object{"sku": sku, "properties": object{"evictionRate": choose(m.name == c.Types.Small, "5-10", "")}})
		} else if strings.Contains(body.Query, "'"+m.name+"'") {
			rows = append(rows, object{"sku": sku, "properties": object{"spotPrices": each(m.history(), func(h change) object {
				return object{"priceUSD": h.price, "effectiveDate": h.at}
			})}})
		}
	}
	rows, next := page(c, rows, body.Options.SkipToken, 1000)
	return writeJSON(r.w, http.StatusOK, object{"data": rows, "$skipToken": next})
}
