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
	"cmp"
	"errors"
	"io"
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
}

// Read returns the history of each market in r, ordered by market. Records
// may come in any order; of two for one market and time, the later one counts.
// A file that is well formed but has no records gives no histories and no error.
func Read(r io.Reader, opts Options) ([]spot.History, error) {
	return read(r, opts, spot.Market{})
}

// ReadFile is [Read] on a file. Where neither the records nor opts name a type,
// the file's name does: m3.medium-us-east-1a.csv and us-east-1a_v100_1.json give
// a zone and a type, and any other name becomes the type.
func ReadFile(path string, opts Options) ([]spot.History, error) {
	opts.Start = cmp.Or(opts.Start, startFromPath(path))
	return input.File(path, func(r io.Reader) ([]spot.History, error) {
		return read(r, opts, marketFromPath(path))
	})
}

// ReadFiles reads each file and joins the histories with [Merge].
func ReadFiles(paths []string, opts Options) ([]spot.History, error) {
	var all []spot.History
	for _, path := range paths {
		histories, err := ReadFile(path, opts)
		if err != nil {
			return nil, err
		}
		all = append(all, histories...)
	}
	return Merge(all), nil
}

func read(r io.Reader, opts Options, fromName spot.Market) ([]spot.History, error) {
	text, err := input.Text(r, maxBytes)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(input.Lines(text), headSize)
	head, err := buffered.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	opts.Start = cmp.Or(opts.Start, defaultStart).UTC()
	opts.MaxRecords = cmp.Or(opts.MaxRecords, defaultMaxRecords)
	c := newCollector(opts, fromName)
	switch start := bytes.TrimSpace(head); {
	case len(start) == 0:
		err = errors.New("line 1: the file is empty")
	case start[0] == '{' || start[0] == '[':
		err = readJSON(buffered, c)
	default:
		err = readDelimited(buffered, head, c)
	}
	if err != nil {
		return nil, err
	}
	return c.histories(), nil
}
