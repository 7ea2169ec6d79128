package shell

import (
	"context"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/spot/internal/core"
)

// Destination opens a job's output the first time. It is closed with the site.
func (s *Site) Destination(ctx context.Context, location string) (artifact.Destination, error) {
	s.destinationsMu.Lock()
	defer s.destinationsMu.Unlock()
	if open := s.destinations[location]; open != nil {
		return open, nil
	}
	destination, err := artifact.OpenDestination(context.WithoutCancel(ctx), location)
	if err != nil {
		return nil, err
	}
	if s.destinations == nil {
		s.destinations = map[string]artifact.Destination{}
	}
	s.destinations[location], s.Opened = destination, append(s.Opened, destination)
	return destination, nil
}

func missingOutputs(ctx context.Context, output string, tasks []*core.TaskRecord) (missing []int) {
	var names []string
	var indexes []int
	for _, t := range tasks {
		if t.Delivered {
			names, indexes = append(names, t.Name), append(indexes, t.Index)
		}
	}
	destination, err := artifact.OpenDestination(ctx, output)
	if err != nil {
		return nil // a delivery will say what is wrong
	}
	defer destination.Close()
	for i, isMissing := range destination.Missing(ctx, names) {
		if isMissing {
			missing = append(missing, indexes[i])
		}
	}
	return missing
}
