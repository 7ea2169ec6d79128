package protocol

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

// drawing is a labelled graph, which can be written in either notation.
type drawing struct {
	boxes  []string // labels
	arrows []arrow
}

type arrow struct {
	from, to int
	label    string
	style    style
}

type style struct{ dot, mermaid string }

var (
	plain  = style{"solid", "-->"}
	bold   = style{"bold", "==>"}
	dashed = style{"dashed", "-.->"}
)

// DOT draws the topology for Graphviz. An arrow leads to a provider: bold to a host, dashed if it does not cascade.
func (t *Topology) DOT() string { return t.drawing().dot() }

// Mermaid is [Topology.DOT] as a Mermaid flowchart.
func (t *Topology) Mermaid() string { return t.drawing().mermaid() }

// DOT draws the protocol for Graphviz, with fault transitions dashed. It leaves out transitions between undeclared states.
func (p *Protocol) DOT() string { return p.drawing().dot() }

// Mermaid is [Protocol.DOT] as a Mermaid flowchart.
func (p *Protocol) Mermaid() string { return p.drawing().mermaid() }

func (t *Topology) drawing() drawing {
	var d drawing
	index := make(map[string]int, len(t.nodes))
	for i, node := range t.nodes {
		index[node.Name] = i
		label := node.Name
		for _, e := range node.Exclusions {
			label += fmt.Sprintf("\n%s: at most %d %s", e.Name, cmp.Or(e.AtMost, 1), strings.Join(e.States, " or "))
		}
		d.boxes = append(d.boxes, label)
	}
	for i, node := range t.nodes {
		for _, r := range node.Requirements {
			a := arrow{i, index[r.Node], r.Name, plain}
			if r.AtLeast > 0 {
				a.label = strings.TrimSpace(fmt.Sprintf("%s (any %d)", r.Name, r.AtLeast))
			}
			if r.Host {
				a.style = bold
			} else if r.NoCascade {
				a.style = dashed
			}
			d.arrows = append(d.arrows, a)
		}
	}
	return d
}

func (p *Protocol) drawing() drawing {
	var d drawing
	listing := func(verb string, names []string) string {
		if len(names) == 0 {
			return ""
		}
		return "\n" + verb + " " + strings.Join(names, ", ")
	}
	for _, s := range p.States {
		label := s.Name
		if s.Name == p.Initial {
			label += " (initial)"
		}
		d.boxes = append(d.boxes, label+listing("needs", s.Requires)+listing("offers", s.Offers))
	}
	connect := func(from, to, label string, style style) {
		index := func(name string) int { return slices.IndexFunc(p.States, func(s State) bool { return s.Name == name }) }
		if a := (arrow{index(from), index(to), label, style}); a.from >= 0 && a.to >= 0 {
			d.arrows = append(d.arrows, a)
		}
	}
	for _, o := range p.Operations {
		connect(o.From, o.To, o.Name+listing("needs", o.Requires), plain)
	}
	for _, f := range p.Faults {
		connect(f.From, f.To, "fault", dashed)
	}
	return d
}

var dotEscaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "&", "&amp;", "\n", `\n`)

func (d drawing) dot() string {
	var b strings.Builder
	b.WriteString("digraph {\n  node [shape=box];\n")
	for i, label := range d.boxes {
		fmt.Fprintf(&b, "  n%d [label=\"%s\"];\n", i, dotEscaper.Replace(label))
	}
	for _, a := range d.arrows {
		fmt.Fprintf(&b, "  n%d -> n%d [label=\"%s\", style=%s];\n", a.from, a.to, dotEscaper.Replace(a.label), a.style.dot)
	}
	return b.String() + "}\n"
}

func (d drawing) mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for i, label := range d.boxes {
		fmt.Fprintf(&b, "  n%d[\"%s\"]\n", i, mermaidText(label))
	}
	for _, a := range d.arrows {
		fmt.Fprintf(&b, "  n%d %s|\"%s\"| n%d\n", a.from, a.style.mermaid, mermaidText(a.label), a.to)
	}
	return b.String()
}

// mermaidText writes as entities all that Mermaid could take for syntax, HTML or Markdown.
func mermaidText(text string) string {
	var b strings.Builder
	for _, c := range text {
		switch {
		case unicode.IsLetter(c) || unicode.IsDigit(c) || strings.ContainsRune(" -.,()", c):
			b.WriteRune(c)
		case c == '\n':
			b.WriteString("<br>")
		default:
			fmt.Fprintf(&b, "#%d;", c)
		}
	}
	return cmp.Or(b.String(), " ") // an empty label is a syntax error
}
