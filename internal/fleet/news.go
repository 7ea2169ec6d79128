package fleet

import "github.com/tenure/tenure/spot"

// News is something that a Fleet's client may have to react to.
type News struct {
	Kind NewsKind
	// Instance is nil for a failed call that is about no instance in particular.
	Instance *Instance
	Detail   string
	Err      error
	Lifetime spot.Lifetime
}

// NewsKind says what has happened.
type NewsKind int

// The kinds of news.
const (
	InstanceLaunched NewsKind = iota
	// LaunchRefused: Err is about capacity, price or quota. It is told of a pool's first refusal in a row.
	LaunchRefused
	// LaunchFailed: the launch met Err, or its instance was lost before its agent reported.
	LaunchFailed
	InstanceBooted
	// InstanceHeard: Status is new.
	InstanceHeard
	InstanceNoticed
	InstanceAtRisk
	// InstanceLost: it has entered the state Lost.
	InstanceLost
	InstanceRevoked
	InstanceGone
	LifetimeKnown
	// CallFailed: the call that Detail names met Err, and will be repeated.
	CallFailed
)

func (f *Fleet) tell(news News) { f.news = append(f.news, news) }

// News returns, once, what has happened.
func (f *Fleet) News() []News {
	news := f.news
	f.news = nil
	return news
}
