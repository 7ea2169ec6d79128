package runner

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/tenure/tenure/spot/runner/internal/shell"
	"github.com/tenure/tenure/spot/runner/internal/store"
)

// A session is a spell in which this Runner holds the state. The calls that
// need a controller share one, and the last of them to leave ends it.
type session struct {
	*shell.Controller
	users int // guarded by Runner.mu
	start func()
	stop  context.CancelFunc
	// done is closed once the controller has ended and the state is free. err then says why.
	done chan struct{}
	err  error
}

// inboxPoll is the wall time between looks at what other processes have written to the state.
func (r *Runner) inboxPoll() time.Duration {
	return max(cmp.Or(r.opts.Poll, 200*time.Millisecond), 50*time.Millisecond)
}

// newSession returns a session whose controller runs once start is called, which it must be.
func (r *Runner) newSession(lock *store.Lock, h host, only string) *session {
	ctx, stop := context.WithCancel(context.Background())
	s := &session{users: 1, stop: stop, done: make(chan struct{})}
	s.Controller = shell.New(shell.Config{Store: r.store, Lock: lock, Host: h, Only: only, InboxPoll: r.inboxPoll(), Logger: r.opts.Logger})
	s.start = sync.OnceFunc(func() {
		go func() {
			defer close(s.done)
			defer r.release(lock)
			if ctx.Err() == nil {
				s.err = s.Run(ctx)
			}
		}()
	})
	return s
}

func (s *session) end() {
	s.stop()
	s.start()
	<-s.done
}

func (r *Runner) release(lock *store.Lock) {
	if err := lock.Release(); err != nil {
		r.opts.Logger.Warn("releasing the state", "error", err)
	}
}

func (r *Runner) currentSession() *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session
}

func (r *Runner) nudge() {
	if s := r.currentSession(); s != nil {
		s.Nudge()
	}
}

// join returns this Runner's session, for which it takes the state if there is none. leave must follow.
func (r *Runner) join(ctx context.Context, patient bool) (*session, error) {
	select {
	case r.joining <- struct{}{}:
		defer func() { <-r.joining }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	r.mu.Lock()
	s := r.session
	if s != nil {
		s.users++
	}
	r.mu.Unlock()
	if s != nil {
		return s, nil
	}
	lock, err := r.store.Lock(ctx, store.LockOptions{Lease: r.opts.Lease, Patient: patient})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = r.newSession(lock, host{Runner: r}, "")
	return r.session, nil
}

func (r *Runner) leave(s *session) {
	if s == nil {
		return
	}
	// Whoever joins next waits until the state is free, and does not find it locked by this very Runner.
	r.joining <- struct{}{}
	defer func() { <-r.joining }()
	r.mu.Lock()
	s.users--
	last := s.users == 0
	r.mu.Unlock()
	if !last {
		return
	}
	s.end()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = nil
}
