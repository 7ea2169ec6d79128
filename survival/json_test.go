package survival_test

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/survival"
)

func TestCurvesSurviveJSON(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	s := randomSample(rng, 200, rng.ExpFloat64)
	for _, d := range s.Durations {
		s.Entries = append(s.Entries, d*rng.Float64()/2)
	}
	whole, err := survival.KaplanMeier(s)
	require.NoError(t, err)
	for _, curve := range []*survival.Curve{whole, whole.Given(1), whole.Given(whole.End())} {
		data, err := json.Marshal(*curve)
		require.NoError(t, err)
		var back survival.Curve
		require.NoError(t, json.Unmarshal(data, &back))
		require.Equal(t, *curve, back)
	}
}

func TestCurveOfFormat1(t *testing.T) {
	data, err := os.ReadFile("testdata/curve-format1.json")
	require.NoError(t, err)
	var got survival.Curve
	require.NoError(t, json.Unmarshal(data, &got))
	want, err := survival.KaplanMeier(survival.Sample{Durations: []float64{1, 2, 3, 5}, Events: []bool{true, false, true, false}})
	require.NoError(t, err)
	assert.Equal(t, *want, got)

	require.NoError(t, json.Unmarshal([]byte("null"), &got))
	assert.Equal(t, *want, got)
	require.NoError(t, json.Unmarshal([]byte("{}"), &got), "what a Curve gave before it had a format")
	assert.Zero(t, got)
}

func TestDamagedCurvesAreRefused(t *testing.T) {
	const rest = `"events":[1,1],"censored":[0,0],"survivors":[2,1]}`
	for message, text := range map[string]string{
		"it has format 2":             `{"format":2,"time":"soon"}`,
		"it has format 0":             `{"time":[1]}`,
		"2 times and a column of 1":   `{"format":1,"time":[1,2],"survival":[1],` + rest,
		"the negative value -1":       `{"format":1,"time":[-1,2],"survival":[1,1],` + rest,
		"step 1 goes from survival 1": `{"format":1,"time":[2,1],"survival":[1,1],` + rest,
		"to 0.6 at 2":                 `{"format":1,"time":[1,2],"survival":[0.5,0.6],` + rest,
		"cannot unmarshal array":      `[]`,
	} {
		err := json.Unmarshal([]byte(text), new(survival.Curve))
		require.ErrorIs(t, err, survival.ErrInvalid, message)
		assert.ErrorContains(t, err, message)
	}
}
