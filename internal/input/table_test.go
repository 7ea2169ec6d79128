package input_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/input"
)

func prices(text string) (map[string]float64, error) {
	t, err := input.NewTable(strings.NewReader(text), "name", "price|unit cost")
	if err != nil {
		return nil, err
	}
	found := map[string]float64{}
	for t.Next() {
		found[t.String(t.Column("name"))] = t.Float(t.Column("price|unit cost"))
	}
	return found, t.Err()
}

var spellings = []string{
	"name,price\na b,0.125\nc,2",
	"Prices\r\n\r\nUnit_Cost;NAME\r\n0,125;a b\r\n;\r\n2;c\r\n",
	"name\tnote\tprice\n a b \t\t1.25e-1\nc\tx\t2\n",
	"name,price\ra b,0.125\rc,2\r",
	"name | price\na b | 0.125\nc | 2\n",
	"\"name\", \"price\"\n\"a b\", \"0.125\",\nc,2,,\n",
}

func TestEverySpellingGivesTheSameTable(t *testing.T) {
	for _, text := range spellings {
		found, err := prices(text)
		require.NoError(t, err, text)
		require.Equal(t, map[string]float64{"a b": 0.125, "c": 2}, found, text)
	}
}

func TestTableErrorsNameTheirLine(t *testing.T) {
	for text, want := range map[string]string{
		"name,cost\n":                       "line 1: no header",
		"title\nname,price\n\na,NaN\nb,x\n": `line 4: price: "NaN"`,
		"name,price\na\n":                   `line 2: price: ""`,
		"name;price\na;1,250\n":             `line 2: price: "1,250"`,
		"name,price\na,1,25\n":              "line 2: the row has 3 cells and the header 2",
		"name,price\na,1\nb\"c,2\n":         "line 3: bare",
	} {
		_, err := prices(text)
		require.ErrorContains(t, err, want)
	}
	for _, endless := range []string{"x", "\n", ",\n"} {
		_, err := prices("name,price\n" + strings.Repeat(endless, 2<<20))
		require.ErrorIs(t, err, input.ErrTooLarge)
	}
}

func TestParseTime(t *testing.T) {
	for _, text := range []string{
		"2024-03-25T10:30:00Z", "2024-03-25 12:30:00+02:00", "2024-03-25 10:30", "2024/03/25 10:30:00", "25 Mar 2024 10:30",
		"March 25, 2024 10:30 AM", "1711362600", "1711362600000", "1711362600.0", "Mon Mar 25 10:30:00 UTC 2024", "25-Mar-2024 10:30", "Mon, 25 Mar 2024 10:30:00 GMT", "2024-03-25 11:30:00 +0100 CET", "3/25/2024 10:30", "25/03/2024 10:30", "25.03.2024 10:30",
		"2024-03-25 10:30:00 UTC", "2024-03-25t10:30:00z",
	} {
		when, err := input.ParseTime(text)
		require.NoError(t, err, text)
		require.Equal(t, time.Date(2024, 3, 25, 10, 30, 0, 0, time.UTC), when, text)
	}
	for _, text := range []string{"", "soon", "03/04/2024", "3/4/24", "03.04.2024", "2024-13-01", "12:30", "1.5", "45376.4375", "2024-03-25 10:30:00 PST"} {
		when, err := input.ParseTime(text)
		require.Error(t, err, "%s gave %s", text, when)
	}
}

func FuzzTable(f *testing.F) {
	for _, text := range append(spellings, "2024-03-25 10:30", "25 Mar 2024") {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = input.ParseTime(text)
		if _, err := prices(text); err != nil {
			require.Regexp(t, `^line [1-9]\d*: `, err.Error())
		}
	})
}

func TestARepeatedColumnIsRefusedOnlyIfItIsRead(t *testing.T) {
	table, err := input.NewTable(strings.NewReader("title\nprice,note,Price,time,note\n1,a,2,3,b"), "time")
	require.NoError(t, err)
	table.Column("time")
	require.NoError(t, table.Err())
	require.Equal(t, []string{"price", "note", "Price", "note"}, table.Ignored())
	table.Column("price")
	require.False(t, table.Next())
	require.ErrorContains(t, table.Err(), `line 2: columns 1 and 3 are both called "price"`)
}

func TestMissingCells(t *testing.T) {
	table, err := input.NewTable(strings.NewReader("a,b,c,d\n,NULL,0"), "a")
	require.NoError(t, err)
	require.True(t, table.Next())
	for name, want := range map[string]bool{"a": true, "b": true, "c": false, "d": false, "absent": true} {
		require.Equal(t, want, table.Missing(table.Column(name)), name)
	}
	require.Equal(t, "0", table.First(table.Columns("absent|a|b|c")))
}

func TestFormatsThatAreNotReadAreNamed(t *testing.T) {
	for start, want := range map[string]string{"PK\x03\x04\x14": "zip", "PAR1\x15\x04": "Parquet", "\xfd7zXZ\x00": "xz", "BZh91AY&SY": "bzip2"} {
		_, err := input.Text(strings.NewReader(start), 100)
		require.ErrorContains(t, err, want)
	}
}
