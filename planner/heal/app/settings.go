package app

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/internal/yamlfile"
)

// A setter stores one value of an application's file.
type setter func(*yaml.Node) error

type setters map[string]setter

// settings lists the keys that both kinds of file share.
func (c *Component) settings() setters {
	p, r := &c.Program, &c.Resources
	return setters{
		"command": command(&p.Command),
		"image":   decode(&p.Image, "text"),
		"env":     decode(&p.Env, "a mapping of variables to text"),
		"secrets": decode(&p.Secrets, "a mapping of variables to references"),
		"port":    count(&p.Port),
		"check": setters{
			"exec":     command(&p.Check.Exec),
			"tcp":      decode(&p.Check.TCP, "true or false"),
			"http":     decode(&p.Check.HTTP, "a path"),
			"interval": duration(&p.Check.Interval),
			"timeout":  duration(&p.Check.Timeout),
			"failures": count(&p.Check.Failures),
		}.apply,
		"dir":      decode(&c.WorkDir, "a path"),
		"location": decode(&c.Location, "a name or a URL"),
		"timeout":  duration(&c.Timeout),
		"grace":    duration(&c.Grace),
		"resources": setters{
			"cpus":   cpus(&r.CPUs),
			"memory": size(&r.Memory),
			"disk":   size(&r.Disk),
			"gpus":   count(&r.GPUs),
			"arch":   decode(&r.Arch, "amd64 or arm64"),
		}.apply,
		"on_demand":     decode(&c.OnDemand, "true or false"),
		"replicas":      count(&c.Replicas),
		"load_balancer": decode(&c.LoadBalancer, "true or false"),
	}
}

// A nestedError is about a key within a mapping.
type nestedError struct {
	line int
	error
}

// apply sets every key of a mapping.
func (s setters) apply(mapping *yaml.Node) error {
	known := func() string { return strings.Join(slices.Sorted(maps.Keys(s)), ", ") }
	if !yamlfile.IsMapping(mapping) && !yamlfile.IsNull(mapping) {
		return fmt.Errorf("must be a mapping with keys among %s", known())
	}
	for key, value := range yamlfile.Pairs(mapping) {
		if set := s[key.Value]; set == nil {
			return &nestedError{key.Line, fmt.Errorf("there is no key %q, only %s", key.Value, known())}
		} else if err := set(value); err != nil {
			return &nestedError{key.Line, fmt.Errorf("%s: %w", key.Value, err)}
		}
	}
	return nil
}

// decode words its own error, since yaml's names Go types and may quote a secret.
func decode[T any](target *T, expected string) setter {
	return func(value *yaml.Node) error {
		if value.Decode(target) != nil {
			return errors.New("must be " + expected)
		}
		return nil
	}
}

func shell(script string) []string { return []string{"sh", "-c", script} }

func command(target *[]string) setter {
	return func(value *yaml.Node) error {
		if script := yamlfile.Text(value); script != "" {
			*target = shell(script)
			return nil
		}
		return decode(target, "a list of words, or text for sh -c")(value)
	}
}

// number also takes digits in quotes, which is what an interpolated variable gives.
func number(value *yaml.Node) (n float64, ok bool) {
	ok = yaml.Unmarshal([]byte(yamlfile.Text(value)), &n) == nil && value.Kind == yaml.ScalarNode
	return n, ok && n >= 0 && n <= math.MaxInt32
}

func count(target *int) setter {
	return func(value *yaml.Node) error {
		n, ok := number(value)
		*target = int(n)
		if !ok || n != math.Trunc(n) {
			return errors.New("must be a whole number, not negative")
		}
		return nil
	}
}

func cpus(target *float64) setter {
	return func(value *yaml.Node) error {
		n, ok := number(value)
		if !ok {
			return errors.New("must be a number, not negative")
		}
		*target = n
		return nil
	}
}

func duration(target *time.Duration) setter {
	return func(value *yaml.Node) (err error) {
		// TOSCA writes a space before the unit.
		*target, err = units.ParseDuration(strings.ReplaceAll(yamlfile.Text(value), " ", ""))
		if *target < 0 {
			return errors.New("must not be negative")
		}
		return err
	}
}

func size(target *int64) setter {
	return func(value *yaml.Node) (err error) {
		*target, err = units.ParseBytes(yamlfile.Text(value))
		return err
	}
}
