// Package cloud holds what the drivers of the three public clouds have in common.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"

	"github.com/tenure/tenure/drivers"
)

// LaunchTag holds the launch ID. It marks what Tenure launched: drivers
// neither report nor terminate an instance without it.
const LaunchTag = "tenure-launch"

// GiB is the unit in which the clouds size disks and price memory.
const GiB = 1 << 30

// Check validates a spec for the provider of the given name.
func Check(spec drivers.LaunchSpec, provider string) error {
	if spec.Market.Provider != provider {
		return fmt.Errorf("%w: %v is no market of %s", drivers.ErrInvalid, spec.Market, provider)
	}
	return spec.Validate()
}

// Tags returns what to put on every resource of a launch.
func Tags(spec drivers.LaunchSpec) map[string]string {
	tags := map[string]string{}
	maps.Copy(tags, spec.Tags)
	tags[LaunchTag] = spec.ID
	return tags
}

// Untag splits a resource's tags into the launch ID, which is empty for a
// resource that is not Tenure's, and the rest.
func Untag(tags map[string]string) (launchID string, rest map[string]string) {
	rest = maps.Clone(tags)
	delete(rest, LaunchTag)
	return tags[LaunchTag], rest
}

// Matches reports whether List should return the instance for these tags.
func Matches(instance drivers.Instance, tags map[string]string) bool {
	for key, want := range tags {
		if have, ok := instance.Tags[key]; !ok || have != want {
			return false
		}
	}
	return instance.LaunchID != ""
}

// NotFound is the error for an instance that the cloud does not know, or that is not Tenure's.
func NotFound(id string) error { return fmt.Errorf("%w: %q", drivers.ErrNotFound, id) }

// Wrap adds one of the drivers' errors to err, unless either is nil.
func Wrap(kind, err error) error {
	if kind == nil || err == nil {
		return err
	}
	return fmt.Errorf("%w: %w", kind, err)
}

// Unknown turns any error into ErrOutcomeUnknown. It keeps only the text of the
// cause, so that a throttled poll cannot be taken for a refused launch.
func Unknown(err error) error {
	for _, ended := range []error{context.Canceled, context.DeadlineExceeded} {
		if errors.Is(err, ended) {
			return Wrap(drivers.ErrOutcomeUnknown, ended)
		}
	}
	return Wrap(drivers.ErrOutcomeUnknown, errors.New(err.Error()))
}

// Settle is the last word on a launch's error: whatever is not a definite
// refusal leaves the outcome unknown.
func Settle(err error) error {
	for _, kind := range []error{
		nil, drivers.ErrNoCapacity, drivers.ErrPriceTooLow, drivers.ErrQuota, drivers.ErrThrottled,
		drivers.ErrInvalid, drivers.ErrNotFound, drivers.ErrOutcomeUnknown,
	} {
		if errors.Is(err, kind) {
			return err
		}
	}
	return Unknown(err)
}

// Logger replaces nil with a logger that discards.
func Logger(logger *slog.Logger) *slog.Logger {
	return cmp.Or(logger, slog.New(slog.DiscardHandler))
}

// ByStatus classifies a refusal whose code a driver does not know. It gives nil
// where the request may have taken effect.
func ByStatus(status int) error {
	switch {
	case status == http.StatusTooManyRequests:
		return drivers.ErrThrottled
	case status/100 == 4 && status != http.StatusRequestTimeout:
		return drivers.ErrInvalid
	}
	return nil
}

// Value reads one of the SDKs' optional fields.
func Value[T any](field *T) (value T) {
	if field != nil {
		value = *field
	}
	return value
}

// Addresses leaves out those that an instance does not have.
func Addresses(addresses ...string) []string {
	return slices.DeleteFunc(addresses, func(address string) bool { return address == "" })
}
