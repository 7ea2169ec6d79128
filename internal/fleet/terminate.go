package fleet

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/retry"
)

type terminate struct {
	ticket                        retry.Ticket
	id, provider, cloudID, prefix string
	// mayLag is set if the cloud may not know the instance yet, and still go on to run it.
	mayLag bool
	// await makes the call fail until the provider shows the end.
	await bool
	keep  bool
}

type terminateReply struct {
	terminate
	found drivers.Instance
	err   error
}

func (f *Fleet) terminate(in *Instance) Call {
	return terminate{
		ticket: in.terminating.Begin(&f.tickets), id: in.Spec.ID, provider: in.Spec.Market.Provider, cloudID: in.CloudID, prefix: in.Spec.Boot.Prefix,
		mayLag: in.EndedAt.IsZero() && !f.oldEnoughToBeKnown(in),
		// A simulator's clock runs on during the call, so only it can say when the instance ended.
		await: in.EndedAt.IsZero() && (f.opts.AwaitEnd || f.opts.Simulated),
		keep:  f.opts.KeepObjects,
	}
}

func (c terminate) perform(ctx context.Context, s *Site) Reply {
	r := terminateReply{terminate: c}
	if c.cloudID != "" {
		r.found, r.err = c.end(ctx, s.Provider(c.provider))
	}
	if r.err == nil && !c.keep {
		_ = s.Mailbox.Clear(ctx, c.prefix) // at worst two small objects stay until gc
	}
	return r
}

func (c terminate) end(ctx context.Context, provider drivers.Provider) (found drivers.Instance, err error) {
	err = provider.Terminate(ctx, c.cloudID)
	if err == nil && c.await {
		found, err = provider.Get(ctx, c.cloudID)
		if err == nil && found.State != drivers.StateEnded {
			return found, fmt.Errorf("instance %s has not ended", c.cloudID)
		}
	} else if c.mayLag {
		return found, err
	}
	if errors.Is(err, drivers.ErrNotFound) {
		return drivers.Instance{}, nil
	}
	return found, err
}

func (r terminateReply) apply(f *Fleet) {
	in := f.byID[r.id]
	if in == nil || !f.end(&in.terminating, r.ticket, r.err, in, "terminating an instance") || r.err != nil {
		return
	}
	if in.EndedAt.IsZero() {
		f.closeAccount(in, cmp.Or(r.found.End, drivers.EndTerminated), cmp.Or(r.found.EndedAt, f.now.Market))
	}
	if in.CloudID != "" {
		f.strays.ended[in.CloudID] = f.now.Wall
	}
	f.enter(in, Gone)
}
