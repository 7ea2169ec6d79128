package input_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/input"
)

// sum adds up n over documents like {"list":[{"n":1}]}.
func sum(text string) (total int, err error) {
	j := input.NewJSON(strings.NewReader(text))
	err = j.Documents(func() error {
		return j.Object(func(key string) error {
			if key != "list" {
				return j.Skip()
			}
			return j.Array(func() error {
				var item struct{ N int }
				err := j.Decode(&item)
				total += item.N
				return err
			})
		})
	})
	return total, err
}

func TestJSONStreamsPastTheLimitOfOneValue(t *testing.T) {
	total, err := sum(`{"list":[` + strings.Repeat(`{"n":1},`, 200_000) + `{}],"other":[{}]} {"list":null} {"list":[{"n":5}]}`)
	require.NoError(t, err)
	require.Equal(t, 200_005, total)
	for _, text := range []string{`{"other":"` + strings.Repeat("x", 5<<20) + `"}`, "{" + strings.Repeat(" ", 5<<20) + "}"} {
		_, err = sum(text)
		require.ErrorIs(t, err, input.ErrTooLarge)
	}
}

func TestJSONErrorsNameTheirLine(t *testing.T) {
	long := "{\"list\":[\n" + strings.Repeat("{\"n\":1},\n", 998)
	for text, want := range map[string]string{
		long + "{\n\"n\":x\n}]}":                  "line 1001: invalid character 'x'",
		long + "{\"n\":\"1\"}\n]}":                "line 1000: N: unexpected string",
		long + "{}\n{}]}":                         "line 1001: ",
		long + "{}]}\n}":                          "line 1001: invalid character '}'",
		long + "{}":                               "line 1000: the file is cut short",
		"{\n\"list\":7}":                          `line 2: expected "["`,
		`{"other":` + strings.Repeat("[", 20_000): "exceeded max depth",
	} {
		_, err := sum(text)
		require.ErrorContains(t, err, want)
	}
}

func FuzzJSON(f *testing.F) {
	f.Add(`{"list":[{"n":1},{"n":2}],"other":{"a":[null]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		if _, err := sum(text); err != nil {
			require.Regexp(t, `^line [1-9]\d*: `, err.Error())
			return
		}
		for d := json.NewDecoder(strings.NewReader(text)); d.More(); {
			require.NoError(t, d.Decode(new(json.RawMessage)))
		}
	})
}
