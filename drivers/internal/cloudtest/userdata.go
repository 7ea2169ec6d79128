//go:build linux

package cloudtest

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/drivers/internal/fakeguest"
	"github.com/tenure/tenure/internal/wire"
)

// A Storage imitates the cloud's own bucket service, as far as a download and an upload go.
type Storage struct {
	// At returns the bucket's URL, and the guest's environment, for a server's host and port.
	At func(address string) (bucket string, env []string)
	// AgentPath is the escaped path of the key "a b/agent".
	AgentPath string
	// ClientID is what the agent must find in AZURE_CLIENT_ID.
	ClientID string
	// Authorized checks that a request carries the guest's identity.
	Authorized func(*http.Request) bool
}

// stubAgent records its arguments. Told to linger, it waits for SIGTERM and then takes a moment.
const stubAgent = `#!/bin/sh
printf '%s\n' "$FROM_SETUP" "$AZURE_CLIENT_ID" "$@" >"$TENURE_ROOT/arguments"
[ "$LINGER" ] || exit ${STATUS:-0}
trap 'sleep 0.2; echo checkpointed; exit' TERM
echo lingering
while :; do sleep 0.05; done
`

// impatient is a setup script under which failing downloads are not repeated for minutes.
const impatient = `retry() { "$@"; }; `

type guestCase struct {
	setup     string
	noSystemd bool
	served    string // in place of the agent
	change    func(*drivers.LaunchSpec)
	// during runs once the VM is launched.
	during func(*testing.T, *fakeguest.Host, fakecloud.VM)
	// console is text that the guest must print.
	console string
	// log is text that the boot log in the bucket must have. If empty, there must be no log.
	log       string
	runsAgent bool
}

// UserData executes the driver's script with a stub for the agent. However it goes, the VM must stop costing money.
func (d Driver) UserData(t *testing.T, storage Storage) {
	for name, c := range map[string]guestCase{
		"AgentExits":    {runsAgent: true},
		"NoSystemd":     {runsAgent: true, noSystemd: true},
		"WrongChecksum": {served: stubAgent + "#", console: "checksum is wrong", log: "checksum is wrong"},
		"MissingAgent": {setup: impatient, console: "404", log: "404", change: func(s *drivers.LaunchSpec) {
			s.Boot.Agents["amd64"] = agentAt("absent")
		}},
		"FailingAgent": {setup: "export STATUS=3; set -x; ", runsAgent: true, log: "the agent ended with status 3"},
		"FailingSetup": {setup: "echo broken; false; ", console: "broken", log: "broken\ntenure: the setup script ended with status 1"},
		"LifetimeEndsAHungSetup": {setup: "sleep 1000; ", change: func(s *drivers.LaunchSpec) {
			s.MaxLifetime, s.Boot = time.Millisecond, drivers.Boot{}
		}},
		"Shutdown": {setup: "export LINGER=1; ", runsAgent: true, console: "checkpointed", during: func(t *testing.T, host *fakeguest.Host, vm fakecloud.VM) {
			require.Eventually(t, func() bool { return strings.Contains(host.Console(vm), "lingering") }, time.Minute, 10*time.Millisecond)
			require.NoError(t, host.Shutdown(vm))
		}},
	} {
		t.Run(name, func(t *testing.T) { d.runGuest(t, storage, c) })
	}
	t.Run("Reboot", d.testReboot)
}

func agentAt(key string) drivers.AgentBinary {
	return drivers.AgentBinary{Key: key, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(stubAgent)))}
}

func (d Driver) runGuest(t *testing.T, storage Storage, c guestCase) {
	const prefix = "it's $(poweroff) `x` \"%s\" \\\nEND\n/"
	var log atomic.Pointer[string]
	log.Store(new(""))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.True(t, storage.Authorized(r), "%v", r.Header)
		switch {
		case r.Method != http.MethodGet && strings.HasSuffix(r.URL.Path+r.URL.Query().Get("name"), wire.BootLogKey(prefix)):
			body, _ := io.ReadAll(r.Body)
			log.Store(new(string(body)))
		case r.URL.EscapedPath() == storage.AgentPath:
			_, _ = io.WriteString(w, cmp.Or(c.served, stubAgent))
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(server.Close)
	host := fakeguest.New(t)
	host.NoSystemd = c.noSystemd
	rig := d.Start(t, fakecloud.Options{Boot: host.Boot}, Settings{Setup: c.setup + `export FROM_SETUP="it's set"`})
	spec := rig.Spec("guest")
	spec.Boot.Bucket, host.Env = storage.At(server.Listener.Addr().String())
	spec.Boot.Prefix = prefix
	spec.Boot.Agents["amd64"] = agentAt("a b/agent")
	if c.change != nil {
		c.change(&spec)
	}
	_, vm := rig.MustLaunch(t, spec)
	if c.during != nil {
		c.during(t, host, vm)
	}
	rig.awaitNoBill(t)
	assert.Contains(t, host.Console(vm), c.console)
	assert.NotContains(t, host.Console(vm)+*log.Load(), fakecloud.GuestToken)
	assert.Contains(t, *log.Load(), c.log)
	assert.Equal(t, c.log == "", *log.Load() == "", *log.Load())

	arguments, err := os.ReadFile(host.Path(vm, "arguments"))
	if !c.runsAgent {
		require.ErrorIs(t, err, os.ErrNotExist)
		return
	}
	assert.Equal(t, strings.Join([]string{
		"it's set", storage.ClientID, "--bucket", spec.Boot.Bucket, "--prefix", spec.Boot.Prefix, "--dir", host.Path(vm, "var/lib/tenure/work"),
		"--notice", rig.Name(), "--metadata-url", rig.Cloud.MetadataURL(vm.ID), "--max-lifetime", "1h0m0s", "",
	}, "\n"), string(arguments))
}

func (r Rig) awaitNoBill(t *testing.T) {
	t.Helper()
	require.Eventually(t, func() bool { return len(r.Billed()) == 0 }, time.Minute, 10*time.Millisecond)
}

func (d Driver) testReboot(t *testing.T) {
	host := fakeguest.New(t)
	marker := host.Path(fakecloud.VM{ID: "1"}, "var/lib/tenure/booted")
	require.NoError(t, os.MkdirAll(filepath.Dir(marker), 0o700))
	require.NoError(t, os.WriteFile(marker, nil, 0o600))
	rig := d.Start(t, fakecloud.Options{Boot: host.Boot}, Settings{Setup: "echo again; sleep 1000"})
	_, vm := rig.MustLaunch(t, rig.Spec("guest"))
	rig.awaitNoBill(t)
	assert.NotContains(t, host.Console(vm), "again")
}
