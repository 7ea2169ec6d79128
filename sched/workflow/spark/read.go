package spark

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/tenure/tenure/internal/input"
)

// ErrInvalid is wrapped by the errors about a log or profile that makes no sense.
var ErrInvalid = errors.New("invalid Spark log")

// The limits of a log.
const (
	maxFileBytes  = 16 << 30
	maxLineBytes  = 64 << 20
	maxLineValues = 1_000_000
	maxLines      = 50_000_000
	maxBadLines   = 100
	maxItems      = 5_000_000
)

// Read profiles an event log, plain, gzip or in any of Spark's codecs, one line at a
// time. Up to 100 damaged lines, and an end in mid-run, give warnings. It refuses more than
// 16 GiB, a line over 64 MiB or a million values, and more than 5,000,000
// tasks, stages, RDDs and links together.
func Read(r io.Reader) (*Profile, error) {
	b := newBuilder()
	if err := b.read(r, ""); err != nil {
		return nil, err
	}
	return b.finish()
}

// ReadFile is Read on a file, or on the folder of a rolling log, Spark's or Databricks's.
func ReadFile(path string) (*Profile, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return input.File(path, Read)
	}
	b := newBuilder()
	if err := b.readFolder(path, 0); err != nil {
		return nil, err
	}
	profile, err := b.finish()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return profile, nil
}

// read takes in one file. Its warnings begin with where.
func (b *builder) read(r io.Reader, where string) error {
	text, err := input.Text(decompress(r), maxFileBytes)
	if err != nil {
		return err
	}
	lines := bufio.NewScanner(input.Lines(text))
	lines.Split(splitLines())
	lines.Buffer(make([]byte, 256<<10), maxLineBytes)
	n := 0
	for lines.Scan() {
		n++
		line := bytes.TrimSpace(lines.Bytes())
		if n > maxLines || len(line) > maxLineValues && bytes.Count(line, []byte(",")) > maxLineValues {
			return fmt.Errorf("line %d: %w: the limits are %d lines and %d values in a line", n, input.ErrTooLarge, maxLines, maxLineValues)
		}
		if len(line) == 0 {
			continue
		}
		if err := b.takeLine(line); errors.Is(err, errSecondRun) {
			return fmt.Errorf("line %d: %w", n, err)
		} else if err != nil {
			b.badLines++
			if b.badLines > maxBadLines {
				return fmt.Errorf("line %d: %w", n, b.unreadable())
			}
			b.warnf("%sline %d was skipped: %v", where, n, err)
			isTitle := b.events == 0 && line[0] != '{'
			b.profile.Partial = b.profile.Partial || !isTitle
		}
		if b.items > maxItems {
			return fmt.Errorf("line %d: %w: more than %d tasks, stages, RDDs and links", n, input.ErrTooLarge, maxItems)
		}
	}
	switch err := lines.Err(); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		b.partialf("%sthe compressed data breaks off after line %d", where, n)
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: %w: it is longer than %d MiB", n+1, input.ErrTooLarge, maxLineBytes>>20)
	case err != nil:
		return fmt.Errorf("line %d: %w", n+1, err)
	}
	return nil
}

// splitLines remembers how far it has searched. bufio.ScanLines starts over
// after each small read, which is quadratic in the length of a line.
func splitLines() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		if !atEOF && bytes.IndexByte(data[searched:], '\n') < 0 {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return bufio.ScanLines(data, atEOF)
	}
}

func (b *builder) takeLine(line []byte) error {
	var e event
	err := json.Unmarshal(line, &e)
	handle, known := handlers[e.Event]
	switch {
	case e.Event == "":
		return cmp.Or(err, errors.New(`it has no "Event"`))
	case known && err != nil:
		return err // other listeners' events may use our keys for other types
	case known:
		if err := handle(b, &e); err != nil {
			return err
		}
	}
	b.events++
	return nil
}

func (b *builder) unreadable() error {
	if b.events == 0 {
		return fmt.Errorf("%w: expected one JSON event on each line, plain or compressed with gzip, zstd, lz4, lzf or snappy", ErrInvalid)
	}
	return fmt.Errorf("%w: more than %d lines are damaged", ErrInvalid, maxBadLines)
}
