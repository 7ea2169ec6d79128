package health

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/tenure/tenure/internal/input"
)

const (
	maxBytes   = 64 << 20
	maxRecords = 1_000_000
)

var errTooManyRecords = fmt.Errorf("%w: more than %d records", input.ErrTooLarge, maxRecords)

// Records is what a file held. Only one of Snapshot, Fleets and States is set.
type Records struct {
	// Snapshot has no Time, since no format records one.
	Snapshot *Snapshot
	// Fleets are ordered by name.
	Fleets []Fleet
	// States has each node's changes, oldest first.
	States map[string][]StateChange
	// Warnings tell what the file lacks, and what in it could not be judged.
	Warnings []string
}

// Read tells from the content whether r is the output of ipmitool sensor, sdr
// or sel, a Redfish resource, an outage log or a log of availability states.
// It takes at most 64 MiB, after gzip or zstd, and a million records.
// docs/health.md describes the formats.
func Read(r io.Reader) (Records, error) {
	plain, err := input.Text(r, maxBytes)
	if err != nil {
		return Records{}, err
	}
	text, err := io.ReadAll(input.Lines(plain))
	if err != nil {
		return Records{}, err
	}
	var records Records
	switch start := bytes.TrimSpace(text); {
	case len(start) == 0:
		err = errors.New("line 1: the file is empty")
	case start[0] == '{':
		records, err = readRedfish(text)
	case start[0] == '[':
		records, err = readFaultTrace(text)
	default:
		if t, noHeader := input.NewTable(bytes.NewReader(text), startNames, endNames); noHeader == nil {
			records, err = readOutageTable(t)
		} else if t, noHeader := input.NewTable(bytes.NewReader(text), timeNames, "state"); noHeader == nil {
			records, err = readStateTable(t)
		} else {
			records, err = readIPMI(string(text))
		}
	}
	if err != nil {
		return Records{}, err
	}
	return records, nil
}

// ReadFile is [Read] on a file.
func ReadFile(path string) (Records, error) { return input.File(path, Read) }
