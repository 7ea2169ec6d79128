package azure

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

var errForeign = errors.New("the VM is not Tenure's")

// Get implements drivers.Provider. An evicted VM vanishes, and gives ErrNotFound
// until the Activity Log tells why, which can take minutes.
func (p *Provider) Get(ctx context.Context, id string) (drivers.Instance, error) {
	vm, err := p.read(ctx, id)
	if errors.Is(err, drivers.ErrNotFound) && !errors.Is(err, errForeign) {
		return p.vanished(ctx, id)
	} else if err != nil {
		return drivers.Instance{}, err
	}
	instance := p.instance(vm)
	for _, reference := range cloud.Value(cloud.Value(vm.Properties).NetworkProfile).NetworkInterfaces {
		nic, err := call[networkResource](ctx, p.authorized, p.managerURL(cloud.Value(reference.ID), networkVersion), nil)
		if err != nil && !errors.Is(err, drivers.ErrNotFound) {
			return drivers.Instance{}, err
		}
		instance.Addresses = append(instance.Addresses, nic.addresses()...)
	}
	return instance, nil
}

// read gives ErrNotFound also for a VM that is not Tenure's.
func (p *Provider) read(ctx context.Context, name string) (*armcompute.VirtualMachine, error) {
	if !plainName.MatchString(name) {
		return nil, cloud.Wrap(cloud.NotFound(name), errForeign)
	}
	reply, err := p.vms.Get(ctx, p.scope.ResourceGroup, name, &armcompute.VirtualMachinesClientGetOptions{Expand: new(armcompute.InstanceViewTypesInstanceView)})
	if err != nil {
		return nil, classify(err)
	} else if reply.Tags[cloud.LaunchTag] == nil {
		return nil, cloud.Wrap(cloud.NotFound(name), errForeign)
	}
	return &reply.VirtualMachine, nil
}

// vanished asks the Activity Log, if its small allowance of requests permits.
func (p *Provider) vanished(ctx context.Context, name string) (drivers.Instance, error) {
	if !p.activityLog.Allow() {
		return drivers.Instance{}, cloud.NotFound(name)
	}
	since := time.Now().AddDate(0, 0, -30).UTC().Format(time.RFC3339)
	events, err := list[struct {
		OperationName, Status struct{ Value string }
		EventTimestamp        time.Time
	}](ctx, p.authorized, p.managerURL("/subscriptions/"+p.scope.Subscription+"/providers/Microsoft.Insights/eventtypes/management/values", url.Values{
		"api-version": {"2015-04-01"}, "$select": {"operationName,status,eventTimestamp"},
		"$filter": {fmt.Sprintf("eventTimestamp ge '%s' and resourceUri eq '%s'", since, p.vmResource(name))},
	}))
	if err != nil {
		p.opts.Logger.Debug("reading the Activity Log", "vm", name, "error", err)
	}
	instance := drivers.Instance{ID: name, LaunchID: name, State: drivers.StateEnded}
	instance.Market.Provider = p.Name()
	for _, event := range events {
		switch operation := strings.ToLower(event.OperationName.Value); {
		case event.Status.Value == "Failed":
		case strings.Contains(operation, "evictspotvm"), strings.Contains(operation, "simulateeviction"):
			instance.End, instance.EndedAt = drivers.EndRevoked, event.EventTimestamp
		case strings.HasSuffix(operation, "/virtualmachines/delete") && instance.End == "":
			instance.End, instance.EndedAt = drivers.EndTerminated, event.EventTimestamp
		}
	}
	if instance.End == "" {
		return drivers.Instance{}, cloud.NotFound(name)
	}
	return instance, nil
}

var networkVersion = url.Values{"api-version": {"2024-05-01"}}

func (n networkResource) addresses() (addresses []string) {
	for _, configuration := range n.Properties.IPConfigurations {
		addresses = append(addresses, configuration.Properties.PrivateIPAddress)
	}
	return cloud.Addresses(addresses...)
}

// List implements drivers.Provider by joining the listings of the group's VMs, their power states, and their
// interfaces and addresses. An evicted VM is deleted, and so is absent unless it has left one of those.
func (p *Provider) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	var vms []*armcompute.VirtualMachine
	exists := map[string]bool{}
	err := eachPage(ctx, p.vms.NewListPager(p.scope.ResourceGroup, nil), func(page armcompute.VirtualMachinesClientListResponse) {
		for _, vm := range page.Value {
			exists[cloud.Value(vm.Name)] = true
			if vm.Properties != nil && strings.EqualFold(cloud.Value(vm.Location), p.scope.Region) && cloud.Matches(p.instance(vm), tags) {
				vms = append(vms, vm)
			}
		}
	})
	if err == nil && len(vms) > 0 {
		err = p.addViews(ctx, vms)
	}
	if err != nil {
		return nil, err
	}
	resources, err := p.networkResources.Get(ctx, 0, p.fetchNetwork)
	if err != nil {
		return nil, err
	}
	addresses := map[string][]string{}
	for _, r := range resources {
		addresses[strings.ToLower(r.Properties.VirtualMachine.ID)] = r.addresses()
	}
	found := slices.DeleteFunc(p.leftovers(resources, exists), func(instance drivers.Instance) bool { return !cloud.Matches(instance, tags) })
	for _, vm := range vms {
		instance := p.instance(vm)
		instance.Addresses = addresses[strings.ToLower(cloud.Value(vm.ID))]
		found = append(found, instance)
	}
	return found, nil
}

// addViews fills in the power states, which only a listing of the whole subscription has.
func (p *Provider) addViews(ctx context.Context, vms []*armcompute.VirtualMachine) error {
	// Resource IDs come back in varying letter case.
	views := map[string]*armcompute.VirtualMachineInstanceView{}
	pages := p.vms.NewListAllPager(&armcompute.VirtualMachinesClientListAllOptions{StatusOnly: new("true")})
	err := eachPage(ctx, pages, func(page armcompute.VirtualMachinesClientListAllResponse) {
		for _, vm := range page.Value {
			views[strings.ToLower(cloud.Value(vm.ID))] = cloud.Value(vm.Properties).InstanceView
		}
	})
	if err != nil && !errors.Is(err, drivers.ErrInvalid) { // rights on the group alone may not cover this listing
		return err
	}
	for _, vm := range vms {
		vm.Properties.InstanceView = views[strings.ToLower(cloud.Value(vm.ID))]
	}
	return nil
}

// Terminate implements drivers.Provider. It also deletes a VM that is merely off, which Azure still bills.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	_, err := p.read(ctx, id)
	if err == nil {
		err = p.delete(ctx, id)
	}
	if !errors.Is(err, drivers.ErrNotFound) || errors.Is(err, errForeign) {
		return err
	}
	found, err := p.deleteLeftovers(ctx, id)
	if err == nil && !found {
		_, err = p.vanished(ctx, id)
	}
	return err
}

func (p *Provider) delete(ctx context.Context, name string) error {
	_, err := p.vms.BeginDelete(ctx, p.scope.ResourceGroup, name, nil)
	return classify(err)
}

func statuses(vm *armcompute.VirtualMachine) []*armcompute.InstanceViewStatus {
	return cloud.Value(cloud.Value(vm.Properties).InstanceView).Statuses
}

// powerState is "" if the VM has none, or it was not asked for.
func powerState(vm *armcompute.VirtualMachine) string {
	for _, status := range statuses(vm) {
		if state, ok := strings.CutPrefix(cloud.Value(status.Code), "PowerState/"); ok {
			return state
		}
	}
	return ""
}

func (p *Provider) instance(vm *armcompute.VirtualMachine) drivers.Instance {
	properties := cloud.Value(vm.Properties)
	var zone string
	if len(vm.Zones) > 0 {
		zone = cloud.Value(vm.Zones[0])
	}
	instance := drivers.Instance{
		ID: cloud.Value(vm.Name), Market: p.market(zone, string(cloud.Value(cloud.Value(properties.HardwareProfile).VMSize))),
		OnDemand:   cloud.Value(properties.Priority) != armcompute.VirtualMachinePriorityTypesSpot,
		LaunchedAt: cloud.Value(properties.TimeCreated), State: drivers.StateRunning,
	}
	if region := strings.ToLower(cloud.Value(vm.Location)); region != "" { // the group may have VMs in other regions
		instance.Market.Zone = strings.TrimSuffix(region+"-"+zone, "-")
	}
	tags := map[string]string{}
	for key, value := range vm.Tags {
		tags[strings.ToLower(key)] = cloud.Value(value)
	}
	instance.LaunchID, instance.Tags = cloud.Untag(tags)

	power := powerState(vm)
	if power == "stopped" || power == "deallocated" {
		instance.State, instance.End = drivers.StateEnded, drivers.EndTerminated
	}
	switch cloud.Value(properties.ProvisioningState) {
	case "Creating": // which can pass through a stopped state
		instance.State, instance.End = drivers.StatePending, ""
	case "Failed": // which is about the last operation, such as a policy's update of a healthy VM
		if power != "running" && properties.InstanceView != nil {
			instance.State, instance.End = drivers.StateEnded, drivers.EndFailed
		}
	case "Deleting":
		instance.State, instance.End = drivers.StateEnded, drivers.EndUnknown
	}
	instance.Leftover = instance.End == drivers.EndTerminated || instance.End == drivers.EndFailed
	return instance
}
