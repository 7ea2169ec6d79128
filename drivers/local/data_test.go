//go:build linux && !nocloud

package local_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/spot/runner"
)

func TestEachObjectHasItsResultWrittenBack(t *testing.T) {
	testbucket.Each(t, func(t *testing.T, bucket testbucket.Bucket) {
		at := func(key string) string {
			base, query, _ := strings.Cut(bucket.URL, "?")
			return strings.TrimSuffix(base+"/"+key+"?"+query, "?")
		}
		put := func(key, content string) { require.NoError(t, bucket.WriteAll(t.Context(), key, []byte(content), nil)) }
		put("in/a.txt", "one")
		put("in/b c.txt", "two")
		put("in/skipped.md", "three")
		put("end", "!")
		r, err := runner.New(t.Context(), t.TempDir(), runner.Options{
			ProviderURLs: []string{"local://?speed=60"}, Output: at("out"), Poll: 20 * time.Millisecond, Reuse: true,
		})
		require.NoError(t, err)
		defer r.Close()
		job := runner.Job{
			Name: "shout", Each: at("in/*.txt"), Inputs: map[string]string{"end": at("end")},
			Command: []string{"sh", "-c", `cat "$TENURE_ITEM" inputs/end | tr a-z A-Z > "$TENURE_OUTPUT_DIR/loud"`},
		}
		for _, second := range []string{"two", "new"} {
			put("in/b c.txt", second)
			report, err := r.Run(t.Context(), job)
			require.NoError(t, err, "%+v", report)
			for key, want := range map[string]string{"out/a.txt/loud": "ONE!", "out/b%20c.txt/loud": strings.ToUpper(second) + "!"} {
				got, err := bucket.ReadAll(t.Context(), key)
				require.NoError(t, err)
				require.Equal(t, want, string(got))
			}
			require.Equal(t, second == "two", report.TaskReports[0].Attempts > 0, "an unchanged object is not done again")
		}
	})
}
