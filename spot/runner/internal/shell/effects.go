package shell

import (
	"context"
	"errors"
	"fmt"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/internal/market"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
)

// perform carries an effect out, and returns its answer.
func (c *Controller) perform(ctx context.Context, site *Site, effect core.Effect) core.Input {
	switch e := effect.(type) {
	case core.FleetCall:
		return core.FleetReply{Ref: e.Ref, Reply: site.Perform(ctx, e.Call)}
	case core.AskMarkets:
		return core.MarketsAsked{Ref: e.Ref, Survey: site.Ask(ctx, e.Question)}
	case core.ListSaved:
		return site.listSaved(ctx, e)
	case core.Prune:
		return site.prune(ctx, e)
	case core.Deliver:
		return core.Delivered{Deliver: e, Err: site.deliver(ctx, e)}
	case core.Upload:
		return core.Uploaded{Upload: e, Err: c.Host.Upload(ctx, site, e.Job, e.Files)}
	}
	panic(fmt.Sprintf("shell: unknown effect %T", effect))
}

// Ask surveys the site's markets.
func (s *Site) Ask(ctx context.Context, question market.Question) market.Survey {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	return market.Ask(ctx, s.Drivers, s.Now().Market, question)
}

func (s *Site) listSaved(ctx context.Context, e core.ListSaved) core.SavedListed {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	listed := core.SavedListed{Ref: e.Ref}
	listed.Manifests, listed.Err = s.Checkpoints.List(ctx, e.Prefix)
	if listed.Err == nil && e.CloudID != "" {
		found, err := s.Provider(e.Provider).Get(ctx, e.CloudID)
		listed.Revoked = err == nil && found.End == drivers.EndRevoked
	}
	return listed
}

func (s *Site) prune(ctx context.Context, e core.Prune) core.Pruned {
	ctx, cancel := context.WithTimeout(ctx, fleet.CallTimeout)
	defer cancel()
	pruned := core.Pruned{Prune: e, Err: s.Checkpoints.Prune(ctx, e.Options)}
	if pruned.Err == nil && !e.Last {
		pruned.Emptied = artifact.Emptied(ctx, s.Bucket, e.Over)
	}
	return pruned
}

func (s *Site) deliver(ctx context.Context, e core.Deliver) error {
	destination, err := s.Destination(ctx, e.Output)
	if err != nil {
		return err
	}
	err = destination.Deliver(ctx, s.Checkpoints, artifact.Delivery{Job: e.Job, Manifest: e.Manifest, Name: e.Name, Replace: e.Replace})
	if errors.Is(err, checkpoint.ErrCorrupt) {
		// Everything looks missing in a bucket that is out of reach.
		if outage := artifact.Probe(ctx, s.Bucket, core.JobPrefix(e.Job)); outage != nil {
			return outage
		}
	}
	return err
}
