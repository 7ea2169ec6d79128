package spark

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"
)

// maxLabel shortens RDD names, which may hold a whole query plan.
const maxLabel = 60

// DOT draws the stages that ran as Graphviz clusters around their RDDs.
// Shuffles are red. An RDD that several stages compute appears in each.
func (p *Profile) DOT() string {
	rdds := make(map[int]RDD, len(p.RDDs))
	for _, rdd := range p.RDDs {
		rdds[rdd.ID] = rdd
	}
	out := new(strings.Builder)
	fmt.Fprintf(out, "digraph %s {\n  node [shape=box];\n", label(p.Application))
	lastStageOf := map[int]int{}
	for _, stage := range p.Stages {
		if stage.Skipped {
			continue
		}
		times := fmt.Sprintf("%d tasks, longest %v", len(stage.Tasks), stage.LongestTask())
		fmt.Fprintf(out, "  subgraph \"cluster_%d\" {\n    label=%s;\n", stage.ID, label(fmt.Sprintf("Stage %d: %s", stage.ID, stage.Name), times))
		for _, id := range stage.RDDs {
			rdd, style := rdds[id], ""
			if rdd.Cached {
				style = ", style=filled"
			}
			fmt.Fprintf(out, "    \"s%dr%d\" [label=%s%s];\n", stage.ID, id, label(fmt.Sprintf("#%d %s", id, rdd.Name), rdd.CallSite), style)
		}
		fmt.Fprintln(out, "  }")
		writeEdges(out, stage, rdds, lastStageOf)
		for _, id := range stage.RDDs {
			lastStageOf[id] = stage.ID
		}
	}
	fmt.Fprintln(out, "}")
	return out.String()
}

func writeEdges(out io.Writer, stage Stage, rdds map[int]RDD, lastStageOf map[int]int) {
	for _, id := range stage.RDDs {
		for _, parent := range rdds[id].Parents {
			if _, narrow := slices.BinarySearch(stage.RDDs, parent); narrow {
				fmt.Fprintf(out, "  \"s%dr%d\" -> \"s%[1]dr%[3]d\";\n", stage.ID, parent, id)
			} else if source, ran := lastStageOf[parent]; ran {
				fmt.Fprintf(out, "  \"s%dr%d\" -> \"s%dr%d\" [color=red];\n", source, parent, stage.ID, id)
			}
		}
	}
}

// Graphviz expands entities as well as backslash escapes in a quoted string.
var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;")

func label(lines ...string) string {
	for i, line := range lines {
		printable := strings.Map(func(r rune) rune {
			if unicode.IsControl(r) {
				return ' '
			}
			return r
		}, line)
		lines[i] = dotEscaper.Replace(fmt.Sprintf("%.*s", maxLabel, printable))
	}
	return `"` + strings.Join(lines, `\n`) + `"`
}
