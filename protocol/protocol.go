package protocol

import "github.com/tenure/tenure/internal/lts"

// All stands for every requirement or capability in a [Protocol], and for every
// node not otherwise named in a [Configuration].
const All = "*"

// The states of the [Default] protocol.
const (
	Unavailable        = "unavailable"
	Started            = "started"
	Stopped            = "stopped"
	Failed             = "failed"
	FailedDependencies = "failed-dependencies"
)

// Crashed is a state of every protocol, without being declared. A node falls into
// it on a fault that has no handler, and leaves it by [Reset] or with its host.
const Crashed = "crashed"

// The operations of the [Default] protocol.
const (
	Start   = "start"
	Stop    = "stop"
	Restart = "restart"
	Release = "release"
)

// Reset is an operation of every protocol, without being declared. It leads from [Crashed] to the initial state.
const Reset = "reset"

// Lifecycle is the interface of an operation that names none.
const Lifecycle = "Lifecycle"

var (
	// ErrInvalid is wrapped by the error for a protocol or topology that breaks
	// a rule, and for the name of a node or state that does not exist.
	ErrInvalid = lts.ErrInvalid
	// ErrNotEnabled is wrapped by the error for an operation that cannot run in the given configuration.
	ErrNotEnabled = lts.ErrNotEnabled
)

// Protocol is the life cycle of a component. It has at most 63 states and 63
// operations. Many nodes may share one; a requirement that it names and a node
// does not have counts as satisfied.
type Protocol struct {
	// Initial is the state of a component that does not exist yet. It needs and offers nothing.
	Initial string
	// Running is the state of a component at work. The default is the state named
	// [Started], or else the first of those that list most requirements and capabilities.
	Running    string
	States     []State
	Operations []Operation
	Faults     []Fault
	// ResetCost is the cost of [Reset]. Zero means 1.
	ResetCost int
}

// State is a state of a [Protocol].
type State struct {
	Name string
	// Requires names the requirements that must stay satisfied in this state, or [All].
	Requires []string
	// Offers names the capabilities provided in this state, or [All].
	Offers []string
}

// Operation is a transition that an orchestrator can run. An operation that is
// possible in several states is listed once for each.
type Operation struct {
	// Interface defaults to [Lifecycle].
	Interface string
	Name      string
	From, To  string
	// Requires names the requirements it needs beyond those of the state To, or [All].
	Requires []string
	// Cost is in any unit, such as seconds, up to a billion. Zero means 1.
	Cost int
}

// Fault is a transition that a component takes by itself when it loses a
// requirement. To must need fewer requirements than From, and offer nothing new.
type Fault struct{ From, To string }

// Default returns a fresh copy of the protocol of nodes that name none. Every operation costs 1.
//
//	unavailable          start → started
//	started              stop → stopped, release → unavailable, on a fault → failed-dependencies
//	stopped              restart → started, release → unavailable
//	failed               release → unavailable
//	failed-dependencies  stop → stopped
//
// Only started needs and offers anything, and only observation leads to failed.
func Default() *Protocol {
	return &Protocol{
		Initial: Unavailable,
		States: []State{
			{Name: Unavailable},
			{Name: Started, Requires: []string{All}, Offers: []string{All}},
			{Name: Stopped},
			{Name: Failed},
			{Name: FailedDependencies},
		},
		Operations: []Operation{
			{Name: Start, From: Unavailable, To: Started},
			{Name: Stop, From: Started, To: Stopped},
			{Name: Release, From: Started, To: Unavailable},
			{Name: Restart, From: Stopped, To: Started},
			{Name: Release, From: Stopped, To: Unavailable},
			{Name: Release, From: Failed, To: Unavailable},
			{Name: Stop, From: FailedDependencies, To: Stopped},
		},
		Faults: []Fault{{From: Started, To: FailedDependencies}},
	}
}
