// Package trace reads the history of spot markets from files: prices,
// availability and the lifetimes of instances.
//
// [ReadFile] tells the format from the content, which may be gzip or zstd:
//
//   - the JSON or text output of "aws ec2 describe-spot-price-history";
//   - delimited text with a header, holding prices, availability or lifetimes;
//   - rows of zone, type, operating system, price and time, with no header;
//   - SkyPilot availability and preemption traces;
//   - Google Compute Engine lifetimes, as published by Kadupitiya and others;
//   - Bamboo cluster membership traces;
//   - what [Write] wrote.
//
// Every provider, zone, type and operating system gets a history of its own.
// [ReadAdvisor] reads the interruption rates that AWS publishes.
// docs/traces.md has the columns, defaults and limits.
package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
)

const (
	maxBytes          = 16 << 30
	defaultMaxRecords = 30_000_000
	maxMarkets        = 200_000
	maxOthers         = 1_000_000
	headSize          = 64 << 10 // how much of a file decides its format
)

// defaultStart is a Monday, so that an undated trace begins with the week.
var defaultStart = time.Date(2024, 1, 1, 0, 0, 0, 0, time.UTC)

// Options supplies what a file leaves unsaid.
type Options struct {
	// Market fills in the fields that a file's records do not name. What is
	// still missing then comes from the file's name: see [ReadFile].
	Market spot.Market

	// Start is when a trace without timestamps begins. The default is the
	// date in its folder's name (aws-02-15-2023), or else 2024-01-01, at 00:00 UTC.
	Start time.Time

	// MaxRecords is the most records that one file may hold. The default is 30 million.
	MaxRecords int

	// Logger is warned of records that are left out or in conflict, of a listing
	// that is cut short, and of options that have no effect. Nil discards.
	Logger *slog.Logger
}

// Read returns the history of each market in r, ordered by market. Records
// may come in any order; of two for one market and time, the later one counts.
// A file that is well formed but has no records gives no histories and no error.
func Read(r io.Reader, opts Options) ([]spot.History, error) {
	c := newCollector(opts)
	if err := c.read(r); err != nil {
		return nil, err
	}
	histories := c.histories()
	input.Warn(opts.Logger, append(c.warnings, c.used.warnings(opts)...)...)
	return histories, nil
}

// ReadFile is [Read] on a file. Where neither the records nor opts name a type,
// the file's name does: m3.medium-us-east-1a.csv and us-east-1a_v100_1.json give
// a zone and a type, and any other name becomes the type. A folder named after a zone gives that.
func ReadFile(path string, opts Options) ([]spot.History, error) {
	return readEach([]string{path}, opts)
}

// ReadFiles reads each file and joins the histories with [Merge].
func ReadFiles(paths []string, opts Options) ([]spot.History, error) {
	all, err := readEach(paths, opts)
	if err != nil {
		return nil, err
	}
	merged, conflicts := merge(all)
	input.Warn(opts.Logger, conflicts.Warning("prices that another file contradicts for the same market and time, of which only one counts")...)
	return merged, nil
}

func readEach(paths []string, opts Options) ([]spot.History, error) {
	var all []spot.History
	var used optionsUsed
	for _, path := range paths {
		c := newCollector(opts)
		c.fromName, c.folderStart, c.used = marketFromPath(path), startFromPath(path), used
		histories, err := input.File(path, func(r io.Reader) ([]spot.History, error) {
			if err := c.read(r); err != nil {
				return nil, err
			}
			return c.histories(), nil
		})
		if err != nil {
			return nil, err
		}
		all, used = append(all, histories...), c.used
		input.Warn(input.FileLogger(opts.Logger, path), c.warnings...)
	}
	input.Warn(opts.Logger, used.warnings(opts)...)
	return all, nil
}

// optionsUsed tells which of the options some record has needed.
type optionsUsed struct{ zone, kind, start bool }

func (used optionsUsed) warnings(opts Options) (warnings []string) {
	if opts.Market.Zone != "" && !used.zone {
		warnings = append(warnings, fmt.Sprintf("the zone %q has no effect: the records name their own", opts.Market.Zone))
	}
	if opts.Market.Type != "" && !used.kind {
		warnings = append(warnings, fmt.Sprintf("the type %q has no effect: the records name their own", opts.Market.Type))
	}
	if !opts.Start.IsZero() && !used.start {
		warnings = append(warnings, "the start time has no effect: the records have timestamps")
	}
	return warnings
}

func (c *collector) read(r io.Reader) error {
	text, err := input.Text(r, maxBytes)
	if err != nil {
		return err
	}
	buffered := bufio.NewReaderSize(input.Lines(text), headSize)
	head, err := buffered.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	start := bytes.TrimSpace(head)
	if len(start) == 0 {
		return errors.New("line 1: the file is empty")
	}
	if start[0] == '{' || start[0] == '[' {
		return readJSON(buffered, c)
	}
	if err := refuseOtherAWSOutput(start); err != nil {
		return err
	}
	return readDelimited(buffered, head, c)
}
