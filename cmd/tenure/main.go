// Tenure runs work on cheap, unreliable compute and finishes it anyway.
// It is a thin layer over the library; "tenure --help" lists its commands.
package main

import (
	"os"
	"slices"

	"github.com/tenure/tenure/cmd/tenure/internal/appcmd"
	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/ecocmd"
	"github.com/tenure/tenure/cmd/tenure/internal/healthcmd"
	"github.com/tenure/tenure/cmd/tenure/internal/jobcmd"
	"github.com/tenure/tenure/cmd/tenure/internal/pricescmd"
	"github.com/tenure/tenure/cmd/tenure/internal/spotcmd"
	"github.com/tenure/tenure/cmd/tenure/internal/workflowcmd"
)

func main() {
	os.Exit(cli.Main(slices.Concat(
		jobcmd.Commands(appcmd.Sweep),
		pricescmd.Commands(),
		spotcmd.Commands(),
		workflowcmd.Commands(),
		appcmd.Commands(),
		healthcmd.Commands(),
		ecocmd.Commands(),
	)...))
}
