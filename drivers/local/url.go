package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"time"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/cloud"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/spot/trace"
)

func init() { drivers.Register("local", open) }

func open(_ context.Context, u *url.URL, open drivers.OpenOptions) (drivers.Provider, error) {
	if u.Host != "" || u.Opaque != "" || u.Path != "" && u.Path != "/" {
		return nil, fmt.Errorf("%w: local: the URL takes only parameters, as in local://?mtbf=2h", drivers.ErrInvalid)
	}
	params, _ := cloud.NewParams(u, 0, "local://")
	params.Noun = "parameter"
	opts := Options{
		Dir: open.Dir, Logger: open.Logger, Name: params.String("name"),
		Start:         cloud.Parse(params, "start", parseStart),
		MTBF:          cloud.Parse(params, "mtbf", parseMTBF),
		Seed:          cloud.Parse(params, "seed", parseSeed),
		Speed:         cloud.Parse(params, "speed", cloud.Positive),
		Notice:        cloud.Parse(params, "notice", parseNotice),
		Price:         cloud.Parse(params, "price", cloud.Positive),
		OnDemandPrice: cloud.Parse(params, "on_demand", cloud.Positive),
	}
	paths := params.All("trace")
	err := params.Err()
	if err != nil {
		return nil, err
	}
	if len(paths) > 0 {
		opts.Traces, err = trace.ReadFiles(paths, trace.Options{Logger: open.Logger})
		if err == nil && len(opts.Traces) == 0 {
			err = fmt.Errorf("%s has no records", paths[0])
		}
		if err != nil {
			return nil, fmt.Errorf("%w: local: %w", drivers.ErrInvalid, err)
		}
	}
	p, err := New(opts)
	if err != nil {
		return nil, err
	}
	return p, nil
}

// lostPlus finds the + of a time zone offset, which a query string turns into a space.
var lostPlus = regexp.MustCompile(`(\dT[\d:.]+) (\d)`)

func parseStart(text string) (time.Time, error) {
	return input.ParseTime(lostPlus.ReplaceAllString(text, "$1+$2"))
}

func parseMTBF(text string) (time.Duration, error) {
	mtbf, err := units.ParseDuration(text)
	if err == nil && mtbf <= 0 {
		err = errors.New("must be above 0")
	}
	return mtbf, err
}

func parseSeed(text string) (uint64, error) {
	seed, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%q is not a whole number from 0", text)
	}
	return seed, nil
}

// parseNotice makes 0 negative, which is how Options says that there is none.
func parseNotice(text string) (time.Duration, error) {
	notice, err := units.ParseDuration(text)
	switch {
	case err != nil:
		return 0, err
	case notice < 0:
		return 0, errors.New("is negative")
	}
	return cmp.Or(notice, -time.Second), nil
}
