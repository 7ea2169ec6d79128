package fakecloud

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"golang.org/x/time/rate"
)

const (
	azureSubscription = "/subscriptions/sub"
	azureGroup        = azureSubscription + "/resourceGroups/jobs/providers"
	azureVMs          = azureGroup + "/Microsoft.Compute/virtualMachines"
	azureAddresses    = azureGroup + "/Microsoft.Network/publicIPAddresses"
	azureNICs         = azureGroup + "/Microsoft.Network/networkInterfaces"
)

// NewAzure starts Resource Manager for the subscription "sub" and the group
// "jobs". Its audience is "manager", and the Retail Prices API is at /prices.
func NewAzure(tb testing.TB, opts Options) *Cloud {
	reads := rate.NewLimiter(25, 250)
	c := start(tb, &Cloud{
		Home: "eastus", Remote: "westeurope", RemoteZone: "westeurope-1",
		Zones:    []string{"eastus-1", "eastus-2"},
		Types:    Types{Small: "Standard_F2s_v2", Large: "Standard_D8s_v5", Arm: "Standard_D2ps_v5", GPU: "Standard_NC4as_T4_v3", Burstable: "Standard_B2ts_v2"},
		throttle: *refusal(http.StatusTooManyRequests, "TooManyRequests", "slow down"),
		limits: map[Op]*rate.Limiter{
			Launch: rate.NewLimiter(500.0/60, 200), Terminate: rate.NewLimiter(500.0/60, 200), Get: reads, Poll: reads,
			List: rate.NewLimiter(5, 900), Events: rate.NewLimiter(50.0/60, 50),
		},
		refuse: func(w http.ResponseWriter, f Fault) {
			writeJSON(w, f.Status, object{"error": object{"code": f.Code, "message": f.Message}})
		},
	}, opts)
	c.route("PUT "+azureVMs+"/{name}", Launch, c.azurePut)
	c.route("GET "+azureVMs+"/{name}", Get, c.azureGet)
	c.route("DELETE "+azureVMs+"/{name}", Terminate, c.azureDelete)
	c.route("GET "+azureVMs, List, c.azureListing(c.azureVM))
	c.route("GET "+azureSubscription+"/providers/Microsoft.Compute/virtualMachines", List, c.azureListing(func(vm *VM) object {
		return object{"id": strings.ToUpper(azureVMs) + "/" + vm.Name, "properties": object{"instanceView": azureView(vm)}}
	}))
	c.serveAzureNetwork()
	c.route("GET /operations/{name}", Poll, c.azurePoll)
	c.route("GET "+azureSubscription+"/providers/Microsoft.Insights/eventtypes/management/values", Events, c.activityLog)
	c.route("GET "+azureSubscription+"/providers/Microsoft.Compute/skus", Catalog, c.azureSKUs)
	c.route("POST /providers/Microsoft.ResourceGraph/resources", Catalog, c.resourceGraph)
	c.route("GET /prices", Prices, c.retailPrices)
	c.serveAzureAccount()

	c.guest("GET", "/metadata/identity/oauth2/token", "Metadata", "true", func(vm *VM, r *http.Request) string {
		// A policy has added a second identity, so a request must name one.
		return choose(vm.Identity == "" || r.FormValue("msi_res_id") != vm.Identity && r.FormValue("client_id") != GuestKeyID, "",
			fmt.Sprintf(`{"access_token":"%s for %s","client_id":%q,"expires_in":"3599"}`, GuestToken, r.FormValue("resource"), GuestKeyID))
	})
	c.guest("GET", "/metadata/instance/compute/name", "Metadata", "true", func(vm *VM, _ *http.Request) string { return vm.Name })
	c.guest("GET", "/metadata/scheduledevents", "Metadata", "true", func(vm *VM, _ *http.Request) string {
		return fmt.Sprintf(`{"DocumentIncarnation":1,"Events":[{"EventType":"Preempt","EventStatus":"Scheduled","Resources":[%q]}]}`, choose(vm.noticed, vm.Name, "neighbour"))
	})
	return c
}

// azurePage returns a page of items and the link to the next.
func azurePage[T any](c *Cloud, r call, items []T) ([]T, string) {
	items, next := page(c, items, r.FormValue("skip"), 100)
	query := r.URL.Query()
	query.Set("skip", next)
	return items, choose(next == "", "", c.URL+r.URL.Path+"?"+query.Encode())
}

func writeCollection[T any](c *Cloud, r call, items []T, render func(T) object) *Fault {
	items, link := azurePage(c, r, items)
	return writeJSON(r.w, http.StatusOK, object{"value": each(items, render), "nextLink": link})
}

func (c *Cloud) azureListing(render func(*VM) object) handler {
	return func(r call) *Fault {
		return writeCollection(c, r, c.visible(func(vm *VM) bool { return vm.Billed }), render)
	}
}

func (c *Cloud) azureNamed(r call) *VM {
	name := r.PathValue("name")
	return c.last(func(vm *VM) bool { return vm.Billed && vm.Name == name })
}

type azureRequest struct {
	Location   string
	Zones      [1]string
	Tags       map[string]string
	Identity   struct{ UserAssignedIdentities map[string]struct{} }
	Properties struct {
		Priority, EvictionPolicy string
		BillingProfile           *struct{ MaxPrice float64 }
		HardwareProfile          struct{ VMSize string }
		SecurityProfile          struct{ SecurityType string }
		OSProfile                struct{ CustomData string }
		StorageProfile           struct {
			ImageReference struct{ Offer, SKU string }
			OSDisk         struct {
				DeleteOption string
				DiskSizeGB   int
			}
		}
		NetworkProfile struct {
			NetworkInterfaceConfigurations [1]struct {
				Tags       map[string]string
				Properties struct {
					DeleteOption     string
					IPConfigurations [1]struct {
						Properties struct {
							Subnet                       struct{ ID string }
							PublicIPAddressConfiguration *struct {
								Tags       map[string]string
								Properties struct{ DeleteOption string }
							}
						}
					}
				}
			}
		}
	}
}

func (body azureRequest) vm() *VM {
	p := body.Properties
	userData, _ := base64.StdEncoding.DecodeString(p.OSProfile.CustomData)
	vm := &VM{
		Zone: body.Location + "-" + body.Zones[0], Type: p.HardwareProfile.VMSize, Spot: p.Priority == "Spot", Tags: body.Tags, UserData: string(userData),
		Image: p.StorageProfile.ImageReference.Offer + ":" + p.StorageProfile.ImageReference.SKU, DiskGiB: p.StorageProfile.OSDisk.DiskSizeGB,
		Security: p.SecurityProfile.SecurityType,
	}
	for vm.Identity = range body.Identity.UserAssignedIdentities {
		break
	}
	if p.BillingProfile != nil {
		vm.MaxPrice = max(p.BillingProfile.MaxPrice, 0)
	}
	nic := p.NetworkProfile.NetworkInterfaceConfigurations[0]
	address := nic.Properties.IPConfigurations[0].Properties.PublicIPAddressConfiguration
	vm.HasInterface, vm.HasAddress = true, address != nil
	vm.leaksUnless(p.StorageProfile.OSDisk.DeleteOption == "Delete", "disk")
	vm.leaksUnless(nic.Properties.DeleteOption == "Delete" && maps.Equal(nic.Tags, vm.Tags), "interface")
	vm.leaksUnless(address == nil || address.Properties.DeleteOption == "Delete" && maps.Equal(address.Tags, vm.Tags), "address")
	vm.leaksUnless(!vm.Spot || p.EvictionPolicy == "Delete", "deallocated VM")
	return vm
}

func (c *Cloud) azurePut(r call) *Fault {
	var body azureRequest
	err := json.NewDecoder(r.Body).Decode(&body)
	vm := body.vm()
	vm.Name, vm.failure = r.PathValue("name"), r.doom
	subnet := body.Properties.NetworkProfile.NetworkInterfaceConfigurations[0].Properties.IPConfigurations[0].Properties.Subnet.ID
	switch earlier := c.azureNamed(r); {
	case err != nil || c.machine(vm.Type).name == "" || !vm.Spot && (body.Properties.BillingProfile != nil || body.Properties.EvictionPolicy != ""):
		return refusal(http.StatusBadRequest, "InvalidParameter", "bad body, size or priority")
	case strings.Contains(subnet, c.Remote) != (body.Location == c.Remote):
		return refusal(http.StatusBadRequest, "InvalidResourceReference", "the subnet is in another region")
	case c.diskUnderImage(vm):
		return refusal(http.StatusConflict, "OperationNotAllowed", fmt.Sprintf(
			"The specified disk size %d GB is smaller than the size of the corresponding disk in the VM image: %d GB.", vm.DiskGiB, c.opts.ImageGiB))
	case earlier != nil && r.Header.Get("If-None-Match") == "*":
		return refusal(http.StatusPreconditionFailed, "PreconditionFailed", "the VM exists")
	case earlier != nil:
		return refusal(http.StatusConflict, "PropertyChangeNotAllowed", "the VM exists")
	case vm.MaxPrice > 0 && vm.MaxPrice < c.machine(vm.Type).price():
		return refusal(http.StatusConflict, "SpotPriceGreaterThanProvidedMaxPrice", "the bid is under the price")
	case vm.Zone == c.exhausted:
		vm.failure = &Fault{Code: "ZonalAllocationFailed", Message: "none left"}
	}
	c.create(vm)
	r.w.Header().Set("Azure-AsyncOperation", c.URL+"/operations/"+c.beginOperation(vm).name)
	return writeJSON(r.w, http.StatusCreated, object{"name": vm.Name, "properties": object{"provisioningState": "Creating"}})
}

func (c *Cloud) azurePoll(r call) *Fault {
	o := c.pollOperation(r.PathValue("name"))
	reply := object{"status": choose(o.done(), "Succeeded", "InProgress")}
	if f := o.vm.failure; f != nil && o.done() {
		reply = object{"status": "Failed", "error": object{"code": f.Code, "message": f.Message}}
	}
	return writeJSON(r.w, http.StatusOK, reply)
}

func (c *Cloud) azureVM(vm *VM) object {
	return object{
		"id": azureVMs + "/" + vm.Name, "name": vm.Name, "location": c.regionOf(vm), "zones": []string{strings.TrimPrefix(vm.Zone, c.regionOf(vm)+"-")}, "tags": vm.Tags,
		"properties": object{
			"provisioningState": choose(vm.Cause == Broken || vm.updateFailed, "Failed", "Succeeded"), "timeCreated": vm.Created,
			"priority": choose(vm.Spot, "Spot", "Regular"), "hardwareProfile": object{"vmSize": vm.Type},
			"networkProfile": object{"networkInterfaces": []object{{"id": azureNICs + "/" + vm.ID}}},
		},
	}
}

func azureView(vm *VM) object {
	if f := vm.failure; f != nil {
		return object{"statuses": []object{{"code": "ProvisioningState/failed/" + f.Code, "message": f.Message}}}
	}
	provisioning := choose(vm.updateFailed, "ProvisioningState/failed/VMExtensionProvisioningError", "ProvisioningState/succeeded")
	return object{"statuses": []object{{"code": provisioning}, {"code": choose(vm.Cause == "", "PowerState/running", "PowerState/stopped")}}}
}

func (c *Cloud) azureGet(r call) *Fault {
	vm := c.azureNamed(r)
	if !vm.seen() {
		return refusal(http.StatusNotFound, "ResourceNotFound", "no such VM")
	}
	reply := c.azureVM(vm)
	if r.FormValue("$expand") == "instanceView" {
		reply["properties"].(object)["instanceView"] = azureView(vm)
	}
	return writeJSON(r.w, http.StatusOK, reply)
}

func (c *Cloud) azureDelete(r call) *Fault {
	if audience, byGuest := strings.CutPrefix(r.Header.Get("Authorization"), "Bearer "+GuestToken+" for "); byGuest && audience != "manager" {
		return refusal(http.StatusUnauthorized, "InvalidAuthenticationTokenAudience", audience)
	}
	if vm := c.azureNamed(r); vm != nil {
		c.end(vm, Deleted)
	}
	r.w.WriteHeader(http.StatusNoContent)
	return nil
}

func (c *Cloud) activityLog(r call) *Fault {
	var entries []object
	filter := r.FormValue("$filter")
	for _, vm := range c.vms {
		for _, e := range vm.events {
			action := map[Cause]string{Preempted: "evictSpotVM/action", Deleted: "delete"}[e.cause]
			if action != "" && strings.HasSuffix(filter, " and resourceUri eq '"+azureVMs+"/"+vm.Name+"'") {
				entries = append(entries, object{
					"operationName": object{"value": "Microsoft.Compute/virtualMachines/" + action}, "status": object{"value": "Succeeded"}, "eventTimestamp": e.at,
				})
			}
		}
	}
	return writeCollection(c, r, entries, func(entry object) object { return entry })
}
