package fakecloud

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
)

func (c *Cloud) gceMachineTypes(r call) *Fault {
	return gcePage(c, r, c.machines(), func(m machine) object {
		return object{
			"name": m.name, "guestCpus": m.cpus, "memoryMb": m.gib << 10, "isSharedCpu": m.burstable, "architecture": choose(m.arm, "ARM64", "X86_64"),
			"accelerators": choose(m.gpus > 0, []object{{"guestAcceleratorType": "nvidia-l4", "guestAcceleratorCount": m.gpus}}, nil),
		}
	})
}

// gceAccelerators has GPUs for N1 in the first zone only.
func (c *Cloud) gceAccelerators(r call) *Fault {
	names := choose(r.PathValue("zone") == c.Zones[0], []string{"nvidia-l4", "nvidia-tesla-t4", "nvidia-tesla-t4-vws", "nvidia-tesla-v100"}, nil)
	return gcePage(c, r, names, func(name string) object { return object{"name": name} })
}

func money(price float64) object {
	units, fraction := math.Modf(price)
	return object{"currencyCode": "USD", "units": fmt.Sprint(units), "nanos": int(math.Round(fraction * 1e9))}
}

func (c *Cloud) gceSKUs(r call) *Fault {
	var skus []object
	add := func(description, usage string, regions []string, price float64) {
		skus = append(skus, object{
			"description": description + " running in Americas", "category": object{"usageType": usage}, "serviceRegions": regions,
			"pricingInfo": []object{{"pricingExpression": object{"tieredRates": []object{{"unitPrice": money(price)}}}}},
		})
	}
	here := []string{c.Home, c.Remote}
	for _, family := range []string{"N2D AMD Instance", "Compute optimized", "T2A Arm Instance", "G2 Instance", "E2 Instance", "N1 Predefined Instance"} {
		add(family+" Core", "OnDemand", here, CPUPrice*OnDemandFactor)
		add(family+" Ram", "OnDemand", here, GiBPrice*OnDemandFactor)
		add("Spot Preemptible "+family+" Core", "Preemptible", here, CPUPrice)
		add("Spot Preemptible "+family+" Ram", "Preemptible", here, GiBPrice)
	}
	for _, gpu := range []string{"Nvidia L4 GPU", "Nvidia Tesla T4 GPU", "Nvidia Tesla V100 GPU"} {
		add(gpu, "OnDemand", here, GPUPrice*OnDemandFactor)
		add(gpu+" attached to Spot Preemptible VMs", "Preemptible", here, GPUPrice)
	}
	// These must not be taken for the above.
	add("N2D AMD Instance Core", "OnDemand", []string{"us-west2"}, 9)
	add("N2D AMD Custom Instance Core", "OnDemand", here, 9)
	add("N2D AMD Sole Tenancy Instance Core", "OnDemand", here, 9)
	add("Nvidia L4 GPU attached to DWS Defined Duration VMs", "OnDemand", here, 9)

	skus, next := page(c, skus, r.FormValue("pageToken"), 5000)
	return writeJSON(r.w, http.StatusOK, object{"skus": skus, "nextPageToken": next})
}

func (c *Cloud) gceHistory(r call) *Fault {
	var query struct {
		Types              []string
		InstanceProperties struct{ MachineType string }
	}
	_ = json.NewDecoder(r.Body).Decode(&query)
	return writeJSON(r.w, http.StatusOK, object{"priceHistory": each(c.machine(query.InstanceProperties.MachineType).history(), func(h change) object {
		return object{"interval": object{"startTime": h.at}, "listPrice": money(h.price)}
	}), "preemptionHistory": c.preemptionHistory(query.InstanceProperties.MachineType, query.Types)})
}
