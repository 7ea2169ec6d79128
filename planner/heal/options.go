package heal

import (
	"cmp"
	"errors"
	"log/slog"
	"time"

	"github.com/tenure/tenure/planner"
)

// Options are a Supervisor's optional settings.
type Options struct {
	// Planner defaults to planner.New(planner.Options{}).
	Planner planner.Planner
	// Poll is the time between observations of a component. The default is 1s.
	Poll time.Duration
	// Timeout bounds each call of a Controller. The default is 10m.
	Timeout time.Duration
	// Timeouts replaces Timeout for the named components.
	Timeouts map[string]time.Duration

	// Restarts is how many failures in a row a component is repaired after. At
	// the next one it is given up on, and what depends on it stays stopped. The
	// default is 5, and a negative number is no limit.
	Restarts int
	// Stable is how long a component must work for its earlier failures to be
	// forgotten. The default is 1m.
	Stable time.Duration
	// Backoff delays the repair of a second failure in a row; that of the first
	// is not delayed. It doubles with each further one, up to 64 times. The default is 1s.
	Backoff time.Duration
	// Patience is how long dependents are left running while a component that has
	// failed is restarted in place, by one operation. They are stopped after all if
	// that fails, takes longer, or ends at another address. The default is none.
	Patience time.Duration

	// OnEvent is told everything that happens, in order. The Supervisor waits
	// for it to return; it may call Status.
	OnEvent func(Event)
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

const maxDoublings = 6

func (o Options) withDefaults() (Options, error) {
	shortest := min(o.Poll, o.Timeout, o.Stable, o.Backoff, o.Patience)
	for _, timeout := range o.Timeouts {
		shortest = min(shortest, timeout)
	}
	if shortest < 0 {
		return o, errors.New("a duration among the options is negative")
	}
	if o.Planner == nil {
		o.Planner = planner.New(planner.Options{})
	}
	if o.OnEvent == nil {
		o.OnEvent = func(Event) {}
	}
	o.Poll, o.Timeout = cmp.Or(o.Poll, time.Second), cmp.Or(o.Timeout, 10*time.Minute)
	o.Restarts, o.Stable, o.Backoff = cmp.Or(o.Restarts, 5), cmp.Or(o.Stable, time.Minute), cmp.Or(o.Backoff, time.Second)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	return o, nil
}
