// Package drivers defines Provider, the one interface behind which a cloud
// plugs into Tenure, and opens providers by URL.
//
// Import a driver for its side effect to register its URL scheme, or call its
// New function to supply your own client. Package drivertest checks that an
// implementation keeps the contract written here.
package drivers

import (
	"context"
	"time"

	"github.com/tenure/tenure/spot"
)

// A Provider rents instances. It is safe for concurrent use, and keeps nothing
// in memory that a restarted program needs: a new Provider with the same
// settings sees the same instances.
type Provider interface {
	// Name is the Provider field of every market that this provider offers.
	Name() string

	// Offers lists the markets whose instances have at least the needed
	// resources, with their current prices. An offer does not promise capacity.
	Offers(ctx context.Context, need Resources) ([]Offer, error)

	// Launch starts an instance. Repeating it with the same spec starts no
	// second one while the first exists: it returns the first.
	//
	// After ErrOutcomeUnknown or the end of ctx an instance may exist, and the
	// caller must repeat the call before trying elsewhere. Any other error
	// means that this call started nothing.
	Launch(ctx context.Context, spec LaunchSpec) (Instance, error)

	// Get describes an instance, with the reason for its end where the cloud
	// tells. ErrNotFound may mean "not visible yet" soon after a launch.
	Get(ctx context.Context, id string) (Instance, error)

	// List returns, in few requests, the instances launched by Tenure that
	// carry all the given tags. It may lag behind a launch, may leave out ended
	// instances, and may give EndUnknown where Get knows better. With an error
	// it may return some of them.
	List(ctx context.Context, tags map[string]string) ([]Instance, error)

	// Terminate ends an instance and frees its disks and addresses, without
	// necessarily waiting for that. It returns nil for an instance known to
	// have ended, and ErrNotFound for one that the cloud does not know.
	Terminate(ctx context.Context, id string) error
}

// A Historian is a Provider that knows a market's past.
type Historian interface {
	// History returns the records from since until now, beginning with the
	// one in force at since.
	History(ctx context.Context, market spot.Market, since time.Time) (spot.History, error)
}

// An InterruptionRater is a Provider whose cloud publishes interruption rates.
type InterruptionRater interface {
	// InterruptionRates leaves out the markets that have no published rate.
	InterruptionRates(ctx context.Context, markets []spot.Market) (map[spot.Market]spot.InterruptionRate, error)
}

// A Simulator is a Provider whose markets run on a clock of their own. Every
// time and duration that it takes or returns is on that clock.
type Simulator interface {
	Now() time.Time
	// Speed is how many times faster than the wall clock the markets run.
	Speed() float64
}

// An AgentHost is a Provider that may bring its own agent.
type AgentHost interface {
	// HasAgent reports whether Boot.Agents may be left empty.
	HasAgent() bool
}

// An Offer is a market and what it costs now. Prices are per instance-hour;
// 0 means that the market is not sold that way.
type Offer struct {
	Market        spot.Market   `json:"market"`
	Resources     Resources     `json:"resources"`
	SpotPrice     float64       `json:"spot_price"`
	OnDemandPrice float64       `json:"on_demand_price"`
	Notice        time.Duration `json:"notice"` // the usual warning before a revocation
	// Auction is true where a launch needs a bid, and is revoked when the price passes it.
	Auction bool `json:"auction,omitempty"`
	// OtherPrice estimates what an instance's disk, address and polling of the bucket add to its hourly price.
	OtherPrice float64 `json:"other_price,omitempty"`
	// TransferPrice estimates the cost of moving a GiB between an instance and the job's bucket.
	TransferPrice float64 `json:"transfer_price,omitempty"`
}
