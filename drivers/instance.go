package drivers

import (
	"fmt"
	"regexp"
	"time"

	"github.com/tenure/tenure/spot"
)

// A LaunchSpec asks for one instance, in terms that fit every cloud.
type LaunchSpec struct {
	// ID makes the launch idempotent; store it before the call. It is a
	// lower-case letter, then up to 47 lower-case letters, digits and hyphens,
	// not ending in a hyphen.
	ID       string      `json:"id"`
	Market   spot.Market `json:"market"`
	OnDemand bool        `json:"on_demand,omitempty"`
	// MaxPrice is the bid per hour. 0 sets no cap; clouds without bids ignore it.
	MaxPrice  float64   `json:"max_price,omitempty"`
	Resources Resources `json:"resources"`
	// Tags has at most 40 entries. Keys and values are up to 63 lower-case
	// letters, digits, hyphens and underscores; a key starts with a letter.
	Tags map[string]string `json:"tags,omitempty"`
	// MaxLifetime ends the instance even if nobody terminates it. 0 is no limit.
	MaxLifetime time.Duration `json:"max_lifetime,omitempty"`
	Boot        Boot          `json:"boot"`
}

// Boot tells a new instance how to start Tenure's agent. It holds no secret:
// the instance reaches the bucket with its own identity.
type Boot struct {
	Bucket string `json:"bucket"` // a gocloud.dev/blob URL
	Prefix string `json:"prefix"` // of the objects through which the agent is controlled
	// Agents locates the agent's executable, by architecture.
	Agents map[string]AgentBinary `json:"agents,omitempty"`
	// Image is the container image of the tasks to come, if they have one. A
	// provider whose instances are themselves containers starts them from it.
	// Others install a container runtime.
	Image string `json:"image,omitempty"`
	// CRIU asks for the criu command, which checkpoint mode "process" needs. A
	// provider that cannot install it still launches the instance.
	CRIU bool `json:"criu,omitempty"`
}

// An AgentBinary is an executable in the bucket.
type AgentBinary struct {
	Key    string `json:"key"`
	SHA256 string `json:"sha256"` // in hexadecimal
}

const maxTags = 40

var (
	launchID = regexp.MustCompile(`^[a-z]([a-z0-9-]{0,46}[a-z0-9])?$`)
	tagKey   = regexp.MustCompile(`^[a-z][a-z0-9_-]{0,62}$`)
	tagValue = regexp.MustCompile(`^[a-z0-9_-]{0,63}$`)
)

// Validate checks the rules stated on the fields. Its error wraps ErrInvalid.
// Drivers call it first in Launch.
func (s LaunchSpec) Validate() error {
	switch {
	case !launchID.MatchString(s.ID):
		return fmt.Errorf("%w: launch ID %q", ErrInvalid, s.ID)
	case !(s.MaxPrice >= 0) || s.MaxLifetime < 0:
		return fmt.Errorf("%w: negative price or lifetime", ErrInvalid)
	case len(s.Tags) > maxTags:
		return fmt.Errorf("%w: more than %d tags", ErrInvalid, maxTags)
	}
	for key, value := range s.Tags {
		if !tagKey.MatchString(key) || !tagValue.MatchString(value) {
			return fmt.Errorf("%w: tag %q=%q", ErrInvalid, key, value)
		}
	}
	return nil
}

// An Instance is a machine, or a provider's equivalent of one.
type Instance struct {
	ID       string      `json:"id"`        // the provider's; all that Get and Terminate need
	LaunchID string      `json:"launch_id"` // LaunchSpec.ID
	Market   spot.Market `json:"market"`
	OnDemand bool        `json:"on_demand,omitempty"`
	State    State       `json:"state"`
	End      EndReason   `json:"end,omitempty"` // set once State is StateEnded
	// Failure is what the provider says of an EndFailed, if anything. It wraps
	// ErrNoCapacity if the launch was accepted and then found no machine.
	Failure error `json:"-"`
	// Leftover is set if it has ended and is known to hold something that is billed until Terminate.
	Leftover bool `json:"leftover,omitempty"`
	// Addresses are IP addresses or host names, private ones first.
	Addresses  []string          `json:"addresses,omitempty"`
	Tags       map[string]string `json:"tags,omitempty"`
	LaunchedAt time.Time         `json:"launched_at,omitzero"`
	EndedAt    time.Time         `json:"ended_at,omitzero"` // zero if the cloud does not tell
}

// State is where an instance is in its life.
type State string

// The states of an instance. An ended instance runs nothing and never will
// again, but it may hold resources until it is terminated.
const (
	StatePending State = "pending"
	StateRunning State = "running"
	StateEnded   State = "ended"
)

// EndReason says why an instance ended.
type EndReason string

// The reasons for an end.
const (
	EndRevoked    EndReason = "revoked"    // the cloud took it back
	EndTerminated EndReason = "terminated" // its owner ended it, or it ended itself
	EndFailed     EndReason = "failed"     // it did not start, or its host broke
	EndUnknown    EndReason = "unknown"
)
