package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/wire"
)

// CallTimeout bounds, in wall time, a call that moves no bulk data.
const CallTimeout = 5 * time.Minute

// A Call is I/O that a Fleet wants done.
type Call interface {
	perform(context.Context, *Site) Reply
}

// A Reply is the outcome of a Call, failures included.
type Reply interface{ apply(*Fleet) }

// A Mailbox is where instances get their orders and leave their heartbeats.
type Mailbox interface {
	WriteControl(ctx context.Context, instancePrefix string, control wire.Control) error
	// ReadStatus also returns the wall time of the write. Both are zero if there has been none.
	ReadStatus(ctx context.Context, instancePrefix string) (wire.Status, time.Time, error)
	Clear(ctx context.Context, instancePrefix string) error
}

// A bootLogKeeper is a Mailbox in which a failed boot leaves its output.
type bootLogKeeper interface {
	BootLogEnd(ctx context.Context, instancePrefix string) string
}

// A Site is some providers that share a clock, and the mailbox of their instances. It is safe for concurrent use.
type Site struct {
	Profile
	Drivers []drivers.Provider
	Mailbox Mailbox
	// Now reads both clocks.
	Now func() Time
	// Readers is how many heartbeats are read at once.
	Readers int
	// Risk, if set, says why a running instance's machine may fail soon.
	Risk func(context.Context, drivers.Instance) string
}

// NewSite follows the first provider's clock, which the others must keep pace
// with. A zero poll is 5 s for a cloud, and less for a simulator.
func NewSite(providers []drivers.Provider, mailbox Mailbox, poll, silence time.Duration) (*Site, error) {
	s := &Site{Profile: Profile{Speed: 1, Simulated: true, Poll: 5 * time.Second, Silence: silence}, Drivers: providers, Mailbox: mailbox, Readers: 32}
	marketNow := time.Now
	for i, p := range providers {
		if slices.Contains(s.Providers, p.Name()) {
			return nil, fmt.Errorf("two providers are named %q", p.Name())
		}
		s.Providers = append(s.Providers, p.Name())
		speed := 1.0
		simulator, simulated := drivers.As[drivers.Simulator](p)
		if simulated {
			speed = simulator.Speed()
		}
		if simulated && i == 0 {
			marketNow, s.Speed = simulator.Now, speed
		}
		if speed != s.Speed {
			return nil, errors.New("the providers' clocks run at different speeds")
		}
		s.Simulated = s.Simulated && simulated
	}
	s.Now = func() Time { return Time{Wall: time.Now(), Market: marketNow()} }
	if poll > 0 {
		s.Poll = poll
	} else if s.Simulated {
		s.Poll = min(max(s.Wall(s.Poll), 10*time.Millisecond), 100*time.Millisecond)
	}
	s.ListingPause = 3 * s.Poll // well within a cloud's rate limits
	if s.Simulated {
		s.ListingPause = s.Poll
	}
	s.Heartbeat = min(max(3*s.Poll, 100*time.Millisecond), silence/5)
	return s, nil
}

// Provider returns the provider of that name, or nil.
func (s *Site) Provider(name string) drivers.Provider {
	for _, p := range s.Drivers {
		if p.Name() == name {
			return p
		}
	}
	return nil
}

// Perform makes a call.
func (s *Site) Perform(ctx context.Context, call Call) Reply {
	ctx, cancel := context.WithTimeout(ctx, CallTimeout)
	defer cancel()
	return call.perform(ctx, s)
}

// marketTime converts a past wall time to the providers' clock. Zero stays zero, and the future becomes now.
func (s *Site) marketTime(wall time.Time) time.Time {
	if wall.IsZero() {
		return wall
	}
	now := s.Now()
	return now.Market.Add(-s.Market(max(now.Wall.Sub(wall), 0)))
}
