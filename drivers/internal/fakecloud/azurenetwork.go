package fakecloud

import (
	"net/http"
	"slices"
)

// serveAzureNetwork serves the VMs' interfaces and addresses, which have the VM's number as their name.
func (c *Cloud) serveAzureNetwork() {
	c.route("GET "+azureNICs, Get, func(r call) *Fault {
		return writeCollection(c, r, slices.DeleteFunc(slices.Clone(c.vms), func(vm *VM) bool { return !vm.HasInterface }), c.azureNIC)
	})
	c.route("GET "+azureNICs+"/{id}", Get, func(r call) *Fault { return writeJSON(r.w, http.StatusOK, c.azureNIC(c.byID(r.PathValue("id")))) })
	c.route("GET "+azureAddresses, Get, func(r call) *Fault {
		return writeCollection(c, r, slices.DeleteFunc(slices.Clone(c.vms), func(vm *VM) bool { return !vm.HasAddress }), func(vm *VM) object {
			return object{"id": azureAddresses + "/" + vm.ID, "location": c.regionOf(vm), "tags": vm.Tags}
		})
	})
	c.route("DELETE "+azureNICs+"/{id}", Terminate, func(r call) *Fault {
		switch vm := c.byID(r.PathValue("id")); {
		case vm.Billed:
			return refusal(http.StatusBadRequest, "NicInUse", "it is attached")
		case vm.reserved:
			vm.reserved = false
			return refusal(http.StatusBadRequest, "NicReservedForAnotherVm", "try again in 180 seconds")
		default:
			vm.HasInterface = false
			return writeJSON(r.w, http.StatusAccepted, nil)
		}
	})
	c.route("DELETE "+azureAddresses+"/{id}", Terminate, func(r call) *Fault {
		vm := c.byID(r.PathValue("id"))
		if vm.HasInterface {
			return refusal(http.StatusBadRequest, "PublicIPAddressCannotBeDeleted", "it is attached")
		}
		vm.HasAddress = false
		return writeJSON(r.w, http.StatusAccepted, nil)
	})
}

func (c *Cloud) azureNIC(vm *VM) object {
	return object{"id": azureNICs + "/" + vm.ID, "location": c.regionOf(vm), "tags": vm.Tags, "properties": object{
		"virtualMachine":   choose(vm.Billed, object{"id": azureVMs + "/" + vm.Name}, nil),
		"ipConfigurations": []object{{"properties": object{"privateIPAddress": vm.privateIP()}}},
	}}
}
