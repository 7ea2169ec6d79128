package fakecloud

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// QuotaCPUs is the free quota of spot vCPUs in an account that is prepared.
const QuotaCPUs = 8

func (c *Cloud) quota() int { return choose(c.opts.Unprepared, 0, QuotaCPUs) }

// answer serves a fixed reply.
func (c *Cloud) answer(pattern string, reply object) {
	c.route(pattern, Catalog, func(r call) *Fault { return writeJSON(r.w, http.StatusOK, reply) })
}

// prepared serves a resource that an unprepared account lacks.
func (c *Cloud) prepared(pattern, reply string) {
	c.route(pattern, Catalog, func(r call) *Fault {
		if c.opts.Unprepared {
			return refusal(http.StatusNotFound, "NotFound", "no such resource")
		}
		fmt.Fprint(r.w, reply)
		return nil
	})
}

func (c *Cloud) ec2DryRun(call) *Fault {
	if c.opts.Unprepared {
		return refusal(http.StatusForbidden, "UnauthorizedOperation", "not authorized to perform ec2:RunInstances")
	}
	return refusal(http.StatusPreconditionFailed, "DryRunOperation", "the request would have succeeded")
}

func (c *Cloud) getServiceQuota(r call) *Fault {
	var query struct{ QuotaCode string }
	_ = json.NewDecoder(r.Body).Decode(&query)
	const standardSpot = "L-34B43A08"
	return writeJSON(r.w, http.StatusOK, object{"Quota": object{"Value": choose(query.QuotaCode == standardSpot, c.quota(), 0)}})
}

func (c *Cloud) describeRouteTables(r call) *Fault {
	route := func(to, gateway string) string {
		return element("item", text("destinationCidrBlock", to), text("gatewayId", gateway))
	}
	return writeXML(r, element("routeTableSet", element("item", element("associationSet", element("item", text("main", true))),
		element("routeSet", route("10.0.0.0/16", "local"), choose(c.opts.Unprepared, "", route("0.0.0.0/0", "igw-1"))))))
}

func (c *Cloud) bucketVersioning(r call) *Fault {
	fmt.Fprint(r.w, element("VersioningConfiguration", choose(c.opts.Unprepared, text("Status", "Enabled"), "")))
	return nil
}

func (c *Cloud) gceQuotas() []object {
	return []object{
		{"metric": "CPUS", "limit": 1000}, {"metric": "PREEMPTIBLE_CPUS", "limit": 0}, {"metric": "N2D_CPUS", "limit": c.quota() + 4, "usage": 4},
		{"metric": "NVIDIA_L4_GPUS", "limit": 1}, {"metric": "IN_USE_ADDRESSES", "limit": 8},
	}
}

func (c *Cloud) serveGCEAccount(project string) {
	testPermissions := func(r call) *Fault {
		var asked struct{ Permissions []string }
		_ = json.NewDecoder(r.Body).Decode(&asked)
		return writeJSON(r.w, http.StatusOK, object{"permissions": choose(c.opts.Unprepared, nil, asked.Permissions)})
	}
	c.route("POST /v1/projects/demo:testIamPermissions", Catalog, testPermissions)
	c.route("POST /v1/projects/-/serviceAccounts/{account}", Catalog, testPermissions)
	c.answer("GET "+project, object{"quotas": []object{{"metric": "GPUS_ALL_REGIONS", "limit": 0}, {"metric": "CPUS_ALL_REGIONS", "limit": 32}}})
	c.prepared("GET /compute/v1/projects/{owner}/global/images/family/{family}", `{"name": "newest"}`)
	c.prepared("GET "+project+"/regions/us-central1/subnetworks/default", `{"privateIpGoogleAccess": false}`)
	c.answer("GET /storage/v1/b/jobs/storageLayout", object{"location": "US-CENTRAL1"})
	c.answer("GET /storage/v1/b/jobs", object{
		"location": "US-CENTRAL1", "softDeletePolicy": object{"retentionDurationSeconds": choose(c.opts.Unprepared, "604800", "0")},
	})
}

func (c *Cloud) serveAzureAccount() {
	usage := func(name string, used, limit int) object {
		return object{"name": object{"value": name}, "currentValue": used, "limit": limit}
	}
	const providers, account = azureSubscription + "/providers", azureGroup + "/Microsoft.Storage/storageAccounts/store"
	c.answer("GET "+providers+"/Microsoft.Compute/locations/eastus/usages", object{"value": []object{usage("cores", 0, 0), usage("lowPriorityCores", 4, c.quota()+4)}})
	c.answer("GET "+providers+"/Microsoft.Network/locations/eastus/usages", object{"value": []object{usage("PublicIPAddresses", 0, 10)}})
	c.answer("GET "+azureGroup+"/Microsoft.Authorization/permissions", object{"value": []object{
		{"actions": []string{"*"}, "notActions": []string{choose(c.opts.Unprepared, "microsoft.compute/*/Write", "Microsoft.Authorization/*/Write")}},
	}})
	c.prepared("GET "+providers+"/Microsoft.Compute/locations/eastus/publishers/{p}/artifacttypes/vmimage/offers/{o}/skus/{s}/versions", `[{"name": "1.0.0"}]`)
	c.prepared("GET "+azureGroup+"/Microsoft.ManagedIdentity/userAssignedIdentities/tenure", "{}")
	c.answer("GET "+azureGroup+"/Microsoft.Network/virtualNetworks", object{"value": []object{
		{"name": "tenure", "location": c.Home}, {"name": "tenure-" + c.Remote, "location": c.Remote}, {"name": "other", "location": "japaneast"},
	}})
	c.prepared("GET "+azureGroup+"/Microsoft.Network/virtualNetworks/tenure/subnets/default", "{}")
	c.answer("GET "+providers+"/Microsoft.Storage/storageAccounts", object{"value": []object{
		{"id": account, "name": "store", "location": "eastus", "sku": object{"name": choose(c.opts.Unprepared, "Standard_RAGRS", "Standard_LRS")}},
	}})
	c.answer("GET "+account+"/blobServices/default", object{"properties": object{"deleteRetentionPolicy": object{"enabled": false}}})
}
