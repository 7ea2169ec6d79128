package appcmd

import (
	"context"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/planner/heal/app"
)

// Sweep is the applications' part of "tenure gc".
func Sweep(ctx context.Context, state string, dryRun bool) ([]drivers.Instance, error) {
	manager, err := app.New(state, app.Options{Platforms: platforms})
	if err != nil {
		return nil, err
	}
	return manager.Sweep(ctx, dryRun)
}
