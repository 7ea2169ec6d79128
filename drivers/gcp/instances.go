package gcp

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"regexp"
	"time"

	"cloud.google.com/go/compute/apiv1/computepb"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

var (
	errForeign = errors.New("the VM is not Tenure's")

	instanceID = regexp.MustCompile(`^([a-z][a-z0-9-]*)/([a-z][a-z0-9-]*)$`)
	labelText  = regexp.MustCompile(`^[a-z0-9_-]+$`)
)

// Get implements drivers.Provider. The zone's operations tell why a VM ended, even once it is deleted.
func (p *Provider) Get(ctx context.Context, id string) (drivers.Instance, error) {
	parts := instanceID.FindStringSubmatch(id)
	if parts == nil {
		return drivers.Instance{}, cloud.NotFound(id)
	}
	zone, name := parts[1], parts[2]
	vm, err := p.read(ctx, zone, name)
	deleted := status(err) == http.StatusNotFound
	if err != nil && !deleted {
		return drivers.Instance{}, err
	}
	instance := drivers.Instance{ID: id, LaunchID: name, Market: p.market(zone, ""), State: drivers.StateEnded, End: drivers.EndUnknown}
	if !deleted {
		instance = p.instance(vm)
	}
	if instance.State != drivers.StateEnded {
		return instance, nil
	}
	reason, at, err := p.ending(ctx, zone, name, vm.GetId())
	switch {
	case err != nil:
		return drivers.Instance{}, err
	case reason != "":
		instance.End, instance.EndedAt = reason, at
	case deleted:
		return drivers.Instance{}, cloud.NotFound(id)
	}
	return instance, nil
}

// read gives ErrNotFound also for a VM that is not Tenure's.
func (p *Provider) read(ctx context.Context, zone, name string) (*computepb.Instance, error) {
	if err := p.reads.Wait(ctx); err != nil {
		return nil, err
	}
	vm, err := p.instances.Get(ctx, &computepb.GetInstanceRequest{Project: p.project, Zone: zone, Instance: name})
	switch {
	case status(err) == http.StatusNotFound:
		return nil, cloud.Wrap(drivers.ErrNotFound, err)
	case err != nil:
		return nil, classify(err)
	case vm.GetLabels()[cloud.LaunchTag] == "":
		return nil, cloud.Wrap(cloud.NotFound(name), errForeign)
	}
	return vm, nil
}

var endReasons = map[string]drivers.EndReason{
	"compute.instances.preempted":                  drivers.EndRevoked,
	"compute.instances.hostError":                  drivers.EndFailed,
	"compute.instances.terminateOnHostMaintenance": drivers.EndFailed,
	"compute.instances.guestTerminate":             drivers.EndTerminated,
	"compute.instances.deferredDelete":             drivers.EndTerminated,
	"delete":                                       drivers.EndTerminated,
	"stop":                                         drivers.EndTerminated,
}

// ending returns "" if no operation tells. A target of 0 is the last VM to have had the name.
func (p *Provider) ending(ctx context.Context, zone, name string, target uint64) (reason drivers.EndReason, at time.Time, err error) {
	if err := p.lists.Wait(ctx); err != nil {
		return "", at, err
	}
	var operations []*computepb.Operation
	var newest time.Time
	last := target
	request := &computepb.ListZoneOperationsRequest{Project: p.project, Zone: zone, Filter: new("targetLink eq .*/instances/" + name)}
	for operation, err := range p.operations.List(ctx, request).All() {
		if err != nil {
			return "", at, classify(err)
		}
		operations = append(operations, operation)
		if began := parseTime(operation.GetInsertTime()); target == 0 && began.After(newest) {
			last, newest = operation.GetTargetId(), began
		}
	}
	for _, operation := range operations {
		told := endReasons[operation.GetOperationType()]
		if operation.GetOperationType() == "insert" && insertError(operation) != nil {
			told = drivers.EndFailed
		}
		// A preempted VM also shuts down and is deleted, which says less.
		if operation.GetTargetId() == last && told != "" && (reason == "" || reason == drivers.EndTerminated) {
			reason, at = told, parseTime(operation.GetInsertTime())
		}
	}
	return reason, at, nil
}

// List implements drivers.Provider, with a request per zone and 500 VMs. Preempted VMs are deleted, and so absent.
func (p *Provider) List(ctx context.Context, tags map[string]string) ([]drivers.Instance, error) {
	zones, err := p.zones.Get(ctx, cloud.CatalogAge, p.fetchZones)
	if err != nil {
		return nil, err
	}
	filter := "(labels." + cloud.LaunchTag + ":*)"
	for key, value := range tags {
		if labelText.MatchString(key) && labelText.MatchString(value) {
			filter += fmt.Sprintf(" (labels.%s = %q)", key, value)
		}
	}
	var found []drivers.Instance
	for _, zone := range zones {
		if err := p.lists.Wait(ctx); err != nil {
			return nil, err
		}
		for vm, err := range p.instances.List(ctx, &computepb.ListInstancesRequest{Project: p.project, Zone: zone, Filter: &filter}).All() {
			if err != nil {
				return nil, classify(err)
			}
			if instance := p.instance(vm); cloud.Matches(instance, tags) {
				found = append(found, instance)
			}
		}
	}
	return found, nil
}

// Terminate implements drivers.Provider. It also deletes a VM that has merely stopped.
func (p *Provider) Terminate(ctx context.Context, id string) error {
	parts := instanceID.FindStringSubmatch(id)
	if parts == nil {
		return cloud.NotFound(id)
	}
	_, err := p.read(ctx, parts[1], parts[2])
	if err == nil {
		err = p.writes.Wait(ctx)
	}
	if err == nil {
		_, err = p.instances.Delete(ctx, &computepb.DeleteInstanceRequest{Project: p.project, Zone: parts[1], Instance: parts[2]})
		err = classify(err)
	}
	if status(err) != http.StatusNotFound {
		return err
	}
	reason, _, err := p.ending(ctx, parts[1], parts[2], 0)
	if err == nil && reason == "" {
		return cloud.NotFound(id)
	}
	return err
}

func (p *Provider) instance(vm *computepb.Instance) drivers.Instance {
	zone := path.Base(vm.GetZone())
	instance := drivers.Instance{
		ID: zone + "/" + vm.GetName(), Market: p.market(zone, marketType(vm)),
		OnDemand: vm.GetScheduling().GetProvisioningModel() != "SPOT", LaunchedAt: parseTime(vm.GetCreationTimestamp()),
	}
	instance.LaunchID, instance.Tags = cloud.Untag(vm.GetLabels())
	for _, nic := range vm.GetNetworkInterfaces() {
		instance.Addresses = append(instance.Addresses, nic.GetNetworkIP())
		for _, access := range nic.GetAccessConfigs() {
			instance.Addresses = append(instance.Addresses, access.GetNatIP())
		}
	}
	instance.Addresses = cloud.Addresses(instance.Addresses...)
	switch vm.GetStatus() {
	case "PENDING", "PROVISIONING", "STAGING":
		instance.State = drivers.StatePending
	case "STOPPED", "SUSPENDED", "TERMINATED", "DEPROVISIONING":
		instance.State, instance.End, instance.EndedAt = drivers.StateEnded, drivers.EndUnknown, parseTime(vm.GetLastStopTimestamp())
		instance.Leftover = true // its disk
	default: // a VM that is STOPPING may be writing its last checkpoint
		instance.State = drivers.StateRunning
	}
	return instance
}

// parseTime gives the zero time for an absent one.
func parseTime(text string) time.Time {
	t, _ := time.Parse(time.RFC3339, text)
	return t.UTC()
}
