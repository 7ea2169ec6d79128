//go:build linux

// Package fakeguest really executes a fake VM's user-data, confined to a folder.
// The script finds no programs but a few harmless ones and three stand-ins: a
// poweroff that tells the fake, a systemctl that runs the unit's command, and a
// curl that refuses all but loopback.
package fakeguest

import (
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

var standIns = map[string]string{
	"poweroff": `curl -sS -X POST "$TENURE_METADATA_URL/poweroff"`,
	"systemctl": `[ "$*" = 'enable --now --no-block tenure.service' ] || exit 1
		$(sed -n 's/^ExecStart=//p' "$TENURE_ROOT/etc/systemd/system/tenure.service") &
		echo $! >"$TENURE_ROOT/service.pid"`,
	"curl": `for argument; do
			case $argument in
			http://127.0.0.1:*) ;;
			http://* | https://*) echo "refused: $argument" >&2; exit 7 ;;
			esac
		done
		exec real-curl -q "$@"`,
}

// A Host runs guests.
type Host struct {
	tb       testing.TB
	dir, bin string
	// Env is added to each guest's environment.
	Env []string
	// NoSystemd makes the script run in the foreground.
	NoSystemd bool
}

// New skips the test if the script's tools are missing. Call it before starting
// the fake, so that the guests end before their folders are removed.
func New(tb testing.TB) *Host {
	h := &Host{tb: tb, dir: tb.TempDir(), bin: tb.TempDir()}
	for _, name := range []string{"sh", "cat", "chmod", "cp", "mkdir", "mv", "rm", "sed", "sha256sum", "sleep", "tail", "real-curl"} {
		path, err := exec.LookPath(strings.TrimPrefix(name, "real-"))
		if err != nil {
			tb.Skip(err)
		}
		require.NoError(tb, os.Symlink(path, filepath.Join(h.bin, name)))
	}
	for name, body := range standIns {
		require.NoError(tb, os.WriteFile(filepath.Join(h.bin, name), []byte("#!/bin/sh\n"+body+"\n"), 0o700))
	}
	return h
}

// Path is where a file of a guest lies.
func (h *Host) Path(vm fakecloud.VM, name string) string { return filepath.Join(h.dir, vm.ID, name) }

// Console returns what a guest has printed.
func (h *Host) Console(vm fakecloud.VM) string {
	text, _ := os.ReadFile(h.Path(vm, "console"))
	return string(text)
}

// Shutdown sends the guest's service SIGTERM, as systemd does.
func (h *Host) Shutdown(vm fakecloud.VM) error {
	text, err := os.ReadFile(h.Path(vm, "service.pid"))
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return syscall.Kill(pid, syscall.SIGTERM)
}

// Boot is a fakecloud.Options.Boot. When the VM ends it kills what the script has started.
func (h *Host) Boot(ctx context.Context, cloud *fakecloud.Cloud, vm fakecloud.VM) {
	// The AWS SDK drops the path of a metadata service's URL, so each guest has one at a root too.
	metadata, _ := url.Parse(cloud.MetadataURL(vm.ID)) // a test server's URL is valid
	atRoot := httptest.NewServer(httputil.NewSingleHostReverseProxy(metadata))
	defer atRoot.Close()
	script, err := h.start(cloud, vm, "AWS_EC2_METADATA_SERVICE_ENDPOINT="+atRoot.URL)
	if err != nil {
		h.tb.Errorf("booting %s: %v", vm.Name, err)
		return
	}
	<-ctx.Done()
	_ = syscall.Kill(-script.Process.Pid, syscall.SIGKILL) // the group keeps its ID until Wait
	_ = script.Wait()
	h.tb.Logf("console of %s:\n%s", vm.Name, h.Console(vm))
}

func (h *Host) start(cloud *fakecloud.Cloud, vm fakecloud.VM, variable string) (*exec.Cmd, error) {
	err := os.MkdirAll(h.Path(vm, "etc/systemd/system"), 0o700)
	if !h.NoSystemd {
		err = errors.Join(err, os.MkdirAll(h.Path(vm, "run/systemd/system"), 0o700))
	}
	if err := errors.Join(err, os.WriteFile(h.Path(vm, "user-data"), []byte(vm.UserData), 0o600)); err != nil {
		return nil, err
	}
	console, err := os.Create(h.Path(vm, "console"))
	if err != nil {
		return nil, fmt.Errorf("console: %w", err)
	}
	defer console.Close()
	root := h.Path(vm, "")
	script := exec.Command("/bin/sh", h.Path(vm, "user-data"))
	script.Dir, script.Stdout, script.Stderr = root, console, console
	script.Env = append([]string{"PATH=" + h.bin, "HOME=" + root, "TENURE_ROOT=" + root, "TENURE_METADATA_URL=" + cloud.MetadataURL(vm.ID), variable}, h.Env...)
	script.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return script, script.Start()
}
