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
	*document
	decoder *xml.Decoder
	open    []xml.StartElement // the elements around the current one
	timed   bool               // whether the current job has given its run time
	links   []daxChild
	// runTimes has the seconds of the executables that give them, for jobs that do not.
	runTimes map[executable]float64
}

type executable struct{ namespace, name, version string }

func executableOf(e xml.StartElement) executable {
	return executable{attribute(e, "namespace"), attribute(e, "name"), cmp.Or(attribute(e, "version"), "1.0")}
}

type daxChild struct {
	id      string
	line    int
	parents []string
}

func (d *document) readDAX(text []byte) error {
	if bytes.Count(text, []byte("=")) > maxValues {
		return tooMany("values", maxValues)
	}
	decoder := xml.NewDecoder(bytes.NewReader(text))
	// The text is UTF-8 by now, whatever its declaration says.
	decoder.CharsetReader = func(_ string, r io.Reader) (io.Reader, error) { return r, nil }
	d.sizes = map[string]float64{}
	return (&daxReader{document: d, decoder: decoder, runTimes: map[executable]float64{}}).read()
}

func (d *daxReader) read() error {
	for {
		token, err := d.decoder.Token()
		if errors.Is(err, io.EOF) {
			return d.addLinks()
		} else if err != nil {
			return err
		}
		switch element := token.(type) {
		case xml.StartElement:
			err = d.enter(element)
		case xml.EndElement:
			err = d.leave()
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", d.line(), err)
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
	d.open = append(d.open, e)
	switch {
	case depth >= maxXMLDepth:
		return tooMany("levels of nesting", maxXMLDepth)
	case depth == 0 && name != "adag":
		return fmt.Errorf("%w: the root is <%.40s>, not <adag>", ErrUnknownFormat, name)
	case depth == 1 && isJob(name):
		if len(d.records) == maxTasks {
			return tooMany("tasks", maxTasks)
		}
		if cores := attribute(e, "cores"); cores != "" && cores != "1" {
			d.multiCore.Add(d.line())
		}
		d.records, d.timed = append(d.records, record{id: attribute(e, "id")}), false
		return d.setRunTime(attribute(e, "runtime"))
	case depth == 1 && name == "child":
		d.links = append(d.links, daxChild{id: attribute(e, "ref"), line: d.line()})
		return requireRef(e)
	case depth == 2 && name == "parent" && d.open[1].Name.Local == "child":
		link := &d.links[len(d.links)-1]
		link.parents = append(link.parents, attribute(e, "ref"))
		return requireRef(e)
	case depth == 2 && isUse(name) && isJob(d.open[1].Name.Local):
		return d.useFile(e, attribute(e, "size"))
	case depth >= 2 && (name == "profile" || name == "metadata"):
		d.open = d.open[:depth] // DecodeElement takes the end tag
		var value string
		if err := d.decoder.DecodeElement(&value, &e); err != nil {
			return err
		}
		return d.annotate(e, strings.TrimSpace(value))
	}
	return nil
}

// standardStreams have a link that goes without saying.
var standardStreams = map[string]string{"stdin": "input", "stdout": "output", "stderr": "output"}

func isUse(element string) bool { return element == "uses" || standardStreams[element] != "" }

func (d *daxReader) useFile(e xml.StartElement, size string) error {
	name, link := cmp.Or(attribute(e, "file"), attribute(e, "name")), cmp.Or(attribute(e, "link"), standardStreams[e.Name.Local])
	if size == "" {
		d.use(d.job(), name, link, nil)
		return nil
	}
	n, err := number("size", size)
	d.use(d.job(), name, link, &n)
	return err
}

// annotate takes a size or a run time from a profile or metadata element of the one that is open.
func (d *daxReader) annotate(e xml.StartElement, value string) (err error) {
	owner, key, inRoot := d.open[len(d.open)-1], attribute(e, "key"), len(d.open) == 2
	isRunTime := key == "runtime" && attribute(e, "namespace") != "env"
	switch kind := owner.Name.Local; {
	case value == "":
	case inRoot && isJob(kind) && isRunTime:
		return d.setRunTime(value)
	case inRoot && kind == "executable" && isRunTime:
		d.runTimes[executableOf(owner)], err = number("runtime", value)
	case inRoot && kind == "file" && key == "size":
		d.sizes[attribute(owner, "name")], err = number("size", value)
	case len(d.open) == 3 && kind == "uses" && isJob(d.open[1].Name.Local) && key == "size":
		return d.useFile(owner, value)
	case inRoot && isJob(kind) && key == "cores" && value != "1":
		d.multiCore.Add(d.line())
	}
	return err
}

func (d *daxReader) leave() error {
	e := d.open[len(d.open)-1]
	d.open = d.open[:len(d.open)-1]
	if len(d.open) != 1 || !isJob(e.Name.Local) || d.timed {
		return nil
	}
	seconds, known := d.runTimes[executableOf(e)]
	if !known {
		return invalid("task %q has no run time", d.job().id)
	}
	return d.setWork(d.job(), seconds)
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
	return d.setWork(d.job(), seconds)
}

func (d *daxReader) addLinks() error {
	index := make(map[string]int, len(d.records))
	for i, r := range d.records {
		index[r.id] = i
	}
	for _, link := range d.links {
		i, known := index[link.id]
		if !known {
			return fmt.Errorf("line %d: %w", link.line, invalid("the child %q does not exist", link.id))
		}
		d.records[i].parents = append(d.records[i].parents, link.parents...)
	}
	return nil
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
