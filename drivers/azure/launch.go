package azure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/compute/armcompute/v9"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
)

// Launch implements drivers.Provider. It waits for the operation, in which a
// lack of capacity shows, and deletes what a failed one leaves behind.
func (p *Provider) Launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	instance, err := p.launch(ctx, spec)
	if p.imageSize.Learn(err) {
		instance, err = p.launch(ctx, spec)
	}
	return instance, cloud.Settle(err)
}

func (p *Provider) launch(ctx context.Context, spec drivers.LaunchSpec) (drivers.Instance, error) {
	if err := cloud.Check(spec, p.Name()); err != nil {
		return drivers.Instance{}, err
	}
	if instance, err := p.existing(ctx, spec.ID); !errors.Is(err, drivers.ErrNotFound) {
		return instance, err
	}
	vm, err := p.blueprint(ctx, spec)
	if err != nil {
		return drivers.Instance{}, err
	}
	// The SDK's retries would hide a lost reply behind a later refusal.
	once := policy.WithRetryOptions(ctx, policy.RetryOptions{MaxRetries: -1})
	poller, err := p.vms.BeginCreateOrUpdate(once, p.scope.ResourceGroup, spec.ID, vm,
		&armcompute.VirtualMachinesClientBeginCreateOrUpdateOptions{IfNoneMatch: new("*")})
	if r := refused(err); r != nil && (r.status == http.StatusPreconditionFailed || r.Code == "PropertyChangeNotAllowed") {
		instance, err := p.existing(ctx, spec.ID)
		if errors.Is(err, drivers.ErrNotFound) {
			err = cloud.Unknown(r)
		}
		return instance, err
	} else if r != nil && errors.Is(r.kind(), drivers.ErrNotFound) { // the subnet or the identity
		return drivers.Instance{}, cloud.Wrap(drivers.ErrInvalid, r)
	} else if err != nil {
		return drivers.Instance{}, classify(err)
	}

	err = cloud.Await(ctx, p.opts.RateScale, poller.Done, func() error {
		_, err := poller.Poll(ctx)
		return classify(err)
	})
	if err != nil {
		return drivers.Instance{}, cloud.Unknown(err)
	}
	created, err := poller.Result(ctx)
	switch r := refused(err); {
	case r != nil && r.status == http.StatusOK && r.Code != "OperationPreempted": // the operation's own failure
		return drivers.Instance{}, p.discard(ctx, spec.ID, r)
	case err != nil:
		// The VM may be evicted already, or not readable yet. A repeated PUT
		// could make it anew, so hand it over and let Get tell.
		return drivers.Instance{ID: spec.ID, LaunchID: spec.ID, Market: spec.Market, OnDemand: spec.OnDemand, State: drivers.StatePending, Tags: maps.Clone(spec.Tags)}, nil
	}
	return p.instance(&created.VirtualMachine), nil
}

// existing returns what an earlier launch of the ID has made, or ErrNotFound.
func (p *Provider) existing(ctx context.Context, name string) (drivers.Instance, error) {
	vm, err := p.read(ctx, name)
	if errors.Is(err, errForeign) {
		return drivers.Instance{}, fmt.Errorf("%w: the name %s: %w", drivers.ErrInvalid, name, errForeign)
	} else if err != nil {
		return drivers.Instance{}, err
	}
	for _, status := range statuses(vm) {
		if code, failed := strings.CutPrefix(cloud.Value(status.Code), "ProvisioningState/failed/"); failed && powerState(vm) != "running" {
			return drivers.Instance{}, p.discard(ctx, name, &refusal{Code: code, Message: cloud.Value(status.Message)})
		}
	}
	return p.instance(vm), nil
}

// discard deletes a VM that failed to start, and returns the launch's error.
func (p *Provider) discard(ctx context.Context, name string, cause *refusal) error {
	if err := p.delete(ctx, name); err != nil && !errors.Is(err, drivers.ErrNotFound) {
		return cloud.Unknown(fmt.Errorf("deleting the VM after %w: %w", cause, err))
	}
	kind := cmp.Or(cause.kind(), drivers.ErrNoCapacity)
	if errors.Is(kind, drivers.ErrNotFound) {
		kind = drivers.ErrInvalid
	}
	return cloud.Wrap(kind, cause)
}
