package appcmd

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
)

type inspection struct {
	Name       string               `json:"name"`
	Nodes      int                  `json:"nodes"`
	Edges      int                  `json:"edges"`
	Cyclic     bool                 `json:"cyclic"`
	Cycle      []string             `json:"cycle,omitempty"`
	Components []inspectedComponent `json:"components"`
	Warnings   []string             `json:"warnings"`
}

type inspectedComponent struct {
	Name           string   `json:"name"`
	CustomProtocol bool     `json:"custom_protocol"`
	Host           string   `json:"host,omitempty"`
	DependsOn      []string `json:"depends_on"`
}

func inspectCommand() *cobra.Command {
	loader := fileLoader{lenient: true}
	var dot, mermaid bool
	cmd := &cobra.Command{
		Use:   "inspect FILE",
		Short: "Show the components and dependencies in a TOSCA, CSAR or Compose file",
		Example: `  tenure app inspect compose.yaml
  tenure app inspect service.yaml --dot | dot -Tsvg > service.svg`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			app, err := loader.load(args[0])
			if err != nil {
				return err
			}
			if !dot && !mermaid {
				result := inspect(app)
				return cli.Report(cmd, result, result.print)
			}
			printWarnings(cmd.ErrOrStderr(), app.Warnings)
			draw := app.Topology.DOT
			if mermaid {
				draw = app.Topology.Mermaid
			}
			_, err = io.WriteString(cmd.OutOrStdout(), draw())
			return err
		},
	}
	loader.addFlags(cmd)
	cmd.Flags().BoolVar(&dot, "dot", false, "print the topology for Graphviz")
	cmd.Flags().BoolVar(&mermaid, "mermaid", false, "print the topology as a Mermaid flowchart")
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		cmd.MarkFlagsMutuallyExclusive("dot", "mermaid", "json") // --json is inherited, so it exists only now
	}
	return cmd
}

func inspect(app *application) inspection {
	result := inspection{
		Name: app.Name, Edges: app.Topology.Edges(), Cycle: app.Topology.Cycle(),
		Components: []inspectedComponent{}, Warnings: append([]string{}, app.Warnings...),
	}
	for _, node := range app.Topology.Nodes() {
		component := inspectedComponent{Name: node.Name, CustomProtocol: node.Protocol != nil, DependsOn: []string{}}
		listed := map[string]bool{}
		for _, r := range node.Requirements {
			if r.Host {
				component.Host = r.Node
			}
			if !listed[r.Node] {
				listed[r.Node] = true
				component.DependsOn = append(component.DependsOn, r.Node)
			}
		}
		result.Components = append(result.Components, component)
	}
	result.Nodes, result.Cyclic = len(result.Components), result.Cycle != nil
	return result
}

func (r inspection) print(w io.Writer) {
	fmt.Fprintln(w, "NODE\tPROTOCOL\tHOST\tDEPENDS ON")
	for _, c := range r.Components {
		kind := "default"
		if c.CustomProtocol {
			kind = "custom"
		}
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", c.Name, kind, c.Host, strings.Join(c.DependsOn, ", "))
	}
	cycle := "none"
	if r.Cyclic {
		cycle = strings.Join(r.Cycle, " -> ")
	}
	fmt.Fprintf(w, "\nnodes: %d, edges: %d, cycle: %s\n", r.Nodes, r.Edges, cycle)
	printWarnings(w, r.Warnings)
}

func printWarnings(w io.Writer, warnings []string) {
	for _, warning := range warnings {
		fmt.Fprintln(w, "warning:", warning)
	}
}
