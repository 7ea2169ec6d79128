// Package input is the one place where users' files become text and tables:
// decompression, byte order marks, size limits, CSV headers and dates.
package input

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"
)

// ErrTooLarge is wrapped by the error for input past its size limit.
var ErrTooLarge = errors.New("input too large")

// maxZstdWindow bounds the memory that a zstd frame can demand.
const maxZstdWindow = 128 << 20

var (
	gzipMagic = []byte{0x1f, 0x8b}
	zstdMagic = []byte{0x28, 0xb5, 0x2f, 0xfd}
)

// unreadFormats are known by their first bytes, so that the error can give the remedy.
var unreadFormats = []struct{ magic, remedy string }{
	{"PK\x03\x04", "a zip archive or a workbook; unpack it, or save the sheet as CSV"},
	{"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"},
	{"PAR1\x15", "a Parquet file; export it as CSV"},
	{"\xfd7zXZ", "compressed with xz; unpack it, or use gzip or zstd"},
	{"BZh91AY", "compressed with bzip2; unpack it, or use gzip or zstd"},
	{"\x04\x22\x4d\x18", "compressed with the lz4 command; unpack it, or use gzip or zstd"},
}

// Text returns r, which may be gzip or zstd, as UTF-8 without a byte order
// mark. Reading fails with ErrTooLarge past limit decompressed bytes.
func Text(r io.Reader, limit int64) (io.Reader, error) {
	buffered := bufio.NewReader(r)
	magic, _ := buffered.Peek(8) // a read error comes back on the next read
	for _, format := range unreadFormats {
		if bytes.HasPrefix(magic, []byte(format.magic)) {
			return nil, errors.New("this is " + format.remedy)
		}
	}
	var plain io.Reader = buffered
	var err error
	switch {
	case bytes.HasPrefix(magic, gzipMagic):
		plain, err = gzip.NewReader(buffered)
	case bytes.HasPrefix(magic, zstdMagic):
		// With a concurrency of 1 the decoder starts no goroutine and needs no Close.
		plain, err = zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	}
	if err != nil {
		return nil, fmt.Errorf("decompressing: %w", err)
	}
	return transform.NewReader(&limited{r: plain, limit: limit}, unicode.BOMOverride(transform.Nop)), nil
}

// ReadAll returns all of Text(r, limit).
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	text, err := Text(r, limit)
	if err != nil {
		return nil, err
	}
	return io.ReadAll(text)
}

// Lines returns text with line feeds, if it ends its lines with carriage
// returns alone, as spreadsheets on a Mac may.
func Lines(text io.Reader) io.Reader {
	buffered := bufio.NewReaderSize(text, 64<<10)
	head, err := buffered.Peek(buffered.Size())
	var whole io.Reader = buffered
	if err != nil { // Peek has taken the error, and a source need not repeat it
		whole = io.MultiReader(bytes.NewReader(head), failing{err})
	}
	if bytes.Contains(head, []byte{'\n'}) || !bytes.Contains(head, []byte{'\r'}) {
		return whole
	}
	return transform.NewReader(whole, runes.Map(func(r rune) rune {
		if r == '\r' {
			return '\n'
		}
		return r
	}))
}

type failing struct{ err error }

func (f failing) Read([]byte) (int, error) { return 0, f.err }

// File calls read on the opened file and puts the path in front of its error.
func File[T any](path string, read func(io.Reader) (T, error)) (T, error) {
	f, err := os.Open(path)
	if err != nil {
		var zero T
		return zero, err
	}
	defer f.Close()
	value, err := read(f)
	if err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return value, err
}

type limited struct {
	r           io.Reader
	read, limit int64
}

func (l *limited) Read(p []byte) (int, error) {
	n, err := l.r.Read(p)
	l.read += int64(n)
	if l.read > l.limit {
		return 0, fmt.Errorf("%w: the limit is %s", ErrTooLarge, humanize.IBytes(uint64(l.limit)))
	}
	return n, err
}

// maxRecord bounds one row of a Table and one value of a JSON, so that a
// stream's memory does not depend on its size limit.
const maxRecord = 1 << 20

// records feeds a streaming decoder, counting lines and refusing a record past maxRecord.
type records struct {
	r                 io.Reader
	pending, newlines int
}

func (r *records) startRecord() { r.pending = 0 }

func (r *records) Read(p []byte) (int, error) {
	if r.pending > maxRecord {
		return 0, fmt.Errorf("%w: one record is longer than %s", ErrTooLarge, humanize.IBytes(maxRecord))
	}
	n, err := r.r.Read(p)
	r.pending += n
	r.newlines += bytes.Count(p[:n], []byte{'\n'})
	return n, err
}
