// Package probe runs health checks on behalf of the controllers.
package probe

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/planner/heal/internal/label"
)

// WithDefaults fills in the limits that check leaves at zero.
func WithDefaults(check heal.Check) heal.Check {
	check.Interval = cmp.Or(check.Interval, time.Second)
	check.Timeout = cmp.Or(check.Timeout, 5*time.Second)
	check.Failures = cmp.Or(check.Failures, 3)
	return check
}

// ComposeCheck returns the check of a Compose file or an image, with Compose's defaults for the limits that are zero.
func ComposeCheck(test []string, interval, timeout time.Duration, retries int) heal.Check {
	if len(test) < 2 || test[0] == "NONE" {
		return heal.Check{}
	}
	check := heal.Check{
		Exec: test[1:], Interval: cmp.Or(interval, 30*time.Second), Timeout: cmp.Or(timeout, 30*time.Second), Failures: cmp.Or(retries, 3),
	}
	if test[0] == "CMD-SHELL" {
		check.Exec = []string{"sh", "-c", strings.Join(check.Exec, " ")}
	}
	return check
}

// StartLimit is how long a program has to pass its check for the first time:
// until Compose would call it unhealthy, and at least a minute.
func StartLimit(check heal.Check, startPeriod time.Duration) time.Duration {
	const most = 1 << 16 // failures, so that the product cannot overflow
	check = WithDefaults(check)
	return max(time.Minute, startPeriod+time.Duration(min(check.Failures, most))*check.Interval+check.Timeout)
}

// Exists reports whether check tests anything.
func Exists(check heal.Check) bool { return len(check.Exec) > 0 || check.TCP || check.HTTP != "" }

// Settled reports whether a program that began to run at the given time can be
// judged. One without a check gets a moment in which to fail, before its
// dependents are started on it.
func Settled(check heal.Check, began time.Time) bool {
	return Exists(check) || time.Since(began) >= 250*time.Millisecond
}

// Definition identifies what a program runs, so that a change is noticed. How
// it is checked is no reason to restart it, and is left out.
func Definition(program heal.Program, more ...string) string {
	program.Check = heal.Check{}
	return label.Digest(append([]string{label.Digest(program)}, more...))
}

// A check is about the component itself, so it takes no proxy and follows no redirect.
var client = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Network runs a TCP or HTTP check against address. Any other check passes.
func Network(ctx context.Context, check heal.Check, address string) error {
	ctx, cancel := context.WithTimeout(ctx, WithDefaults(check).Timeout)
	defer cancel()
	switch {
	case check.TCP:
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	case check.HTTP != "":
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+check.HTTP, nil)
		if err != nil {
			return err
		}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		response.Body.Close()
		if response.StatusCode >= http.StatusBadRequest {
			return fmt.Errorf("the check was answered with status %d", response.StatusCode)
		}
	}
	return nil
}

// A Tally spaces out the checks of a started program and counts their failures.
type Tally struct {
	checked  time.Time
	failures int
	last     error
}

// Update calls run if a check is due. It returns the latest check's error, and
// whether too many have failed in a row.
func (t *Tally) Update(ctx context.Context, check heal.Check, run func() error) (down bool, last error) {
	check = WithDefaults(check)
	if now := time.Now(); now.Sub(t.checked) >= check.Interval {
		switch err := run(); {
		case err == nil:
			*t = Tally{checked: now}
		case ctx.Err() == nil: // an interrupted check says nothing
			*t = Tally{checked: now, failures: t.failures + 1, last: err}
		}
	}
	return t.failures >= check.Failures, t.last
}

// Await calls try until it returns nil or a backoff.Permanent error, at first
// often and then every longest. If ctx ends, its error quotes try's last one.
func Await(ctx context.Context, longest time.Duration, try func() error) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: min(longest, 5*time.Millisecond), Multiplier: 1.3, MaxInterval: longest}
	var last error
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := try()
		if last == nil || ctx.Err() == nil {
			last = err
		}
		return struct{}{}, err
	}, backoff.WithBackOff(pauses), backoff.WithMaxElapsedTime(0))
	if err != nil && ctx.Err() != nil && last != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), last)
	}
	return err
}
