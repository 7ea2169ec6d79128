package spot

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/survival"
)

func randomForecast(t *testing.T, random *rand.Rand) Forecast {
	var sample survival.Sample
	scale := 30 * math.Exp(5*random.Float64())
	for range 2 + random.IntN(30) {
		sample.Durations = append(sample.Durations, scale*math.Exp(1.5*random.NormFloat64()))
		sample.Events = append(sample.Events, random.IntN(4) > 0)
	}
	curve, err := survival.KaplanMeier(sample)
	require.NoError(t, err)
	return Forecast{Curve: curve, MeanLifetime: fromMinutes(scale), SafeTime: fromMinutes(scale / 10)}
}

func randomMinutes(random *rand.Rand, most int) time.Duration {
	return time.Duration(random.IntN(most+1)) * time.Minute
}

func TestProgrammeFindsTheBestOfAllSchedules(t *testing.T) {
	const places = 10
	random := rand.New(rand.NewPCG(1, 1))
	for range 200 {
		o := newOutlook(randomForecast(t, random))
		task := Task{Work: time.Hour + randomMinutes(random, 1000), Checkpoint: randomMinutes(random, 20), Startup: randomMinutes(random, 15)}
		p := &programme{task: task, outlook: o, redo: 1 + random.Float64()}
		for i := range time.Duration(places + 1) {
			p.marks, p.work = append(p.marks, task.Work*i/places), append(p.work, (task.Work*i/places).Minutes())
		}
		cost := func(marks []time.Duration) float64 {
			s := o.follow(task, marks)
			return s.lived + p.redo*(task.Work.Minutes()-s.kept)
		}
		best := math.Inf(1)
		for subset := range 1 << (places - 1) {
			var marks []time.Duration
			for i := 1; i < places; i++ {
				if subset>>(i-1)&1 == 1 {
					marks = append(marks, p.marks[i])
				}
			}
			best = min(best, cost(marks))
		}
		require.InEpsilon(t, best, cost(p.solve()), 1e-9)
	}
}

// With exponential lifetimes the best intervals are equal, and the time has a closed form.
func TestOptimalMatchesTheExponentialOptimum(t *testing.T) {
	for _, mean := range []time.Duration{time.Hour, 6 * time.Hour, 3 * day} {
		for _, work := range []time.Duration{4 * time.Hour, day, 10 * day} {
			task := Task{Work: work, Checkpoint: 10 * time.Minute, Restart: 10 * time.Minute}
			m, best := mean.Minutes(), math.Inf(1)
			for n := 1.0; n < 1000; n++ {
				part := work.Minutes() / n
				best = min(best, m*math.Exp(10/m)*((n-1)*math.Expm1((part+10)/m)+math.Expm1(part/m)))
			}
			var got, done float64
			marks := Optimal{}.Schedule(task, Forecast{MeanLifetime: mean})
			for _, mark := range marks {
				got, done = got+math.Expm1((mark.Minutes()-done+10)/m), mark.Minutes()
			}
			got = m * math.Exp(10/m) * (got + math.Expm1((work.Minutes()-done)/m))
			require.InEpsilon(t, best, got, 0.01, "mean %v, work %v", mean, work)
			require.InEpsilon(t, best, ExpectedTime(task, Forecast{MeanLifetime: mean}, nil).Minutes(), 0.03, "mean %v, work %v", mean, work)
		}
	}
}

func TestEveryPolicyGivesAValidSchedule(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for i := range 400 {
		f := randomForecast(t, random)
		if i%10 == 0 {
			f = Forecast{}
		}
		task := Task{
			Work: time.Duration(math.Exp(35 * math.Sqrt(random.Float64()))), Checkpoint: randomMinutes(random, 30), Restart: randomMinutes(random, 30),
			Startup: randomMinutes(random, 30), Notice: randomMinutes(random, 5), MaxInterval: 30 * randomMinutes(random, 5),
		}
		for _, name := range []string{"default", "daly", "safe-time", "fixed-45m"} {
			policy, err := ParseCheckpointPolicy(name)
			require.NoError(t, err)
			marks := policy.Schedule(task, f)
			if len(marks) < maxMarks {
				marks = append(marks, task.Work)
			}
			var done time.Duration
			for _, mark := range marks {
				if mark <= done || task.MaxInterval > 0 && mark-done > task.MaxInterval {
					t.Fatalf("%s on %+v: %v follows %v", name, task, mark, done)
				}
				done = mark
			}
			require.GreaterOrEqual(t, ExpectedTime(task, f, policy)+time.Second, task.Work, "%s on %+v", name, task)
		}
	}
	_, err := ParseCheckpointPolicy("fixed-0m")
	require.ErrorIs(t, err, ErrInvalid)
}

func TestOptimalSavesJustBeforeACertainEnd(t *testing.T) {
	curve, err := survival.KaplanMeier(survival.Sample{Durations: []float64{600, 601}, Weights: []float64{0.001, 1}})
	require.NoError(t, err)
	marks := Optimal{}.Schedule(Task{Work: 15 * time.Hour, Checkpoint: 10 * time.Minute}, Forecast{Curve: curve, MeanLifetime: 10 * time.Hour})
	require.InDelta(t, 583, marks[0].Minutes(), 7)
}

func TestALongEnoughNoticeReplacesMostCheckpoints(t *testing.T) {
	count := func(notice time.Duration) int {
		return len(Optimal{}.Schedule(Task{Work: day, Checkpoint: time.Minute, Notice: notice}, Forecast{MeanLifetime: 12 * time.Hour}))
	}
	require.Equal(t, count(0), count(30*time.Second))
	require.Less(t, 2*count(2*time.Minute), count(0))
}

func TestSafeTimeIsThePublishedPlan(t *testing.T) {
	plan := func(work, safe time.Duration) []time.Duration {
		return SafeTime{}.Schedule(Task{Work: work, Checkpoint: 10 * time.Minute}, Forecast{SafeTime: safe})
	}
	require.Equal(t, []time.Duration{110 * time.Minute, 220 * time.Minute}, plan(4*time.Hour, 2*time.Hour))
	require.Equal(t, []time.Duration{time.Hour}, plan(2*time.Hour, 5*time.Minute))
	require.Empty(t, plan(59*time.Minute, 20*time.Minute))
}
