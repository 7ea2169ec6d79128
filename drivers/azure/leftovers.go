package azure

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// A VM's interface and address are marked for deletion with it, but Azure does not
// say that an eviction honours the mark. So they are looked for once the VM is gone.

// leftoverAge lets the VMs of one wave of evictions share a listing.
const leftoverAge = 5 * time.Second

// A networkResource is an interface or a public address.
type networkResource struct {
	ID, Location string
	Tags         map[string]string
	Properties   struct {
		VirtualMachine   struct{ ID string }
		IPConfigurations []struct {
			Properties struct{ PrivateIPAddress string }
		}
	}
}

// fetchNetwork lists the group's interfaces, and then its addresses: the order in which they can be deleted.
func (p *Provider) fetchNetwork(ctx context.Context) ([]networkResource, error) {
	nics, err := list[networkResource](ctx, p.authorized, p.managerURL(p.resource("Microsoft.Network/networkInterfaces"), networkVersion))
	if err != nil || p.opts.NoPublicIP {
		return nics, err
	}
	addresses, err := list[networkResource](ctx, p.authorized, p.managerURL(p.resource("Microsoft.Network/publicIPAddresses"), networkVersion))
	if errors.Is(err, drivers.ErrInvalid) { // a role may allow making them, and not reading them
		err = nil
	}
	return append(nics, addresses...), err
}

// leftovers returns an ended instance for each launch that has resources in the region, and no VM.
func (p *Provider) leftovers(resources []networkResource, hasVM map[string]bool) (instances []drivers.Instance) {
	// An interface in use belongs to a VM that is newer than the listing of VMs.
	seen := map[string]bool{"": true}
	for _, r := range resources {
		id, tags := cloud.Untag(r.Tags)
		if !seen[id] && !hasVM[id] && r.Properties.VirtualMachine.ID == "" && strings.EqualFold(r.Location, p.scope.Region) {
			instances = append(instances, drivers.Instance{
				ID: id, LaunchID: id, Market: p.market("", ""), Tags: tags, State: drivers.StateEnded, End: drivers.EndUnknown, Leftover: true,
			})
		}
		seen[id] = true
	}
	return instances
}

// inUse are the refusals that pass: an interface stays reserved for three minutes, and holds its address until it is gone.
var inUse = map[string]bool{"NicReservedForAnotherVm": true, "NicInUse": true, "PublicIPAddressCannotBeDeleted": true, "AnotherOperationInProgress": true}

// deleteLeftovers reports whether a VM that is gone had left anything.
func (p *Provider) deleteLeftovers(ctx context.Context, name string) (found bool, err error) {
	resources, err := p.networkResources.Get(ctx, leftoverAge, p.fetchNetwork)
	for _, r := range resources {
		if r.Tags[cloud.LaunchTag] == name && err == nil {
			found, err = true, p.deleteResource(ctx, r.ID)
		}
	}
	if r, ok := errors.AsType[*refusal](err); ok && inUse[r.Code] {
		return found, fmt.Errorf("%w: deleting what the VM has left: %w", drivers.ErrThrottled, r)
	} else if errors.Is(err, drivers.ErrInvalid) { // repeating it would only keep the job from ending
		p.opts.Logger.Warn("a VM's interface or address may be left", "vm", name, "error", err)
		return found, nil
	}
	return found, err
}

func (p *Provider) deleteResource(ctx context.Context, id string) error {
	request, err := runtime.NewRequest(ctx, http.MethodDelete, p.managerURL(id, networkVersion))
	if err != nil {
		return err
	}
	response, err := p.authorized.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if !runtime.HasStatusCode(response, http.StatusOK, http.StatusAccepted, http.StatusNoContent, http.StatusNotFound) {
		return classify(runtime.NewResponseError(response))
	}
	return nil
}
