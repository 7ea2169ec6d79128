package eco

// The weights of a rate. They were chosen on fleets 0 to 99 of internal/fleets.
const (
	// slopeWeight is how much a host's present load counts against its class's usual one.
	slopeWeight = 0.7
	// keepOnCharge is the surcharge on a host that would soon have emptied without the VM, and wakeCharge
	// the further one on a host that is off. Both shrink as the VM fills more of the host.
	keepOnCharge, wakeCharge = 0.2, 0.15
	// A host that is woken spends earlyWeight of its time with only the VM and earlyShare of
	// the fleet's load. That keeps a small fleet from waking a host that it cannot fill.
	earlyWeight, earlyShare = 0.03, 0.05
	// gapCharge is the surcharge on the share of a host that stays free, when spare CPU is scarce.
	gapCharge = 0.12
	// halfSettledHours is the summed age of its guests at which a host is as likely to stay on as to empty.
	halfSettledHours = 200
	// newcomerHours is added to each guest's age, so that a new one counts too.
	newcomerHours = 1.0 / 6
	// alike is how many times more watts per vCPU a class may need and still be as good a home.
	alike = 1.3
	// Spare CPU on hosts that are alike is scarce up to scarceSpare times the fleet's load, and ample from ampleSpare.
	scarceSpare, ampleSpare = 0.2, 1.5
)

// leastRateShare bounds a rate from below, as a share of the class's watts per
// vCPU at full load, so that a search can pass over classes and sectors.
const leastRateShare = 0.5

// An outlook is what the state of the whole fleet says about one class, for one VM.
type outlook struct {
	class *Class
	// usualLoad is where the class's hosts are expected to run: at their most
	// efficient load, or lower if memory runs out before it.
	usualLoad int64
	// usualRate is the watts per vCPU there.
	usualRate float64
	// earlyRate is the watts per vCPU of a host that has just been woken.
	earlyRate float64
	// ample falls from 1 to 0 as spare CPU gets scarce. Hosts are then packed
	// tight whatever their curves, which leaves whole hosts free for large VMs.
	ample float64
	// unfilled is the share of a host that the VM leaves to others.
	unfilled float64
	milliCPU int64
	// now is the time at which to take the ages of VMs, in Unix seconds.
	now int64
}

// outlook takes the most CPU that a host's memory lets it use, the fleet's load, and how ample spare CPU is, from 0 to 1.
func (c *Class) outlook(milliCPU, reach, fleetLoad int64, ample float64) outlook {
	reach = max(reach, milliCPU, 1)
	load := max(min(c.bestLoad, reach), milliCPU)
	_, watts := c.cheapest(load)
	early := min(load, max(milliCPU+int64(earlyShare*float64(fleetLoad)), 1))
	_, earlyWatts := c.cheapest(early)
	return outlook{
		class: c, usualLoad: load, usualRate: watts / cpus(load), earlyRate: earlyWatts / cpus(early), ample: ample,
		unfilled: 1 - float64(milliCPU)/float64(reach), milliCPU: milliCPU,
	}
}

// rate returns the watts per vCPU that the VM is expected to cost over its life, on a host with busy milli-CPU
// that stays on without it with the probability settled:
//
//	usual + ample × slopeWeight × (slope − usual)
//	      + usual × unfilled × (keepOnCharge × (1 − settled) + wakeCharge if off)
//	      + usual × (1 − ample) × gapCharge × share left free
//	      + earlyWeight × (early − usual) if off
//
// slope is that of the power curve over the added load. Where it is below the usual rate, the difference
// is idle power, which is saved only if the host stays on anyway, and so counts times settled.
func (o *outlook) rate(on bool, busy int64, settled float64) float64 {
	charge, extra := keepOnCharge+wakeCharge, earlyWeight*(o.earlyRate-o.usualRate)
	if on {
		curve, more := o.class.curve, max(o.milliCPU, 1)
		excess := (curve.Watts(float64(busy+more))-curve.Watts(float64(busy)))/cpus(more) - o.usualRate
		if excess < 0 {
			excess *= settled
		}
		charge, extra = keepOnCharge*(1-settled), o.ample*slopeWeight*excess
	}
	gap := max(1-float64(busy+o.milliCPU)/float64(o.class.capacity.MilliCPU), 0)
	rate := o.usualRate*(1+charge*o.unfilled+(1-o.ample)*gapCharge*gap) + extra
	// Rounding must not break the ties between hosts on one straight piece of a curve.
	return max(float64(float32(rate)), leastRateShare*o.class.wattsPerCPU)
}

// settled estimates the probability that h stays on whatever is placed next. The
// longer VMs have run the longer they tend to stay, and any one of them keeps it on.
func (h *host) settled(now int64) float64 {
	guests := int64(len(h.guests))
	hours := float64(max(guests*now-h.arrivals, 0))/3600 + float64(guests)*newcomerHours
	return hours / (hours + halfSettledHours)
}

func (o *outlook) offer(on bool, busy int64, settled float64) Offer {
	c := o.class
	before, wattsBefore := c.cheapest(busy)
	after, wattsAfter := c.cheapest(busy + o.milliCPU)
	method, costly := Direct, !on
	if !on {
		method, wattsBefore = Woken, 0
	} else if after < before {
		_, wattsAlone := c.cheapest(o.milliCPU)
		method, costly = Raised, wattsAfter-wattsBefore > wattsAlone
	}
	return Offer{
		Method: method, Level: c.Level(after), WattsPerCPU: c.wattsPerCPU, Rate: o.rate(on, busy, settled), AddedWatts: wattsAfter - wattsBefore,
		Costly: costly, MilliCPU: o.milliCPU, SpareMilliCPU: c.capacity.MilliCPU - busy - o.milliCPU,
	}
}

// Offer rates adding milliCPU to a host of this class that has busyMilliCPU and
// is off if that is 0. It does not check that there is room, and so serves
// schedulers that keep their own books. The offer names no host. Knowing nothing
// of the fleet, it takes a host to be as likely to stay on as it is full.
func (c *Class) Offer(busyMilliCPU, milliCPU int64) Offer {
	const manyHosts = 100
	o := c.outlook(milliCPU, c.capacity.MilliCPU, manyHosts*c.capacity.MilliCPU, 0.5)
	return o.offer(busyMilliCPU > 0, busyMilliCPU, min(float64(busyMilliCPU)/float64(c.capacity.MilliCPU), 1))
}
