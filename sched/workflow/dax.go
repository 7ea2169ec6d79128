package workflow

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
)

// A daxReader follows the elements of a DAX document, of version 2 or 3.
type daxReader struct {
	decoder *xml.Decoder
	open    []string // the elements around the current one
	records []record
	timed   bool // whether the current job has given its run time
	links   []daxChild
}

type daxChild struct {
	id      string
	line    int
	parents []string
}

func readDAX(text []byte) ([]record, error) {
	if bytes.Count(text, []byte("=")) > maxValues {
		return nil, tooMany("values", maxValues)
	}
	d := daxReader{decoder: xml.NewDecoder(bytes.NewReader(text))}
	// The text is UTF-8 by now, whatever its declaration says.
	d.decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	for {
		token, err := d.decoder.Token()
		if errors.Is(err, io.EOF) {
			return d.linked()
		} else if err != nil {
			return nil, err
		}
		switch element := token.(type) {
		case xml.StartElement:
			err = d.enter(element)
		case xml.EndElement:
			err = d.leave()
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", d.line(), err)
		}
	}
}

func (d *daxReader) line() int {
	line, _ := d.decoder.InputPos()
	return line
}

// isJob counts sub-workflows as jobs.
func isJob(element string) bool { return element == "job" || element == "dax" || element == "dag" }

func (d *daxReader) enter(e xml.StartElement) error {
	name, depth := e.Name.Local, len(d.open)
	d.open = append(d.open, name)
	switch {
	case depth >= maxXMLDepth:
		return tooMany("levels of nesting", maxXMLDepth)
	case depth == 0 && name != "adag":
		return fmt.Errorf("%w: the root is <%.40s>, not <adag>", ErrUnknownFormat, name)
	case depth == 1 && isJob(name):
		if len(d.records) == maxTasks {
			return tooMany("tasks", maxTasks)
		}
		d.records, d.timed = append(d.records, record{id: attribute(e, "id")}), false
		return d.setRunTime(attribute(e, "runtime"))
	case depth == 1 && name == "child":
		d.links = append(d.links, daxChild{id: attribute(e, "ref"), line: d.line()})
		return requireRef(e)
	case depth == 2 && name == "parent" && d.open[1] == "child":
		link := &d.links[len(d.links)-1]
		link.parents = append(link.parents, attribute(e, "ref"))
		return requireRef(e)
	case depth == 2 && name == "uses" && isJob(d.open[1]):
		size, err := number("size", cmp.Or(attribute(e, "size"), "0"))
		d.job().use(cmp.Or(attribute(e, "file"), attribute(e, "name")), attribute(e, "link"), size)
		return err
	case depth == 2 && name == "profile" && isJob(d.open[1]) && attribute(e, "key") == "runtime":
		d.open = d.open[:depth] // DecodeElement takes the end tag
		var value string
		if err := d.decoder.DecodeElement(&value, &e); err != nil {
			return err
		}
		return d.setRunTime(strings.TrimSpace(value))
	}
	return nil
}

func (d *daxReader) leave() error {
	if len(d.open) == 2 && isJob(d.open[1]) && !d.timed {
		return invalid("task %q has no run time", d.job().id)
	}
	d.open = d.open[:len(d.open)-1]
	return nil
}

func (d *daxReader) job() *record { return &d.records[len(d.records)-1] }

func (d *daxReader) setRunTime(value string) error {
	if value == "" {
		return nil
	}
	seconds, err := number("runtime", value)
	if err != nil {
		return err
	}
	d.timed = true
	return d.job().setWork(seconds)
}

func (d *daxReader) linked() ([]record, error) {
	index := make(map[string]int, len(d.records))
	for i, r := range d.records {
		index[r.id] = i
	}
	for _, link := range d.links {
		i, known := index[link.id]
		if !known {
			return nil, fmt.Errorf("line %d: %w", link.line, invalid("the child %q does not exist", link.id))
		}
		d.records[i].parents = append(d.records[i].parents, link.parents...)
	}
	return d.records, nil
}

func attribute(e xml.StartElement, name string) string {
	for _, a := range e.Attr {
		if strings.EqualFold(a.Name.Local, name) {
			return strings.TrimSpace(a.Value)
		}
	}
	return ""
}

func requireRef(e xml.StartElement) error {
	if attribute(e, "ref") == "" {
		return invalid("<%s> has no ref", e.Name.Local)
	}
	return nil
}

func number(name, value string) (float64, error) {
	x, err := strconv.ParseFloat(value, 64)
	if err != nil || math.IsNaN(x) || math.IsInf(x, 0) {
		return 0, invalid("%s %.40q is not a number (use a decimal point, and no unit)", name, value)
	}
	return x, nil
}
