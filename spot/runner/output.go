package runner

import (
	"context"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/link"
	"github.com/tenure/tenure/spot/internal/core"
)

// placed names the tasks of the latest job whose results are, or may be, in the submission's output folder.
func (s *submission) placed() (names []string) {
	if last := s.latest.Request; last == nil || last.Output != s.request.Output {
		return nil
	}
	for _, t := range s.latest.Tasks {
		if t.Replaces || t.Result != nil && t.Undeliverable == "" {
			names = append(names, t.Name)
		}
	}
	return names
}

// claimOutput refuses an output that is unwritable, or has others' files where results will go.
func (s *submission) claimOutput(ctx context.Context, output string) (err error) {
	s.request.Output, s.request.Host = output, ""
	switch {
	case output == "":
		return nil
	case link.IsURL(output):
		err = checkURL(output)
	default:
		s.request.Host = s.host()
		s.request.Output, err = filepath.Abs(output)
	}
	if err != nil {
		return err
	}
	destination, err := artifact.OpenDestination(ctx, s.request.Output)
	if err != nil {
		return err
	}
	defer destination.Close()
	if err := destination.Check(ctx); err != nil {
		return err
	}
	if !s.fresh && slices.ContainsFunc(s.latest.Leases, (*core.LeaseRecord).Held) {
		return nil // instances that run must be adopted, and delivery replaces nothing anyway
	}
	ours := map[string]bool{}
	for _, name := range s.placed() {
		ours[name], ours[path.Dir(name)] = true, true
	}
	names, err := s.definition.names()
	if err != nil {
		return err
	}
	taken, err := destination.Occupied(ctx, slices.DeleteFunc(names, func(name string) bool { return ours[name] }))
	if err == nil && len(taken) > 0 {
		return artifact.OccupiedError(destination.Place(taken[0]))
	}
	return err
}

// setAside makes room for a fresh job's results.
func (s *submission) setAside(ctx context.Context, placed []string) error {
	placed = slices.DeleteFunc(placed, func(name string) bool { return s.legacy.stays[name] })
	if len(placed) == 0 || s.request.Output == "" {
		return nil
	}
	destination, err := artifact.OpenDestination(ctx, s.request.Output)
	if err != nil {
		return err
	}
	defer destination.Close()
	last := s.latest.Request
	aside, err := destination.SetAside(ctx, strconv.Itoa(last.Serial)+"-"+last.ID, placed)
	if aside != "" {
		s.request.Advice = append(s.request.Advice, "the earlier outputs are now in "+aside)
	}
	return err
}
