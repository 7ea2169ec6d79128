package trace_test

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/spot/trace"
)

// BenchmarkReadFile reads generated prices of 1,000 interleaved markets, newest first.
func BenchmarkReadFile(b *testing.B) {
	for _, format := range []struct{ name, head, row, between, tail string }{
		{"csv", "zone,type,os,price,time\n", "us-east-1a,m%d.large,Linux/UNIX,%.6f,%s", "\n", "\n"},
		{"json", `{"SpotPriceHistory":[`, `{"AvailabilityZone":"us-east-1a","InstanceType":"m%d.large",` +
			`"ProductDescription":"Linux/UNIX","SpotPrice":"%.6f","Timestamp":"%s"}`, ",\n", "]}"},
	} {
		for _, records := range []int{2_100_000, 21_000_000} {
			b.Run(fmt.Sprintf("%s/%d", format.name, records), func(b *testing.B) {
				path := filepath.Join(b.TempDir(), "prices")
				file, err := os.Create(path)
				require.NoError(b, err)
				w, r, before := bufio.NewWriter(file), rand.New(rand.NewPCG(1, 1)), format.head
				for i := range records {
					fmt.Fprintf(w, before+format.row, r.IntN(1000), r.Float64(), hour(0).Add(-time.Duration(i)*time.Second).Format(time.RFC3339))
					before = format.between
				}
				fmt.Fprint(w, format.tail)
				require.NoError(b, w.Flush())
				require.NoError(b, file.Close())
				for b.Loop() {
					histories, err := trace.ReadFile(path, trace.Options{})
					require.NoError(b, err)
					require.Equal(b, records, total(histories).prices)
				}
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				b.ReportMetric(float64(memory.Sys>>20), "peak-MiB")
			})
		}
	}
}
