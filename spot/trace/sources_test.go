package trace_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot"
	"github.com/tenure/tenure/spot/trace"
)

// readLogged also returns what was logged.
func readLogged(t *testing.T, text string, opts trace.Options) ([]spot.History, string) {
	var log strings.Builder
	opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	return read(t, text, opts), log.String()
}

func marketsOf(histories []spot.History) (names []string) {
	for _, h := range histories {
		names = append(names, h.Market.String())
	}
	return names
}

func TestEveryWayToStateAMarket(t *testing.T) {
	for columns, want := range map[string][]string{
		"region,zone\neastus,1\nwestus,1\nwestus,":                      {"eastus-1", "westus", "westus-1"},
		"region,az\nus-east-1,a\nus-east-2,a\nus-east-1,use1-az4":       {"aws/us-east-1a", "aws/us-east-2a", "aws/use1-az4"},
		"AvailabilityZone,AvailabilityZoneId\n,use1-az1\nNULL,use1-az2": {"aws/use1-az1", "aws/use1-az2"},
		"type,InstanceType\nspot,a\nspot,b":                             {"a", "b"},
		"InstanceTier,InstanceType\nBasic,A1\nStandard,A1":              {"Basic_A1", "Standard_A1"},
	} {
		header, rows, _ := strings.Cut(columns, "\n")
		text := "time,price," + header + strings.ReplaceAll("\n"+rows, "\n", "\n2024-01-01,1,")
		require.Equal(t, want, marketsOf(read(t, text, trace.Options{})), columns)
	}
}

func TestEveryWayToStateAPrice(t *testing.T) {
	want := []spot.PricePoint{{Time: hour(0), Price: 0.04}, {Time: hour(1), Price: 0.05}}
	for _, text := range []string{
		"time,Price,SpotPrice\n2024-01-01 00:00,9,0.04\n2024-01-01 01:00,9,0.05",
		"date,time,price\n2024-01-01,00:00,0.04\n2024-01-01,01:00:00,0.05",
		`{"metadata":{"gap_seconds":3600},"data":[1,1,1],"prices":[0.04,0.05,0.05]}`,
	} {
		histories, log := readLogged(t, text, trace.Options{})
		require.Equal(t, want, histories[0].Prices, text)
		require.Empty(t, log)
	}
}

func TestMissingPricesAreCounted(t *testing.T) {
	histories, log := readLogged(t, "Time,InstanceType,SpotPrice,Savings\n2024-01-01 00:00,a,0.04,5\n"+
		"2024-01-01 01:00,a,,\n2024-01-01 01:00,b,-1,-1\n2024-01-01 02:00,b,NA,\n", trace.Options{})
	require.Equal(t, []spot.History{{Market: spot.Market{Type: "a"}, Prices: []spot.PricePoint{{Time: hour(0), Price: 0.04}}, End: hour(0)}}, histories)
	require.Contains(t, log, "is missing: 3 (the first on line 3)")
}

func TestAnInstanceWithoutAnEndIsStillRunning(t *testing.T) {
	histories, log := readLogged(t, "start,end,revoked\n2024-01-01 01:00,,\n2024-01-01 00:00,2024-01-01 03:00,yes\n2024-01-01 02:00,NULL,no", trace.Options{})
	require.Equal(t, []spot.Lifetime{
		{Start: hour(0), Duration: 3 * time.Hour, Revoked: true}, {Start: hour(1), Duration: 2 * time.Hour}, {Start: hour(2), Duration: time.Hour},
	}, histories[0].Lifetimes)
	require.Contains(t, log, "still running at the table's last time: 2 (the first on line 2)")
}

func TestWarnings(t *testing.T) {
	const row = "SPOTPRICEHISTORY\tus-east-1a\tm5.large\tLinux/UNIX\t0.05\t2024-01-01T01:00:00Z\n"
	const cutPage = `{"NextToken":"abc","SpotPriceHistory":[` + awsNew + `]}`
	for text, want := range map[string]string{
		"time,price,gpu\n2024-01-01,1,T4\n2024-01-01,2,A100":   "only one counts (the columns gpu are not read): 1",
		"time,price\n2024-01-01,1\n2024-01-01,1":               "",
		"time,price,machine\n2024-01-01,1,m5\n2024-01-02,9,p3": "if it tells instance types apart",
		cutPage: "the listing is partial",
		cutPage + `{"SpotPriceHistory":[],"NextToken":null}`:       "",
		row + "NEXTTOKEN\tabc\n":                                   "the listing is partial",
		row + "NEXTTOKEN\tabc\n" + row:                             "",
		`{"metadata":{"gap_seconds":1},"data":[1,1],"prices":[1]}`: "there are 1 for 2 ticks",
		"0,add,a": "still running at the trace's last time: 1",
		`{"a":{"instance_data":{"PREEMPTIBLE":"true"},"insert":{"insertTime":"2024-01-01"}}}`: "no time_in_sec, as if still running: 1",
		`{"a":{"instance_data":{"PREEMPTIBLE":""}}}`:                                          "not preemptible: 1",
	} {
		_, log := readLogged(t, text, trace.Options{})
		require.Contains(t, log, want, text)
		require.Equal(t, want == "", log == "", text)
	}
	_, log := readLogged(t, row, trace.Options{Market: large, Start: hour(1)})
	require.Equal(t, 3, strings.Count(log, "has no effect"), log)
	_, log = readLogged(t, "0,add,a\n1,remove,a", trace.Options{Market: large, Start: hour(1)})
	require.Empty(t, log)
}

func TestFilesOfOneNameInSeveralFolders(t *testing.T) {
	var paths []string
	for price, folder := range map[string]string{"1": "us-west-2a", "2": "us-west-2-lax-1a", "3": "x", "4": "y"} {
		path := filepath.Join(t.TempDir(), folder, "m5.csv")
		require.NoError(t, os.Mkdir(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte("time,price\n2024-01-01,"+price), 0o600))
		paths = append(paths, path)
	}
	var log strings.Builder
	histories, err := trace.ReadFiles(paths, trace.Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	require.Equal(t, []string{"m5", "aws/us-west-2-lax-1a/m5", "aws/us-west-2a/m5"}, marketsOf(histories))
	require.Contains(t, log.String(), "another file contradicts")
}

func TestWhatIsNotReadIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"------\n|   DescribeSpotPriceHistory   |\n+---+\n|| SpotPrice | Timestamp ||": "table output, which is not read; run aws",
		"NextToken: ''\nSpotPriceHistory:\n- AvailabilityZone: us-east-1a":             "YAML output",
		"- AvailabilityZone: us-east-1a\n  SpotPrice: '0.1'":                           "YAML output",
		"time,price\n2024-01-01,1e300":                                                 "line 2: the price 1e+300",
		"time,price\n2024-01-01,":                                                      "no row has a value",
		"time,price\n2024-01-01,1\n2024-01-0":                                          "line 3",
		"time,price,Price\n2024-01-01,1,2":                                             "both called",
		"start,end,revoked\n2024-01-01,,yes":                                           "line 2: the instance was revoked, but has no end",
	} {
		_, err := trace.Read(strings.NewReader(text), trace.Options{})
		require.ErrorContains(t, err, want, text)
	}
}

func TestAdvisorFindsTheRegionOfAZoneID(t *testing.T) {
	for id, region := range map[string]string{
		"use1-az4": "us-east-1", "apne2-az1": "ap-northeast-2", "apse1-az2": "ap-southeast-1", "aps1-az1": "ap-south-1",
		"cac1-az1": "ca-central-1", "usgw1-az1": "us-gov-west-1", "usw2-lax1-az1": "us-west-2", "cnnw1-az1": "cn-northwest-1",
	} {
		advisor, err := trace.ReadAdvisor(strings.NewReader(strings.Replace(advisorFeed, "us-east-1", region, 1)))
		require.NoError(t, err)
		_, found := advisor.Rate(spot.Market{Zone: id, Type: "m5.large"})
		require.True(t, found, id)
		_, found = advisor.Rate(spot.Market{Zone: "euw1-az1", Type: "m5.large"})
		require.False(t, found, id)
	}
}
