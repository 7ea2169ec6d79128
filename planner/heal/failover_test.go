package heal_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/testservice"
	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

// pairWithClient is two servers, a and b, of which at most one is the primary, and a client of whichever that is.
func pairWithClient(tb testing.TB) *protocol.Topology {
	var b protocol.Builder
	for name, peer := range map[string]string{"a": "b", "b": "a"} {
		b.Node(name).Protocol(redisProtocol).
			Requires(protocol.Requirement{Name: "upstream", Node: peer, Capability: "writes"}).
			// After a failed operation nobody knows its role, so it counts until it is reset.
			Excludes(protocol.Exclusion{Name: "primary", States: []string{"primary", protocol.Crashed}})
		b.Node("client").Requires(protocol.Requirement{Name: "store", Node: name, Capability: "writes", AtLeast: 1})
	}
	return build(tb, &b)
}

func ledBy(primary string) protocol.Configuration {
	return protocol.Configuration{"*": "replica", primary: "primary", "client": protocol.Started}
}

// failOver leaves the target alone unless just one server holds the data.
func failOver(status heal.Status) protocol.Configuration {
	alive := slices.DeleteFunc(status.Components, func(c heal.ComponentStatus) bool { return c.State != "primary" && c.State != "replica" })
	if len(alive) != 1 {
		return nil
	}
	return ledBy(alive[0].Name)
}

// A writer is a client that sets one key after another at the address that it was started with.
type writer struct {
	mu    sync.Mutex
	state string
	store string
	// replicated holds the keys that the primary acknowledged and the replica confirmed.
	replicated []string
}

func (w *writer) Observe(context.Context) (heal.Observation, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return heal.Observation{State: w.state}, nil
}

func (w *writer) Execute(_ context.Context, operation string, addresses heal.Addresses) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.state, w.store = protocol.Stopped, ""
	if operation == protocol.Stop {
		return nil
	}
	if len(addresses) != 1 {
		return fmt.Errorf("it was given the primaries %v", addresses)
	}
	for _, address := range addresses {
		w.state, w.store = protocol.Started, address
	}
	return nil
}

func (w *writer) write(ctx context.Context) {
	for i := 0; ctx.Err() == nil; i++ {
		w.mu.Lock()
		store, key := w.store, fmt.Sprint("key", i)
		w.mu.Unlock()
		if replicas, _ := askRedis(ctx, store, "SET "+key+" value", "WAIT 1 200"); replicas == "1" {
			w.mu.Lock()
			w.replicated = append(w.replicated, key)
			w.mu.Unlock()
		}
		time.Sleep(time.Millisecond)
	}
}

func (w *writer) keys() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.replicated)
}

func TestRedisFailsOver(t *testing.T) {
	t.Parallel()
	binary := testservice.Get(t, "TENURE_TEST_REDIS_SERVER")
	a, b, client := newRedis(t, binary), newRedis(t, binary), &writer{state: protocol.Stopped}
	a.peer, b.peer = b, a
	servers := map[string]*redis{"a": a, "b": b}
	ctx, stop := context.WithTimeout(t.Context(), 5*time.Minute)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	require.NoError(t, a.launch(ctx, "role:master"))

	supervisor, err := heal.New(pairWithClient(t), map[string]heal.Controller{"a": a, "b": b, "client": client}, heal.Options{
		Poll: 10 * time.Millisecond, Backoff: time.Millisecond, Restarts: -1, OnEvent: func(e heal.Event) { t.Log(e) },
	})
	require.NoError(t, err)
	background.Go(func() { assert.ErrorIs(t, supervisor.Steer(ctx, failOver), context.Canceled) })
	background.Go(func() { client.write(ctx) })
	var looks atomic.Int64
	background.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			// Asking a twice shows that it was the primary while b answered, not just before.
			assert.False(t, a.says(ctx, "role:master") && b.says(ctx, "role:master") && a.says(ctx, "role:master"), "two primaries")
			looks.Add(1)
		}
	})

	// settled waits until the server leads and more keys have been replicated, and then looks for every key so far.
	settled := func(primary string) {
		await := func(condition func() bool) { require.Eventually(t, condition, 2*time.Minute, 5*time.Millisecond) }
		await(func() bool { return servers[primary].says(ctx, "role:master") })
		before := len(client.keys())
		await(func() bool { return len(client.keys()) >= before+50 && supervisor.Status().Converged })
		for keys := range slices.Chunk(client.keys(), 500) {
			found, err := askRedis(ctx, servers[primary].address(), "EXISTS "+strings.Join(keys, " "))
			require.NoError(t, err)
			require.Equal(t, fmt.Sprint(len(keys)), found, "keys were lost")
		}
	}
	primary, replica := "a", "b"
	settled(primary)
	for _, mishap := range []string{"primary killed", "primary killed", "handed over", "replica killed", "primary killed", "handed over"} {
		t.Log("==", mishap)
		switch mishap {
		case "primary killed":
			servers[primary].kill()
			primary, replica = replica, primary
		case "handed over":
			require.NoError(t, supervisor.Retarget(ctx, ledBy(replica)))
			primary, replica = replica, primary
		case "replica killed":
			servers[replica].kill()
		}
		settled(primary)
	}
	t.Logf("%d replicated keys kept; %d looks at the roles", len(client.keys()), looks.Load())
}
