package trace_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/format"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

func Example() {
	histories, err := trace.Read(strings.NewReader(`timestamp,zone,type,price
2024-01-01T09:00:00Z,us-east-1a,m5.large,0.041
2024-01-01T08:00:00Z,us-east-1a,m5.large,0.038
2024-01-01T08:30:00Z,us-east-1b,m5.large,0.044`), trace.Options{})
	if err != nil {
		panic(err)
	}
	for _, h := range histories {
		fmt.Println(h.Market, "starts at", h.Prices[0].Price)
	}
	// Output:
	// aws/us-east-1a/m5.large starts at 0.038
	// aws/us-east-1b/m5.large starts at 0.044
}

var large = spot.Market{Provider: "aws", Zone: "us-east-1a", Type: "m5.large", OS: "Linux/UNIX"}

func hour(n int) time.Time { return time.Date(2024, 1, 1, n, 0, 0, 0, time.UTC) }

func read(t require.TestingT, text string, opts trace.Options) []spot.History {
	histories, err := trace.Read(strings.NewReader(text), opts)
	require.NoError(t, err, text)
	return histories
}

const (
	awsNew = `{"AvailabilityZone":"us-east-1a","InstanceType":"m5.large","ProductDescription":"Linux/UNIX","SpotPrice":"0.050000","Timestamp":"2024-01-01T01:00:00.000Z"}`
	awsOld = `{"AvailabilityZone":"us-east-1a","InstanceType":"m5.large","ProductDescription":"Linux/UNIX","SpotPrice":0.04,"Timestamp":"2024-01-01T00:00:00+00:00"}`
)

// Each sample has several spellings of one history. Those that name no market are given one.
var samples = []struct {
	want  spot.History
	given spot.Market
	texts []string
}{
	{
		want: spot.History{Market: large, Prices: []spot.PricePoint{{Time: hour(0), Price: 0.04}, {Time: hour(1), Price: 0.05}}, End: hour(1)},
		texts: []string{
			`{"SpotPriceHistory":[` + awsNew + "," + awsOld + `],"NextToken":""}`,
			`{"SpotPriceHistory":[` + awsNew + "]}\n" + `{"SpotPriceHistory":[` + awsNew + "," + awsOld + `]}`,
			"[" + awsOld + "," + awsNew + "]",
			"SPOTPRICEHISTORY\tus-east-1a\tm5.large\tLinux/UNIX\t0.05\t2024-01-01T01:00:00Z\nNEXTTOKEN\tabc\n" +
				"SPOTPRICEHISTORY\tus-east-1a\tm5.large\tLinux/UNIX\t0.04\t2024-01-01T00:00:00Z\n",
			"None\nSPOTPRICEHISTORY\tus-east-1a\tuse1-az1\tm5.large\tLinux/UNIX\t0.05\t2024-01-01T01:00:00Z\n" +
				"SPOTPRICEHISTORY\tus-east-1a\tuse1-az1\tm5.large\tLinux/UNIX\t0.04\t2024-01-01T00:00:00Z\n",
			"us-east-1a\tm5.large\tLinux/UNIX\t0.04\t2024-01-01T00:00:00Z\nus-east-1a\tm5.large\tLinux/UNIX\t0.05\t2024-01-01T01:00:00Z",
			"Prices;;;;\n\"us-east-1a\";m5.large;Linux/UNIX;0,04;2024-01-01\nus-east-1a;m5.large;Linux/UNIX;0,05;2024-01-01 01:00",
			"\ufeffJanuary\r\n\r\nSPOT PRICE;Time;Instance_Type;Zone;OS\r\n0,04;1 Jan 2024;m5.large;us-east-1a;Linux/UNIX\r\n;;;;\r\n" +
				"0,05;2024-01-01 02:00:00+01:00;M5.LARGE;us-east-1a;linux/unix\r\n",
		},
	},
	{
		want:  spot.History{Market: large, Availability: []spot.AvailabilityPoint{{Time: hour(0), Count: 1}, {Time: hour(2)}}, End: hour(2)},
		given: large,
		texts: []string{"time,available\n2024-01-01,yes\n2024-01-01 02:00,FALSE", "time,count\n1704074400,0\n1704067200,1"},
	},
	{
		want:  spot.History{Market: large, Availability: []spot.AvailabilityPoint{{Time: hour(0), Count: 3}, {Time: hour(2)}}, End: hour(3)},
		given: large,
		texts: []string{`{"metadata":{"gap_seconds":3600},"data":[3,3,0]}`, `{"data":[3.0,3,0],"metadata":{"gap_seconds":3600}}`},
	},
	{
		want: spot.History{Market: spot.Market{Provider: "gcp", Zone: "z", Type: "n1"}, End: hour(2),
			Lifetimes: []spot.Lifetime{{Start: hour(0), Duration: 2 * time.Hour, Revoked: true}, {Start: hour(1), Duration: time.Hour}}},
		given: spot.Market{Provider: "gcp", Zone: "z", Type: "n1"},
		texts: []string{
			"start,duration,revoked\n2024-01-01 01:00,60m,no\n2024-01-01,2h,yes",
			"start,seconds,preempted\n2024-01-01,7200,1\n2024-01-01 01:00,3600,0",
			"start,end,revoked\n2024-01-01,2024-01-01 02:00,true\n2024-01-01 01:00,2024-01-01 02:00,false",
			"0,add,a\n3600000,add,b\n7200000,remove,a\n",
			`{"a":{"instance_data":{"PREEMPTIBLE":"true"},"time_in_sec":7200,"insert":{"insertTime":"2023-12-31T17:00:00-07:00"},"compute.instances.preempted":{}},
			  "b":{"instance_data":{"PREEMPTIBLE":"true"},"time_in_sec":3600,"insert":{"insertTime":"2024-01-01T01:00:00Z"}},
			  "c":{"instance_data":{"PREEMPTIBLE":"10.0.0.1"},"time_in_sec":5,"insert":{"insertTime":"2024-01-01T01:00:00Z"}}}`,
		},
	},
}

func TestEverySpellingGivesTheSameHistory(t *testing.T) {
	for _, sample := range samples {
		for _, text := range sample.texts {
			require.Equal(t, []spot.History{sample.want}, read(t, text, trace.Options{Market: sample.given}), text)
		}
	}
}

func TestOperatingSystemsStayApartWhateverTheOptions(t *testing.T) {
	histories := read(t, "time,os,price\n2024-01-01,Windows,2\n2024-01-01,Linux/UNIX,1", trace.Options{Market: large})
	require.Len(t, histories, 2)
	require.Equal(t, large, histories[0].Market)
	require.Equal(t, 2.0, histories[1].Prices[0].Price)
}

func TestThePathFillsInTheRest(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "aws-02-15-2023")
	require.NoError(t, os.Mkdir(dir, 0o700))
	readAs := func(name string, opts trace.Options) spot.History {
		path := filepath.Join(dir, name)
		require.NoError(t, os.WriteFile(path, []byte(`{"metadata":{"gap_seconds":60},"data":[1]}`), 0o600))
		histories, err := trace.ReadFile(path, opts)
		require.NoError(t, err)
		return histories[0]
	}
	for name, want := range map[string]string{
		"m3.medium-us-east-1a.csv.gz": "aws/us-east-1a/m3.medium",
		"ap-southeast-2b_v100_1.json": "aws/ap-southeast-2b/v100_1",
		"m5.large-use1-az4.csv":       "aws/use1-az4/m5.large",
		"us-central1-a_a100_8.json":   "us-central1-a/a100_8",
		"my cluster.JSON":             "my cluster",
	} {
		require.Equal(t, want, readAs(name, trace.Options{}).Market.String())
	}
	require.Equal(t, time.Date(2023, 2, 15, 0, 1, 0, 0, time.UTC), readAs("x", trace.Options{}).End)
	given := readAs("us-west-2a_k80.json", trace.Options{Market: large, Start: hour(5)})
	require.Equal(t, large, given.Market)
	require.Equal(t, hour(5), given.Availability[0].Time)
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"\n":                                          "empty",
		"a,b\n1,2":                                    "line 1: not a known kind",
		`{"a":1}`:                                     "line 1: not a known kind",
		`{"spot_advisor":{}}`:                         "Spot Advisor",
		"time,price\n\n2024-01-01,abc":                `line 3: price: "abc"`,
		"time,price\n2024-01-01,-1":                   "line 2: the price -1",
		"time,price\n2024-01-01,0,05":                 "line 2: the row has 3 cells",
		"time;price\n2024-01-01;1,234":                "line 2: price",
		"time,price\n01/02/2024,1":                    "day-first or month-first",
		"time,price\n1492-01-01,1":                    "between 1970 and 2200",
		"time,count\n2024-01-01,1.5":                  "line 2: 1.5 is not a number of instances",
		"title\n0,add,a\n5,remove,b":                  `line 3: cannot "remove" the node "b"`,
		"9,add,a\n5,remove,a":                         "line 2: the offset 5",
		`{"data":[1]}`:                                "gap_seconds",
		"{\"data\":[1,\nnull]}":                       "line 2: null",
		"[" + awsNew + ",\n{}]":                       "line 2: bad Timestamp",
		"[" + awsNew + ",\n\n{":                       "line 3: the file is cut short",
		`{"histories":[]}`:                            "no format version",
		"start;seconds;revoked\n2024-01-01;4.162;yes": `line 2: seconds: "4.162" may have a decimal or a thousands`,
		"start,duration,revoked\n2024-01-01,90,yes":   `line 2: "90" is not a duration`,
		"start,duration,revoked\n2024-01-01,9m,maybe": `line 2: revoked: "maybe"`,
	} {
		_, err := trace.Read(strings.NewReader(text), trace.Options{})
		require.ErrorContains(t, err, want, text)
	}
	_, err := trace.Read(strings.NewReader(`{"format":2,"histories":7}`), trace.Options{})
	require.ErrorIs(t, err, format.ErrNewer)
	for _, sample := range samples {
		for _, text := range sample.texts {
			_, err := trace.Read(strings.NewReader(text), trace.Options{MaxRecords: 1})
			require.ErrorIs(t, err, input.ErrTooLarge, text)
		}
	}
}

func TestFormat1Opens(t *testing.T) {
	histories, err := trace.ReadFile("testdata/format1/trace.json", trace.Options{})
	require.NoError(t, err)
	require.Equal(t, []spot.History{{
		Market: large, End: hour(5), Prices: samples[0].want.Prices,
		Availability: []spot.AvailabilityPoint{{Time: hour(0), Count: 2}},
		Lifetimes:    []spot.Lifetime{{Start: hour(0), Duration: 90 * time.Minute, Revoked: true}},
	}}, histories)
}

func TestAdvisor(t *testing.T) {
	advisor, err := trace.ReadAdvisor(strings.NewReader(advisorFeed))
	require.NoError(t, err)
	for market, want := range map[spot.Market]float64{
		large:                                 0.025,
		{Zone: "us-east-1", Type: "m5.large"}: 0.025,
		{Zone: "us-east-1b", Type: "m5.large", OS: "Windows (Amazon VPC)"}: 0.3,
		{Zone: "us-east-2a", Type: "m5.large"}:                             0,
	} {
		rate, ok := advisor.Rate(market)
		require.Equal(t, want, rate.Fraction, market)
		require.Equal(t, want > 0, ok)
	}
	for _, bad := range []string{"{}", strings.Replace(advisorFeed, `"r":4`, `"r":5`, 1)} {
		_, err = trace.ReadAdvisor(strings.NewReader(bad))
		require.ErrorContains(t, err, "line 1")
	}
}

const advisorFeed = `{"ranges":[],"spot_advisor":{"us-east-1":{"Linux":{"m5.large":{"s":60,"r":0}},"Windows":{"m5.large":{"s":40,"r":4}}}}}`

// Whatever is read must be in order, and survive being written and read again.
func TestLatin1NamesGiveTheCleanFilesMarkets(t *testing.T) {
	const table = "time,zone,price\n2024-01-01,Z%srich,1\n2024-01-01,Z%srich,2\n"
	want := read(t, fmt.Sprintf(table, "ü", "ö"), trace.Options{})
	require.Len(t, want, 2)
	require.Equal(t, want, read(t, fmt.Sprintf(table, "\xfc", "\xf6"), trace.Options{}))
}

func FuzzRead(f *testing.F) {
	f.Add(advisorFeed)
	f.Add(`{"format":1,"histories":[{"market":{"zone":"z"},"prices":[{"time":"2024-01-01T00:00:00Z","price":1}]}]}`)
	for _, sample := range samples {
		for _, text := range sample.texts {
			f.Add(text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = trace.ReadAdvisor(strings.NewReader(text))
		histories, err := trace.Read(strings.NewReader(text), trace.Options{})
		if err != nil {
			return
		}
		for _, h := range histories {
			require.True(t, slices.IsSortedFunc(h.Prices, func(a, b spot.PricePoint) int { return a.Time.Compare(b.Time) }))
		}
		var stored bytes.Buffer
		require.NoError(t, trace.Write(&stored, histories))
		require.Equal(t, histories, read(t, stored.String(), trace.Options{}))
	})
}
