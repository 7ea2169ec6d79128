package compose

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/yamlfile"
)

const maxProblems = 50

// A problem is an error of compose-go that has been traced to a key of the file.
type problem struct {
	message string
	// path holds the keys from the top of the file to that one.
	path []*yaml.Node
}

func (p *problem) line() int     { return p.path[len(p.path)-1].Line }
func (p *problem) Error() string { return fmt.Sprintf("line %d: %s", p.line(), p.message) }

var dottedPath = regexp.MustCompile(`\b(services|networks|volumes|secrets|configs)[.\[][^\s:']+`)

// locate adds a line to an error of compose-go, which names only a path such as services.web.ports.
func (r *reader) locate(err error) error {
	message := strings.TrimPrefix(err.Error(), "validating "+r.path+": ")
	if strings.HasPrefix(message, "validating ") {
		return err // it is about another file
	}
	p := &problem{message: strings.Replace(message, " false schema", " is not a key of the Compose format", 1)}
	n := r.root
	for _, part := range strings.FieldsFunc(dottedPath.FindString(message), func(c rune) bool { return strings.ContainsRune(".[]", c) }) {
		for key, value := range yamlfile.Pairs(n) {
			if key.Value == part {
				p.path, n = append(p.path, key), value
			}
		}
	}
	if p.path == nil {
		return err
	}
	return p
}

// withFurtherProblems joins first and the file's other problems, in the order of
// their lines. compose-go stops at one, so each is cut out in turn to see the next.
func (r *reader) withFurtherProblems(root *yaml.Node, first error) error {
	var problems []*problem
	err := first
	for {
		p, located := errors.AsType[*problem](err)
		if !located || slices.ContainsFunc(problems, func(known *problem) bool { return slices.Equal(known.path, p.path) }) {
			break
		}
		problems = append(problems, p)
		if len(problems) == maxProblems || len(problems)*r.values > maxValues/2 {
			break
		}
		root = without(root, p.path)
		_, err = r.load(root)
	}
	if problems == nil {
		return first
	}
	slices.SortStableFunc(problems, func(a, b *problem) int { return cmp.Compare(a.line(), b.line()) })
	var all []error
	for _, p := range problems {
		all = append(all, p)
	}
	return errors.Join(all...)
}

// without returns a copy of a mapping that lacks the last key of path.
func without(mapping *yaml.Node, path []*yaml.Node) *yaml.Node {
	kept := filter(mapping, func(key, _ *yaml.Node) bool { return len(path) > 1 || key != path[0] })
	if i := slices.Index(kept.Content, path[0]); i >= 0 {
		kept.Content[i+1] = without(kept.Content[i+1], path[1:])
	}
	return kept
}
