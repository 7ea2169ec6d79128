package spark

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/input"
)

var codecs = []string{"lz4", "snappy", "lzf"}

// compressed returns join.log as lz4-java 1.8.0, snappy-java 1.1.8.3 or compress-lzf 1.0.4 wrote it, flushed after each line.
func compressed(tb testing.TB, codec string) []byte {
	data, err := os.ReadFile("testdata/join.log." + codec)
	require.NoError(tb, err)
	return data
}

func TestSparksCodecs(t *testing.T) {
	_, want := sample(t)
	for _, codec := range codecs {
		data := compressed(t, codec)
		got, err := Read(bytes.NewReader(data))
		require.NoError(t, err)
		assert.Equal(t, want, got, codec)

		for length := 1; length < len(data)-50; length += 37 {
			if cut, err := Read(bytes.NewReader(data[:length])); err == nil {
				require.True(t, cut.Partial, "%s cut at %d", codec, length)
			} else {
				require.ErrorIs(t, err, ErrInvalid)
			}
		}
	}
}

const (
	start = `{"Event":"SparkListenerApplicationStart","App Name":"app"}` + "\n"
	end   = `{"Event":"SparkListenerApplicationEnd"}` + "\n"
)

// job has one stage of one task, and ends with the given exception, if any.
func job(id int, exception string) string {
	result := `{"Result":"JobSucceeded"}`
	if exception != "" {
		result = fmt.Sprintf(`{"Result":"JobFailed","Exception":{"Message":%q}}`, exception)
	}
	return fmt.Sprintf(`{"Event":"SparkListenerJobStart","Job ID":%[1]d,"Stage Infos":[{"Stage ID":%[1]d}]}
{"Event":"SparkListenerTaskEnd","Stage ID":%[1]d,"Task End Reason":{"Reason":"Success"}}
{"Event":"SparkListenerStageCompleted","Stage Info":{"Stage ID":%[1]d,"Number of Tasks":1}}
{"Event":"SparkListenerJobEnd","Job ID":%[1]d,"Job Result":%s}
`, id, result)
}

func profileOf(t *testing.T, text string) *Profile {
	p, err := Read(strings.NewReader(text))
	require.NoError(t, err)
	return p
}

func TestAPartialLogNeverReplacesAWholeOne(t *testing.T) {
	store, whole := Store{t.TempDir()}, start+job(0, "")+job(1, "")+end
	require.NoError(t, store.Put(profileOf(t, whole)))
	for text, want := range map[string]string{
		start + job(0, ""):                                         "before the application's end",
		start + job(0, "Job aborted") + end:                        "1 of its 1 jobs failed",
		start + job(0, "") + job(2, "") + end:                      "2 of the jobs numbered 0 to 2",
		strings.Replace(whole, `Tasks":1`, `Tasks":3`, 1):          "lacks 2 tasks",
		strings.Replace(whole, `End"}`, `End","ExitCode":137}`, 1): "exit code 137",
		whole + `{"Event":`:                                        "was skipped",
	} {
		p := profileOf(t, text)
		require.Len(t, p.Warnings, 1)
		assert.Contains(t, p.Warnings[0], want)
		assert.ErrorContains(t, store.Put(p), "partial run")
	}
	require.NoError(t, store.Put(profileOf(t, start+job(0, "cancelled: Adaptive query execution has replanned the query")+end)))

	_, err := Read(strings.NewReader(whole + whole))
	assert.ErrorContains(t, err, "line 11: invalid Spark log: a second application")
}

func TestSlotsAndPartialAreStored(t *testing.T) {
	stored, err := input.File("testdata/partial-profile.json", LoadProfile)
	require.NoError(t, err)
	assert.Equal(t, []int{8, 2}, []int{stored.Cores, stored.Slots})
	store := Store{t.TempDir()}
	require.NoError(t, store.Put(stored))
	require.NoError(t, store.Put(profileOf(t, start+job(0, ""))), "one partial profile may replace another")
}

func TestDatabricksFolder(t *testing.T) {
	cluster := t.TempDir()
	dir := filepath.Join(cluster, "eventlog", "0310-abc_10_0_0_1", "7109")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	require.NoError(t, os.Mkdir(filepath.Join(cluster, "driver"), 0o700))
	for i, part := range [][2]string{
		{"eventlog-2026-03-09--23-00.gz", start + job(0, "")}, {"eventlog-2026-03-10--00-00", job(1, "")}, {"eventlog", job(2, "") + end},
	} {
		text := fmt.Sprintf(`{"Event":"DBCEventLoggingListenerMetadata","Rollover Number":%d}`+"\n%s", i, part[1])
		require.NoError(t, os.WriteFile(filepath.Join(dir, part[0]), []byte(text), 0o600))
	}
	p, err := ReadFile(cluster)
	require.NoError(t, err)
	assert.Equal(t, profileOf(t, start+job(0, "")+job(1, "")+job(2, "")+end), p)

	require.NoError(t, os.Remove(filepath.Join(dir, "eventlog-2026-03-10--00-00")))
	p, err = ReadFile(dir)
	require.NoError(t, err)
	assert.Contains(t, p.Warnings[0], "before the one with rollover number 2 is missing")

	require.NoError(t, os.Mkdir(dir+"0", 0o700))
	_, err = ReadFile(cluster)
	assert.ErrorContains(t, err, "give one application's log")
}

func TestSlots(t *testing.T) {
	const executor = `{"Event":"SparkListenerExecutorAdded","Executor ID":"%d","Executor Info":{"Total Cores":7,"Resources":{"gpu":{"addresses":["0","1"]}}}}` + "\n"
	const properties = `{"Event":"SparkListenerEnvironmentUpdate","Spark Properties":{%s}}`
	executors := fmt.Sprintf(executor+executor+`{"Event":"SparkListenerExecutorRemoved","Executor ID":"1"}`+"\n"+executor, 1, 2, 3)
	for event, want := range map[string]int{
		"": 14,
		fmt.Sprintf(properties, `"spark.task.cpus":"4"`):                                                 2,
		fmt.Sprintf(properties, `"spark.task.resource.gpu.amount":"1"`):                                  4,
		fmt.Sprintf(properties, `"spark.task.resource.gpu.amount":"0.4"`):                                8,
		fmt.Sprintf(properties, `"spark.task.resource.gpu.amount":"0.1","spark.task.cpus":"2"`):          6,
		`{"Event":"SparkListenerResourceProfileAdded","Task Resource Requests":{"cpus":{"Amount":3.0}}}`: 4,
	} {
		p := profileOf(t, start+executors+end+event)
		assert.Equal(t, []int{14, want}, []int{p.Cores, p.Slots}, event)
		assert.Empty(t, p.Warnings)
	}
	p := profileOf(t, start+strings.Replace(job(0, ""), `Tasks":1`, `Tasks":1,"Resource Profile Id":1`, 1)+end)
	assert.Contains(t, p.Warnings[0], "resource profiles of their own")
	assert.False(t, p.Partial)
}
