package pricescmd_test

import (
	"context"
	"net/url"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/pricescmd"
	"github.com/tenure/tenure/cmd/tenure/internal/spotcmd"
	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// rated sells three markets, publishes the rate of one, and has no history.
type rated struct {
	drivers.Provider
	transferPrice float64
}

func (rated) Name() string { return "rated" }

func (r rated) Offers(_ context.Context, need drivers.Resources) ([]drivers.Offer, error) {
	return slices.DeleteFunc([]drivers.Offer{
		{Market: spot.Market{Type: "large"}, Resources: drivers.Resources{CPUs: 8, Memory: 32 << 30}, SpotPrice: 0.1, OnDemandPrice: 0.4},
		{Market: spot.Market{Type: "fixed"}, Resources: drivers.Resources{CPUs: 2, Memory: 4 << 30}, OnDemandPrice: 0.2},
		{Market: spot.Market{Type: "small"}, Resources: drivers.Resources{CPUs: 2, Memory: 4 << 30}, SpotPrice: 0.03, TransferPrice: r.transferPrice},
	}, func(o drivers.Offer) bool { return !o.Resources.Covers(need) }), nil
}

func (rated) InterruptionRates(context.Context, []spot.Market) (map[spot.Market]spot.InterruptionRate, error) {
	return map[spot.Market]spot.InterruptionRate{{Type: "large"}: {Fraction: 0.075, Per: 720 * time.Hour}}, nil
}

func TestMain(m *testing.M) {
	drivers.Register("rated", func(_ context.Context, _ *url.URL, opts drivers.OpenOptions) (drivers.Provider, error) {
		return rated{transferPrice: map[string]float64{"s3://far": 0.02}[opts.Bucket]}, nil
	})
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(cli.Main(slices.Concat(pricescmd.Commands(), spotcmd.Commands())...)) }})
}

func TestScripts(t *testing.T) { testscript.Run(t, testscript.Params{Dir: "testdata"}) }
