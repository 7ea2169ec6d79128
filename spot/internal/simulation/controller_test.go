package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/internal/core"
	"github.com/tenure/tenure/spot/internal/record"
)

// A controller is a real core in a shell whose replies come late, twice or never, and which can die at any point.
type controller struct {
	*world
	name    string
	core    *core.Core
	site    *fleet.Site
	backlog []string
	inputs  []core.Input
	wake    time.Time
	dead    bool
	// unsteadiness is the chance that a message is late or repeated.
	unsteadiness float64
}

func (w *world) startController() {
	if w.holder != nil {
		return
	}
	w.controllers++
	memory, memoryErr := core.LoadMemory(background, &w.state)
	backlog, backlogErr := core.LoadBacklog(background, &w.state)
	model, modelErr := spot.NewModel(spot.ModelOptions{})
	site, siteErr := fleet.NewSite([]drivers.Provider{w.cloud}, w.bucket, poll, silence)
	must(memoryErr, backlogErr, modelErr, siteErr)
	site.Now, site.Readers = func() fleet.Time { return w.At("") }, 1
	for _, known := range core.OldestFirst(memory.Lifetimes) {
		model.Retain(known.Market, known.Lifetime)
	}
	c := &controller{world: w, name: strconv.Itoa(w.controllers), site: site, backlog: backlog.Jobs, unsteadiness: w.often(0.1)}
	c.core = core.New(core.Config{State: "state", Estimator: model, Memory: memory, Reserved: backlog.Reserved, Random: rand.New(rand.NewPCG(w.random.Uint64(), 0))})
	c.inputs = append(c.inputs, core.LimitsSet{Limits: core.Limits{Parallel: w.limit}})
	w.holder, w.disturbedAt = c, w.now
	w.note("controller starts", c.name)
	c.readInbox()
}

func must(errs ...error) {
	for _, err := range errs {
		if err != nil {
			panic(err)
		}
	}
}

func (w *world) crash() {
	if w.holder == nil {
		return
	}
	w.note("controller dies", w.holder.name)
	w.holder.dead, w.holder = true, nil
	w.after(w.upTo([]time.Duration{time.Second, time.Minute, time.Hour}[w.random.IntN(3)]), w.startController)
}

// takeOver replaces a controller that goes on, and learns of it only when a commit fails.
func (w *world) takeOver() {
	if w.holder != nil {
		deposed := w.holder
		w.holder = nil
		w.note("takeover", deposed.name)
		w.after(10*time.Minute, func() { deposed.dead = true })
		w.startController()
	}
}

func (c *controller) readInbox() {
	if c.dead {
		return
	}
	c.after(poll, c.readInbox)
	if c.holder != c {
		return // it is cut off from the state, or it would not have lost it
	}
	notices, err := core.Inbox.All(background, &c.state, core.StateScope)
	must(err)
	ids := c.backlog
	for _, notice := range notices {
		ids = append(ids, notice.Job)
	}
	// Jobs are loaded one by one, in any order.
	c.backlog = nil
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		stored, err := core.LoadHeader(background, &c.state, id)
		must(err)
		if _, inCore := c.core.Has(id); inCore {
			c.inputs = append(c.inputs, core.Revised{Request: stored.Request, Spec: c.job(id).spec})
		} else if c.chance(0.3) {
			c.backlog = append(c.backlog, id)
		} else {
			must(stored.LoadBody(background, &c.state))
			c.inputs = append(c.inputs, core.Loaded{Stored: stored, Spec: c.job(id).spec, Profile: c.site.Profile, Delivers: true})
		}
	}
	if len(c.inputs) > 0 {
		c.step()
	}
}

func (c *controller) step() {
	if c.dead {
		return
	}
	c.events += len(c.inputs)
	out := c.core.Step(c.world, c.inputs...)
	c.inputs = nil
	if !out.Writes.Empty() || out.Fence {
		if c.holder != c {
			c.dead = true
			return
		} else if c.fault(0.0005) {
			c.crash()
			return
		}
		c.commit(&out.Writes)
	}
	for _, update := range out.Updates {
		c.told(update)
	}
	crashes := c.holder == c && len(out.Effects) > 0 && !out.Writes.Empty() && c.fault(0.003)
	for _, effect := range out.Effects {
		if !crashes || c.chance(0.5) {
			c.after(c.delay(), func() { c.answer(c.perform(effect)) })
		}
	}
	c.checkState()
	if crashes {
		c.note("crash between commit and effect", c.name)
		c.crash()
	}
	if !out.Wake.IsZero() && (out.Wake.Before(c.wake) || !c.wake.After(c.now)) {
		c.wake = out.Wake
		c.after(out.Wake.Sub(c.now), func() {
			if c.wake.Equal(c.now) {
				c.step()
			}
		})
	}
}

// maxDelay is the longest that a call, or its reply, is under way.
const maxDelay = 20 * time.Second

func (c *controller) delay() time.Duration {
	if c.fault(c.unsteadiness) {
		return c.upTo(maxDelay)
	}
	return c.upTo(200 * time.Millisecond)
}

func (c *controller) answer(input core.Input) {
	c.after(c.delay(), func() {
		c.inputs = append(c.inputs, input)
		if c.chance(0.7) { // otherwise it is taken in with the next
			c.step()
		}
	})
	if c.fault(c.unsteadiness) {
		c.answer(input)
	}
}

func (c *controller) perform(effect core.Effect) core.Input {
	switch e := effect.(type) {
	case core.FleetCall:
		return core.FleetReply{Ref: e.Ref, Reply: c.site.Perform(background, e.Call)}
	case core.AskMarkets:
		return core.MarketsAsked{Ref: e.Ref, Survey: market.Ask(background, c.site.Drivers, c.now, e.Question)}
	case core.ListSaved:
		return c.bucket.list(e)
	case core.Prune:
		return c.bucket.prune(e)
	case core.Deliver:
		return core.Delivered{Deliver: e, Err: c.bucket.deliver(e)}
	case core.Upload:
		return core.Uploaded{Upload: e, Err: c.bucket.upload(e)}
	}
	panic(fmt.Sprintf("unknown effect %T", effect))
}

func (w *world) job(id string) *job {
	n, err := strconv.Atoi(id[len("job"):])
	must(err)
	return w.jobs[n]
}

// commit stores a batch as JSON, so a controller inherits only what its predecessor has really saved.
func (w *world) commit(b *record.Batch) {
	var encoded record.Batch
	must(b.Each(func(k record.Key, body []byte) error {
		encoded.PutRow(k, body)
		return w.books.read(k, body)
	}))
	must(w.state.Apply(&encoded))
}
