package eco

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Bidder is a provider that competes for VMs.
type Bidder struct {
	Name   string
	Sector Sector
	// Price returns the hourly price that it asks for an offer. It sees no other bid.
	Price func(vm VM, offer Offer) float64
}

// AuctionOptions are the buyer's terms.
type AuctionOptions struct {
	// PerKWh is what the buyer would pay to avoid a kWh. With 0 only price counts.
	PerKWh float64
	// MaxPrice is the most that the buyer pays per hour. 0 means no limit.
	MaxPrice float64
}

// An Award is the outcome of an auction.
type Award struct {
	Placement
	Bidder string `json:"bidder"`
	// Asked is the winner's hourly price and Paid what the buyer owes it.
	Asked float64 `json:"asked"`
	Paid  float64 `json:"paid"`
}

// Auction takes one sealed bid from each provider with room for the whole VM, and
// places it with the one whose price plus cost of added energy is lowest. The
// winner is paid the most that it could have asked and still won, so asking its
// true cost is every bidder's best move. A lone bidder is paid what it asked.
// The VM is released through the winner's Sector.
func Auction(now time.Time, vm VM, bidders []Bidder, opts AuctionOptions) (Award, error) {
	if !(opts.PerKWh >= 0 && opts.MaxPrice >= 0) || slices.ContainsFunc(bidders, func(b Bidder) bool { return b.Sector == nil || b.Price == nil }) {
		return Award{}, fmt.Errorf("%w: an auction needs a sector and a price from every bidder, and no negative option", ErrInvalid)
	}
	if err := vm.check(); err != nil {
		return Award{}, err
	}
	type bid struct {
		Bidder
		asked, score float64
	}
	limit := cmp.Or(opts.MaxPrice, math.MaxFloat64)
	var bids []bid
	for _, bidder := range bidders {
		offer, err := bidder.Sector.Quote(vm)
		if err != nil || offer.MilliCPU < vm.Needs.MilliCPU {
			continue // a provider that is full or out of reach does not bid
		}
		if asked := bidder.Price(vm, offer); asked >= 0 && asked <= limit {
			bids = append(bids, bid{bidder, asked, asked + opts.PerKWh*offer.AddedWatts/1000})
		}
	}
	slices.SortStableFunc(bids, func(a, b bid) int { return cmp.Compare(a.score, b.score) })
	for i, winner := range bids {
		placement, err := winner.Sector.Place(now, vm)
		if _, rejected := errors.AsType[*RejectedError](err); rejected {
			continue // its room went to another caller
		} else if err != nil {
			return Award{}, fmt.Errorf("bidder %q: %w", winner.Name, err)
		}
		award := Award{placement, winner.Name, winner.asked, winner.asked}
		if i+1 < len(bids) {
			award.Paid = min(limit, winner.asked+bids[i+1].score-winner.score)
		}
		return award, nil
	}
	return Award{}, &RejectedError{vm.ID, NoBid}
}
