package core

import "github.com/tenure/tenure/internal/fleet"

// Other cost is what is billed beside instance time. It is shared among leases as cost is, and counts against no limit.

// OtherShare is the part of the instance's other cost that falls to this lease.
func (l *LeaseRecord) OtherShare() float64 { return max(l.OtherCost-l.OtherCostBefore, 0) }

func (l *lease) otherCost() float64 { return max(l.OtherCost-l.otherCostBefore, 0) }

func (j *job) otherCost() float64 {
	sum := j.closedOtherCost
	for _, l := range j.leases {
		if l.State != fleet.Gone {
			sum += l.otherCost()
		}
	}
	return sum
}
