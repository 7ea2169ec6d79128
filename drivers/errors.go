package drivers

import "errors"

// A Provider's errors wrap one of these where one applies. Each calls for a
// different reaction.
var (
	// ErrNoCapacity: try another market, or this one later.
	ErrNoCapacity = errors.New("no capacity")
	// ErrPriceTooLow: the market's price is above the bid.
	ErrPriceTooLow = errors.New("bid below the market price")
	// ErrQuota: the account may run no more; wait for an instance to end.
	ErrQuota = errors.New("quota exceeded")
	// ErrThrottled: repeat the call later.
	ErrThrottled = errors.New("request throttled")
	// ErrNotFound: the cloud does not know the instance.
	ErrNotFound = errors.New("instance not found")
	// ErrOutcomeUnknown: the launch may have happened; repeat it to find out.
	ErrOutcomeUnknown = errors.New("launch outcome unknown")
	// ErrInvalid: the request, settings, credentials or permissions are wrong,
	// and repeating the call will not help.
	ErrInvalid = errors.New("invalid request")
)
