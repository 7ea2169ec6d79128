package appcmd

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/planner/heal/app"
)

type previewReport struct {
	Name      string            `json:"name"`
	Locations map[string]string `json:"locations"`
	Retired   []string          `json:"retired"`
	planReport
}

// preview is --dry-run. The file's warnings have been printed.
func preview(cmd *cobra.Command, manager *app.Manager, a app.Application, path string, warnings []string) error {
	p, err := manager.Preview(cmd.Context(), a)
	if err != nil {
		return blame(path, err)
	}
	printWarnings(cmd.ErrOrStderr(), p.Warnings)
	report := previewReport{a.Name, p.Locations, p.Retired, planReport{p.Plan.Steps(), p.Plan, append(p.Warnings, warnings...)}}
	return cli.Report(cmd, report, func(w io.Writer) {
		fmt.Fprintln(w, "COMPONENT\tLOCATION")
		for _, name := range slices.Sorted(maps.Keys(p.Locations)) {
			fmt.Fprintf(w, "%s\t%s\n", name, p.Locations[name])
		}
		fmt.Fprintln(w)
		for _, name := range p.Retired {
			fmt.Fprintln(w, name, "has been removed or moved, and is released first")
		}
		report.print(w)
	})
}
