package cloud_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/spot"
)

// A stubRegion has one offer and one instance, both named after it, unless it fails.
type stubRegion struct {
	cloud.Regional
	name string
	err  error
}

func (stubRegion) Name() string { return "stub" }

func (r stubRegion) Offers(context.Context, drivers.Resources) ([]drivers.Offer, error) {
	if r.err != nil {
		return nil, r.err
	}
	return []drivers.Offer{{Market: spot.Market{Zone: r.name + "-1"}, SpotPrice: 1}}, nil
}

func (r stubRegion) Launch(context.Context, drivers.LaunchSpec) (drivers.Instance, error) {
	return drivers.Instance{ID: r.name}, r.err
}

func (r stubRegion) List(context.Context, map[string]string) ([]drivers.Instance, error) {
	if r.err != nil {
		return nil, r.err
	}
	return []drivers.Instance{{ID: r.name}}, nil
}

func (r stubRegion) Terminate(_ context.Context, id string) error {
	if r.err == nil && id != r.name {
		return cloud.NotFound(id)
	}
	return r.err
}

func twoRegions(t *testing.T, first, second error) drivers.Provider {
	p, err := cloud.NewRegions([]string{"eastus", "eastus2"}, nil, func(name string) (cloud.Regional, error) {
		return stubRegion{name: name, err: map[string]error{"eastus": first, "eastus2": second}[name]}, nil
	})
	require.NoError(t, err)
	return p
}

func TestOneRegionSpoilsOnlyItself(t *testing.T) {
	for name, c := range map[string]struct{ failure, ofList, ofUnknown error }{
		"closed": {drivers.ErrInvalid, nil, drivers.ErrNotFound},
		"down":   {drivers.ErrThrottled, drivers.ErrThrottled, drivers.ErrThrottled},
	} {
		t.Run(name, func(t *testing.T) {
			p := twoRegions(t, c.failure, nil)
			require.NoError(t, p.Terminate(t.Context(), "eastus2"))
			assert.ErrorIs(t, p.Terminate(t.Context(), "unknown"), c.ofUnknown)
			offers, err := p.Offers(t.Context(), drivers.Resources{})
			require.NoError(t, err)
			require.Len(t, offers, 1)
			launched, err := p.Launch(t.Context(), drivers.LaunchSpec{Market: offers[0].Market})
			require.NoError(t, err)
			listed, err := p.List(t.Context(), nil)
			assert.ErrorIs(t, err, c.ofList)
			assert.Equal(t, []drivers.Instance{launched}, listed)
		})
	}
}

func TestEveryRegionRefuses(t *testing.T) {
	p := twoRegions(t, drivers.ErrInvalid, drivers.ErrInvalid)
	_, offersErr := p.Offers(t.Context(), drivers.Resources{})
	_, listErr := p.List(t.Context(), nil)
	for _, err := range []error{offersErr, listErr, p.Terminate(t.Context(), "eastus")} {
		assert.ErrorIs(t, err, drivers.ErrInvalid)
	}
}
