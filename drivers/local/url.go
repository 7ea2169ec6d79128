package local

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/spot/trace"
)

func init() {
	drivers.Register("local", func(_ context.Context, u *url.URL, open drivers.OpenOptions) (drivers.Provider, error) {
		opts, err := parseURL(u)
		if err != nil {
			return nil, fmt.Errorf("%w: local: %w", drivers.ErrInvalid, err)
		}
		opts.Dir, opts.Logger = open.Dir, open.Logger
		p, err := New(opts)
		if err != nil {
			return nil, err
		}
		return p, nil
	})
}

func parseURL(u *url.URL) (opts Options, err error) {
	if u.Host != "" || u.Opaque != "" || u.Path != "" && u.Path != "/" {
		return opts, errors.New("the URL takes only parameters, as in local://?mtbf=2h")
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return opts, err
	}
	for name, values := range query {
		if name == "trace" {
			continue
		}
		if len(values) > 1 {
			return opts, fmt.Errorf("%s is given twice", name)
		}
		if err := opts.set(name, values[0]); err != nil {
			return opts, fmt.Errorf("%s: %w", name, err)
		}
	}
	if paths := query["trace"]; len(paths) > 0 {
		if opts.Traces, err = trace.ReadFiles(paths, trace.Options{}); err == nil && len(opts.Traces) == 0 {
			err = fmt.Errorf("%s has no records", paths[0])
		}
	}
	return opts, err
}

// lostPlus finds the + of a time zone offset, which a query string turns into a space.
var lostPlus = regexp.MustCompile(`(\dT[\d:.]+) (\d)`)

func (o *Options) set(name, value string) (err error) {
	switch name {
	case "name":
		o.Name = value
	case "start":
		o.Start, err = input.ParseTime(lostPlus.ReplaceAllString(value, "$1+$2"))
	case "mtbf":
		if o.MTBF, err = units.ParseDuration(value); err == nil && o.MTBF <= 0 {
			err = errors.New("must be above 0")
		}
	case "seed":
		if o.Seed, err = strconv.ParseUint(value, 10, 64); err != nil {
			err = fmt.Errorf("%q is not a whole number from 0", value)
		}
	case "speed":
		o.Speed, err = positive(value)
	case "notice":
		if o.Notice, err = units.ParseDuration(value); o.Notice < 0 {
			err = errors.New("is negative")
		} else if o.Notice == 0 {
			o.Notice = -time.Second
		}
	case "price":
		o.Price, err = positive(value)
	case "on_demand":
		o.OnDemandPrice, err = positive(value)
	default:
		err = errors.New("unknown parameter; there are trace, start, mtbf, seed, speed, notice, price, on_demand and name")
	}
	return err
}

func positive(text string) (float64, error) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a number above 0", text)
}
