package agent

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/wire"
	"github.com/tenure/tenure/spot/checkpoint"
)

// trainer counts until $RIG/finish exists. On the signal it saves, and then does $THEN.
const trainer = `n=$(cat "$TENURE_CHECKPOINT_DIR/n" 2>/dev/null || echo 0); echo "from $n"
trap 'asked=1' $SIGNAL
until [ -e "$RIG/finish" ]; do
	n=$((n + 1)); sleep 0.01
	if [ -n "$asked" ]; then asked=; echo $n >"$TENURE_CHECKPOINT_DIR/n"; eval "$THEN"; fi
done
echo done >"$TENURE_OUTPUT_DIR/out"`

func TestExitOnOurSignalIsNeitherSuccessNorFailure(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ mode, signal, then string }{
		"exit 0":           {wire.ModeSignal, "TERM", "exit 0"},
		"exit 1":           {wire.ModeSignal, "USR1", "exit 1"},
		"dies of it":       {wire.ModeSignal, "TERM", "trap - TERM; kill $$"},
		"winds down":       {wire.ModeSignal, "USR1", "sleep 0.8; exit 0"},
		"no answer":        {wire.ModeRequest, "TERM", "exit 0"},
		"answers and goes": {wire.ModeRequest, "TERM", `rm "$TENURE_CHECKPOINT_REQUEST"; exit 0`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			a := r.attempt("a", c.mode, trainer)
			a.Env["SIGNAL"], a.Env["THEN"], a.Checkpoint.Signal, a.CheckpointNow = c.signal, c.then, "SIG"+c.signal, 1
			a.Checkpoint.Allowed = 24 * time.Hour // however busy this machine is
			r.order(a)
			r.run(Options{})
			r.awaitCheckpoints("a", 1)
			r.awaitLog("a", "from 0\nfrom "+r.file(checkpoint.ManifestKey("a/", 1), "checkpoint/n"))
			r.touch("finish")
			require.Equal(t, "done\n", r.result("a", "out"))
		})
	}
}

func TestProgramThatCarriesOnIsStartedOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSignal, trainer)
	a.Env["SIGNAL"], a.Env["THEN"], a.Checkpoint.Signal = "USR1", `echo $n >"$TENURE_CHECKPOINT_DIR/optimizer"`, "SIGUSR1"
	r.order(a)
	r.run(Options{})
	for a.CheckpointNow = 1; a.CheckpointNow <= 2; a.CheckpointNow++ {
		r.order(a)
		require.Positive(t, r.awaitCheckpoints("a", a.CheckpointNow).CheckpointWork)
		key := checkpoint.ManifestKey("a/", a.CheckpointNow)
		require.Equal(t, r.file(key, "checkpoint/n"), r.file(key, "checkpoint/optimizer"))
	}
	r.touch("finish")
	require.Equal(t, "done\n", r.result("a", "out"))
	require.Equal(t, "from 0\n", r.log("a"))
}

// From the first signal on it saves at every step, so the quiet that ends a save never comes.
func TestProgramThatAlsoSavesByItselfIsCheckpointed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSignal, `echo started; trap 'saving=1' USR1
		until [ -e "$RIG/finish" ]; do
			n=$((n + 1)); sleep 0.01
			if [ -n "$saving" ]; then echo $n >"$RIG/n"; mv "$RIG/n" "$TENURE_CHECKPOINT_DIR"; fi
		done
		echo done >"$TENURE_OUTPUT_DIR/out"`)
	a.Checkpoint.Signal, a.CheckpointNow = "SIGUSR1", 1
	r.order(a)
	r.run(Options{})
	for saved := 0; a.CheckpointNow <= 2; a.CheckpointNow++ {
		r.order(a)
		r.awaitCheckpoints("a", a.CheckpointNow)
		n, err := strconv.Atoi(strings.TrimSpace(r.file(checkpoint.ManifestKey("a/", a.CheckpointNow), "checkpoint/n")))
		require.NoError(t, err)
		require.Greater(t, n, saved)
		saved = n
	}
	r.touch("finish")
	require.Equal(t, "done\n", r.result("a", "out"))
	require.Equal(t, "started\n", r.log("a"))
}

func TestProgramThatExitsWithoutSavingStillFinishes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// It waits for the first signal, however late that comes.
	a := r.attempt("a", wire.ModeSignal, `trap 'touch "$RIG/signalled"; exit 0' TERM; echo started >>"$TENURE_OUTPUT_DIR/out"
		until [ -e "$RIG/signalled" ]; do sleep 0.02; done
		for i in 1 2 3 4 5 6; do sleep 0.05; done; echo done >>"$TENURE_OUTPUT_DIR/out"`)
	a.Checkpoint.Signal, a.Schedule.Every = "SIGTERM", time.Minute
	r.order(a)
	r.run(Options{})
	require.Equal(t, "started\ndone\n", r.result("a", "out"))
	require.Contains(t, r.status().Attempts[0].Warning, "without saving")
}

func TestStopInModeSignal(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	a := r.attempt("a", wire.ModeSignal, trainer)
	a.Env["SIGNAL"], a.Env["THEN"], a.Checkpoint.Signal = "TERM", "echo saved $n; exit 0", "SIGTERM"
	r.order(a)
	r.run(Options{})
	r.awaitLog("a", "from 0")
	a.Stop = wire.StopAfterCheckpoint
	r.order(a)
	require.Equal(t, 1, r.awaitPhase("a", wire.PhaseStopped).Checkpoints)
	require.Equal(t, "from 0\nsaved "+r.file(checkpoint.ManifestKey("a/", 1), "checkpoint/n"), r.log("a"))
}
