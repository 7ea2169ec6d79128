package heal

import "context"

// A Controller watches and operates one component. A Supervisor never calls
// Observe and Execute of one Controller at the same time.
//
// A Controller keeps what it knows where a restarted program finds it. That is
// how a Supervisor adopts what its predecessor left running.
type Controller interface {
	// Observe reports the component's present state and changes nothing. An
	// error means that the state is not known, and the last one stands.
	Observe(ctx context.Context) (Observation, error)

	// Execute performs an operation of the component's protocol, named without
	// its interface, and returns once the operation's target state is reached.
	// It may find the work of an interrupted call half done. The addresses are
	// those of the component's dependencies and, in a quorum, of those that serve.
	//
	// ctx ends at the timeout, or when a dependency that the operation needs is
	// lost. After any other error the component counts as "failed", which a
	// protocol that does not declare that state leaves by the operation "reset".
	// An error that wraps ErrGaveUp has the component given up on at once.
	Execute(ctx context.Context, operation string, addresses Addresses) error
}

// A Preparer is a Controller that can get ready for a failure that it sees coming.
type Preparer interface {
	// Prepare is called after each observation of a running Supervisor, and
	// never beside Observe or Execute. It usually has nothing to do.
	Prepare(ctx context.Context) error
}

// Addresses maps the names of components to their "host:port".
type Addresses map[string]string

// An Observation is what a Controller sees of its component.
type Observation struct {
	// State is a state of the component's protocol. In the default one, a
	// program that has ended or stopped answering is "stopped", and is
	// restarted. One whose host is gone is "failed", and is released and
	// started anew.
	State string
	// Address is where dependents reach the component, if anywhere.
	Address string
	// Uses holds the addresses that the component was started with. Unless it
	// is nil, a component with the default protocol is restarted when they go
	// out of date.
	Uses Addresses
	// Detail says a few words more to a person, such as "exit status 3".
	Detail string
}
