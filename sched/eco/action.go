package eco

import "context"

// An ActionKind says what an Action does.
type ActionKind string

const (
	// PowerOn starts Host, at its top frequency.
	PowerOn ActionKind = "power-on"
	// PowerOff stops Host, which is empty.
	PowerOff ActionKind = "power-off"
	// SetFrequency puts Host in State.
	SetFrequency ActionKind = "set-frequency"
	// Resize gives VM, on Host, MilliCPU.
	Resize ActionKind = "resize"
	// Migrate moves VM from From to Host.
	Migrate ActionKind = "migrate"
)

// An Action is a change that a decision asks of the real machines.
type Action struct {
	Kind ActionKind `json:"kind"`
	// Sequence counts a Pool's actions from 1. Callers that work concurrently
	// use it to carry out one host's actions in order.
	Sequence uint64 `json:"sequence"`
	Host     string `json:"host"`
	VM       string `json:"vm,omitempty"`
	From     string `json:"from,omitempty"`
	MilliCPU int64  `json:"milli_cpu,omitempty"`
	// State is an index into the class's states; MHz and Speed are that state's.
	State int     `json:"state,omitempty"`
	MHz   int     `json:"mhz,omitempty"`
	Speed float64 `json:"speed,omitempty"`
}

// An Actuator carries actions out. For a kind that it does not handle it
// returns an error that wraps errors.ErrUnsupported.
type Actuator interface {
	Apply(ctx context.Context, action Action) error
}
