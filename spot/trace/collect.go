package trace

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

// Times outside these years are mistakes, and would overflow a sample.
var (
	earliest = time.Unix(0, 0)
	latest   = time.Date(2200, 1, 1, 0, 0, 0, 0, time.UTC)
)

var errTooManyMarkets = fmt.Errorf("%w: more than %d markets", input.ErrTooLarge, maxMarkets)

// A sample is a price or a count. It has half the size of a spot.PricePoint,
// and no pointer for the garbage collector to follow.
type sample struct {
	unixNano int64
	value    float64
}

// A sampleLog grows in chunks: one long slice would be copied, and held twice, each time that it grew.
type sampleLog struct {
	full [][]sample
	last []sample
}

func (l *sampleLog) add(when time.Time, value float64) {
	const chunk = 4096
	if len(l.last) >= chunk && len(l.last) == cap(l.last) {
		l.full, l.last = append(l.full, l.last), make([]sample, 0, chunk)
	}
	l.last = append(l.last, sample{when.UnixNano(), value})
}

// take returns all the samples and empties the log.
func (l *sampleLog) take() []sample {
	all := slices.Concat(append(l.full, l.last)...)
	*l = sampleLog{}
	return all
}

// A series is one market's records in the order of the file.
type series struct {
	market         spot.Market
	prices, counts sampleLog
	lifetimes      []spot.Lifetime
	end            time.Time
	stored         bool // it comes from Write
}

// A collector checks records and sorts them into markets.
type collector struct {
	opts            Options
	fromName        spot.Market
	folderStart     time.Time
	asWritten       map[spot.Market]*series // spares each record the defaults and case folding
	byMarket        map[spot.Market]*series
	all             []*series
	records, others int

	used     optionsUsed
	warnings []string
	ignored  []string // the columns of a table that are not read
	// morePages is true if the last page of AWS's listing points to another.
	morePages                     bool
	conflicts, notAtRisk, untimed input.Tally
}

func newCollector(opts Options) *collector {
	opts.MaxRecords = cmp.Or(opts.MaxRecords, defaultMaxRecords)
	return &collector{opts: opts, asWritten: map[spot.Market]*series{}, byMarket: map[spot.Market]*series{}}
}

// start returns when a trace without timestamps begins.
func (c *collector) start() time.Time {
	c.used.start = true
	return cmp.Or(c.opts.Start, c.folderStart, defaultStart).UTC()
}

func (c *collector) warn(tally input.Tally, what string) {
	c.warnings = append(c.warnings, tally.Warning(what)...)
}

func (c *collector) series(written spot.Market) (*series, error) {
	if s := c.asWritten[written]; s != nil {
		return s, nil
	}
	if len(c.asWritten) == maxMarkets {
		return nil, errTooManyMarkets
	}
	written = mapMarket(written, strings.Clone) // do not keep the whole row alive
	m, given := mapMarket(written, asUTF8), c.opts.Market
	c.used.zone, c.used.kind = c.used.zone || m.Zone == "", c.used.kind || m.Type == ""
	m.Zone = cmp.Or(m.Zone, given.Zone, c.fromName.Zone)
	m.Type = cmp.Or(m.Type, given.Type, c.fromName.Type)
	m.OS = cmp.Or(m.OS, given.OS)
	m.Provider = cmp.Or(m.Provider, given.Provider, providerOf(m.Zone))
	s := c.byMarket[foldMarket(m)]
	if s == nil {
		s = &series{market: m}
		c.byMarket[foldMarket(m)], c.all = s, append(c.all, s)
	}
	c.asWritten[written] = s
	return s, nil
}

// separate returns a series that no other records join.
func (c *collector) separate() (*series, error) {
	if len(c.all) >= maxMarkets {
		return nil, errTooManyMarkets
	}
	c.all = append(c.all, &series{stored: true})
	return c.all[len(c.all)-1], nil
}

func (c *collector) count() error {
	c.records++
	if c.records > c.opts.MaxRecords {
		return fmt.Errorf("%w: more than %d records", input.ErrTooLarge, c.opts.MaxRecords)
	}
	return nil
}

// countOther counts what is no record, such as a page, its token or an unknown key, lest a file have no end of them.
func (c *collector) countOther() error {
	c.others++
	if c.others > maxOthers {
		return fmt.Errorf("%w: more than %d pages and other parts that are not records", input.ErrTooLarge, maxOthers)
	}
	return nil
}

// admit counts a record that tells of s until when.
func (c *collector) admit(s *series, when time.Time) error {
	if err := checkTime(when); err != nil {
		return err
	}
	if when.After(s.end) {
		s.end = when
	}
	return c.count()
}

func checkTime(when time.Time) error {
	if when.Before(earliest) || when.After(latest) {
		return fmt.Errorf("the time %s is missing or not between 1970 and 2200", when.Format(time.RFC3339))
	}
	return nil
}

func (c *collector) addPrice(s *series, when time.Time, price float64) error {
	if err := checkPrice(price); err != nil {
		return err
	}
	s.prices.add(when, price)
	return c.admit(s, when)
}

// checkPrice leaves room for any currency, and keeps sums and ratios of prices finite.
func checkPrice(price float64) error {
	const least, most = 1e-12, 1e12
	if price != 0 && !(price >= least && price <= most) {
		return fmt.Errorf("the price %v is negative, or too small or large to be one", price)
	}
	return nil
}

func (c *collector) addCount(s *series, when time.Time, count float64) error {
	if err := checkCount(count); err != nil {
		return err
	}
	s.counts.add(when, count)
	return c.admit(s, when)
}

func checkCount(count float64) error {
	if count < 0 || count > math.MaxInt32 || count != math.Trunc(count) {
		return fmt.Errorf("%v is not a number of instances", count)
	}
	return nil
}

func (c *collector) addLifetime(s *series, life spot.Lifetime) error {
	if life.Duration < 0 {
		return fmt.Errorf("the lifetime %v is negative", life.Duration)
	}
	if err := checkTime(life.Start); err != nil {
		return err
	}
	life.Start = life.Start.UTC()
	s.lifetimes = append(s.lifetimes, life)
	return c.admit(s, life.Start.Add(life.Duration))
}

// histories empties the collector as it goes, so that both forms of a large file are never held whole.
func (c *collector) histories() []spot.History {
	var all []spot.History
	for _, s := range c.all {
		// A market of a table has no records if all its values are missing.
		if s.stored || !s.end.IsZero() {
			all = append(all, s.history(&c.conflicts))
		}
	}
	slices.SortStableFunc(all, compareHistories)

	conflict := "records that another contradicts for the same market and time, of which only one counts"
	if len(c.ignored) > 0 {
		conflict += fmt.Sprintf(" (the columns %.200s are not read)", strings.Join(c.ignored, ", "))
	}
	c.warn(c.conflicts, conflict)
	c.warn(c.notAtRisk, "VMs left out because they were not preemptible")
	c.warn(c.untimed, "VMs left out because they have no time_in_sec, as if still running")
	if c.morePages {
		c.warnings = append(c.warnings, "the listing is partial: its last page has a NextToken; fetch it without --max-items or --no-paginate")
	}
	return all
}

func (s *series) history(conflicts *input.Tally) spot.History {
	slices.SortStableFunc(s.lifetimes, compareLifetimes)
	return spot.History{
		Market: s.market,
		Prices: points(s.prices.take(), conflicts, func(t time.Time, v float64) spot.PricePoint { return spot.PricePoint{Time: t, Price: v} }),
		Availability: points(s.counts.take(), conflicts, func(t time.Time, v float64) spot.AvailabilityPoint {
			return spot.AvailabilityPoint{Time: t, Count: int(v)}
		}),
		Lifetimes: s.lifetimes,
		End:       s.end.UTC(),
	}
}

// points sorts samples and keeps the last of each instant.
func points[P any](samples []sample, conflicts *input.Tally, point func(time.Time, float64) P) []P {
	if len(samples) == 0 {
		return nil
	}
	if samples[0].unixNano > samples[len(samples)-1].unixNano {
		slices.Reverse(samples) // newest first, as AWS lists them
	}
	byTime := func(a, b sample) int { return cmp.Compare(a.unixNano, b.unixNano) }
	if !slices.IsSortedFunc(samples, byTime) {
		slices.SortStableFunc(samples, byTime)
	}
	result := make([]P, 0, len(samples))
	for i, s := range samples {
		if i+1 == len(samples) || samples[i+1].unixNano != s.unixNano {
			result = append(result, point(time.Unix(0, s.unixNano).UTC(), s.value))
		} else if samples[i+1].value != s.value {
			conflicts.Add(0)
		}
	}
	return result
}

// seconds converts a number from a file, which may be far out of range.
func seconds(s float64) (time.Duration, error) {
	const century = 100 * 365 * 24 * 3600
	if !(s >= 0 && s <= century) {
		return 0, fmt.Errorf("%v seconds is negative or more than a century", s)
	}
	return time.Duration(math.Round(s*1e6)) * time.Microsecond, nil
}
