package input

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"
)

// maxPreamble is how many lines may stand above a table's header.
const maxPreamble = 20

// ErrNoHeader is wrapped by NewTable's error when no line names the required columns.
var ErrNoHeader = errors.New("no header")

// A Table reads delimited text by column name. Names match whatever their
// letter case, spaces and punctuation. The first error sticks: the accessors
// then return zero, Next returns false, and Err gives it with its line.
type Table struct {
	source  records
	csv     *csv.Reader
	columns map[string]int
	header  []string     // nil without one
	asked   map[int]bool // the columns that have been looked up
	above   int          // lines that csv did not see
	row     []string
	err     error
}

// NewTable starts at the first line of text that, split at commas, semicolons,
// tabs or bars, names every required column. A column's name may list
// alternatives, as in "timestamp|time", here and in the accessors.
func NewTable(text io.Reader, required ...string) (*Table, error) {
	lines := bufio.NewReaderSize(Lines(text), 64<<10)
	fewest, nearest := required, 1 // what the line most like a header lacks
	for n := 1; n <= maxPreamble+1; n++ {
		line, err := lines.ReadSlice('\n')
		if err != nil && !errors.Is(err, io.EOF) && !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
		var best *Table
		for _, comma := range ",;\t|" {
			names, _ := newCSV(strings.NewReader(string(line)), comma).Read() // a line that does not parse is no header
			t := &Table{columns: indexColumns(names), header: names, above: n}
			if missing := t.lacking(required); len(missing) < len(fewest) {
				fewest, nearest = missing, n
			}
			if len(t.lacking(required)) == 0 && (best == nil || len(t.columns) > len(best.columns)) {
				best = t.from(lines, comma)
			}
		}
		if best != nil {
			return best, nil
		}
	}
	return nil, fmt.Errorf("line %d: %w: expected the columns %s; missing %s", nearest, ErrNoHeader, strings.Join(required, ", "), strings.Join(fewest, ", "))
}

// NewBareTable reads text that has no header, naming its columns in order.
func NewBareTable(text io.Reader, comma rune, columns ...string) *Table {
	return (&Table{columns: indexColumns(columns)}).from(Lines(text), comma)
}

func (t *Table) from(text io.Reader, comma rune) *Table {
	t.source.r, t.asked = text, map[int]bool{}
	t.csv = newCSV(&t.source, comma)
	return t
}

func newCSV(text io.Reader, comma rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma, r.FieldsPerRecord, r.ReuseRecord, r.TrimLeadingSpace = comma, -1, true, comma != '\t'
	return r
}

func indexColumns(names []string) map[string]int {
	columns := make(map[string]int, len(names))
	for i, name := range names {
		columns[fold(name)] = i
	}
	return columns
}

func fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return unicode.ToLower(r)
		}
		return -1
	}, name)
}

func (t *Table) lacking(names []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return t.find(name).Exists() })
}

// A Column is a place in each row of a Table.
type Column struct {
	name  string
	index int
}

// Exists reports whether the table has the column.
func (c Column) Exists() bool { return c.index >= 0 }

// Column looks a column up by name. If the header gives that name twice, the table stops.
func (t *Table) Column(name string) Column {
	c := t.find(name)
	if !c.Exists() || t.header == nil {
		return c
	}
	t.asked[c.index] = true
	first := slices.IndexFunc(t.header, func(other string) bool { return fold(other) == fold(c.name) })
	if first != c.index && t.err == nil {
		t.err = fmt.Errorf("line %d: columns %d and %d are both called %.40q; rename or remove one", t.above, first+1, c.index+1, c.name)
	}
	return c
}

// Columns looks up every alternative of a name that the table has, in order.
func (t *Table) Columns(name string) []Column {
	var columns []Column
	for alternative := range strings.SplitSeq(name, "|") {
		if c := t.Column(alternative); c.Exists() {
			columns = append(columns, c)
		}
	}
	return columns
}

// Ignored returns the names in the header that nobody has looked up.
func (t *Table) Ignored() []string {
	var names []string
	for i, name := range t.header {
		if !t.asked[i] && fold(name) != "" {
			names = append(names, strings.TrimSpace(name))
		}
	}
	return names
}

func (t *Table) find(name string) Column {
	for alternative := range strings.SplitSeq(name, "|") {
		if i, ok := t.columns[fold(alternative)]; ok {
			return Column{alternative, i}
		}
	}
	return Column{name, -1}
}

// Next moves to the next row that is not blank.
func (t *Table) Next() bool {
	t.source.startRecord()
	for t.err == nil {
		row, err := t.csv.Read()
		if parseErr, ok := errors.AsType[*csv.ParseError](err); ok {
			err = fmt.Errorf("line %d: %w", t.above+parseErr.Line, parseErr.Err)
		} else if err != nil && !errors.Is(err, io.EOF) {
			err = fmt.Errorf("line %d: %w", t.above+t.source.newlines+1, err)
		}
		if err != nil {
			t.err = err
			break
		}
		filled := len(row)
		for filled > 0 && strings.TrimSpace(row[filled-1]) == "" {
			filled--
		}
		if t.header != nil && filled > len(t.header) { // the cells have shifted, so none can be trusted
			t.Failf("the row has %d cells and the header %d; quote a cell that holds the separator", filled, len(t.header))
		} else if filled > 0 {
			t.row = row
			return true
		}
	}
	return false
}

// Line is the line on which the current row starts.
func (t *Table) Line() int {
	line, _ := t.csv.FieldPos(0)
	return t.above + line
}

// Failf stops the table with an error about the current row, unless it has one already.
func (t *Table) Failf(format string, args ...any) {
	if t.err == nil {
		t.err = fmt.Errorf("line %d: %w", t.Line(), fmt.Errorf(format, args...))
	}
}

// Err returns what stopped the table, or nil at its end.
func (t *Table) Err() error {
	if errors.Is(t.err, io.EOF) {
		return nil
	}
	return t.err
}

// String returns a cell without surrounding space, or "" if the row lacks it.
func (t *Table) String(c Column) string {
	if !c.Exists() || c.index >= len(t.row) {
		return ""
	}
	return strings.TrimSpace(t.row[c.index])
}

// First returns the first of the cells that is not missing, or "".
func (t *Table) First(columns []Column) string {
	for _, c := range columns {
		if t.Has(c) {
			return t.String(c)
		}
	}
	return ""
}

// Has reports whether a cell that is optional holds a value.
func (t *Table) Has(c Column) bool { return !isMissing(t.String(c)) }

// Missing reports whether a cell is empty, or holds what R, Python or a database
// writes for no value. A row that ends before the cell may be cut short, so that is not missing.
func (t *Table) Missing(c Column) bool {
	return !c.Exists() || c.index < len(t.row) && isMissing(t.String(c))
}

func isMissing(cell string) bool {
	switch cell {
	case "", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "NULL", "null", "None", `\N`:
		return true
	}
	return false
}

// Width is the number of cells in the current row.
func (t *Table) Width() int { return len(t.row) }

// Float returns a cell that must hold a finite number.
func (t *Table) Float(c Column) float64 {
	x, err := ParseFloat(t.String(c))
	if err != nil {
		t.Failf("%s: %w", c.name, err)
	}
	return x
}

// Large is Float for a quantity that often runs to thousands. It refuses 4.096
// between semicolons, which spreadsheets use where the point groups digits.
func (t *Table) Large(c Column) float64 {
	if cell := t.String(c); t.csv.Comma == ';' && thousands.MatchString(strings.Replace(cell, ".", ",", 1)) {
		t.Failf("%s: %q may have a decimal or a thousands separator; write it without one, or separate cells with commas", c.name, cell)
	}
	return t.Float(c)
}

// Time returns a cell that must hold a time.
func (t *Table) Time(c Column) time.Time {
	when, err := ParseTime(t.String(c))
	if err != nil {
		t.Failf("%s: %w", c.name, err)
	}
	return when
}
