package boot

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
)

// programs maps the names of stand-ins, which record their calls, to what else they do.
type programs map[string]string

const agentRan = "tenure-agent http://127.0.0.1:1,"

// run executes the script with no programs but harmless ones and stand-ins. It
// returns each call's program and last argument, and a reader of the guest's files.
func run(t *testing.T, spec drivers.LaunchSpec, standIns programs, folders ...string) (calls string, read func(name string) string) {
	const record = "#!/bin/sh\nfor last; do :; done; echo \"${0##*/} $last\" >>\"$TENURE_ROOT/calls\"\n"
	root := t.TempDir()
	for _, tool := range []string{"cat", "chmod", "cp", "mkdir", "mv", "sha256sum", "tail"} {
		path, err := exec.LookPath(tool)
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(root, tool)))
	}
	all := programs{"poweroff": "", "agent": ""}
	maps.Copy(all, standIns)
	for program, body := range all {
		require.NoError(t, os.WriteFile(filepath.Join(root, program), []byte(record+body), 0o700))
	}
	for _, folder := range folders {
		require.NoError(t, os.MkdirAll(filepath.Join(root, folder), 0o700))
	}
	spec.Boot.Bucket = "file://" + root
	spec.Boot.Agents = map[string]drivers.AgentBinary{"": {Key: "agent", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(record)))}}
	text, err := Script(spec, Machine{Cloud: "aws", Setup: `retry() { "$@"; }`})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(root, "user-data"), []byte(text), 0o600))
	script := exec.Command("/bin/sh", filepath.Join(root, "user-data"))
	script.Env = []string{"PATH=" + root, "TENURE_ROOT=" + root, "TENURE_METADATA_URL=http://127.0.0.1:1"}
	output, err := script.CombinedOutput()
	t.Logf("%v: %s", err, output)
	read = func(name string) string {
		text, _ := os.ReadFile(filepath.Join(root, name))
		return string(text)
	}
	return strings.TrimSuffix(strings.ReplaceAll(read("calls"), "\n", ","), "poweroff -f,"), read
}

func TestCRIUIsInstalledBeforeTheAgentStarts(t *testing.T) {
	for name, c := range map[string]struct {
		wanted   bool
		programs programs
		calls    string
	}{
		"not wanted":   {false, programs{"dnf": ""}, ""},
		"in the image": {true, programs{"criu": "", "dnf": ""}, ""},
		"Amazon Linux": {true, programs{"dnf": ""}, "dnf criu,"},
		"Debian":       {true, programs{"apt-get": ""}, "apt-get update,apt-get criu,"},
		"Ubuntu": {
			true, programs{"apt-get": `[ $last = update ] || [ -e "$TENURE_ROOT/ppa" ]`, "add-apt-repository": `: >"$TENURE_ROOT/ppa"`},
			"apt-get update,apt-get criu,add-apt-repository ppa:criu/ppa,apt-get criu,",
		},
		"no network": {true, programs{"dnf": "exit 1"}, "dnf criu,dnf criu,"},
	} {
		calls, _ := run(t, drivers.LaunchSpec{Boot: drivers.Boot{CRIU: c.wanted}}, c.programs)
		assert.Equal(t, c.calls+agentRan, calls, name)
	}
}

func TestAnImageGetsARuntimeAndTheGPU(t *testing.T) {
	const installsDocker = `[ $last = update ] || cp "$TENURE_ROOT/agent" "$TENURE_ROOT/docker"`
	for name, c := range map[string]struct {
		gpus     int
		programs programs
		calls    string
	}{
		"Amazon Linux":   {0, programs{"dnf": installsDocker, "systemctl": ""}, "dnf docker,systemctl docker,"},
		"Debian":         {0, programs{"apt-get": installsDocker, "systemctl": ""}, "apt-get update,apt-get docker.io,systemctl docker,"},
		"Podman":         {0, programs{"podman": "", "apt-get": ""}, ""},
		"a complete one": {1, programs{"docker": "", "nvidia-smi": "", "nvidia-ctk": "", "systemctl": ""}, "systemctl docker,"},
		"only a driver": {
			1, programs{"apt-get": installsDocker, "nvidia-smi": "", "curl": "", "systemctl": ""},
			"apt-get update,apt-get docker.io,curl https://nvidia.github.io/libnvidia-container/gpgkey," +
				"apt-get update,apt-get nvidia-container-toolkit,systemctl docker,systemctl docker,",
		},
	} {
		spec := drivers.LaunchSpec{Resources: drivers.Resources{GPUs: c.gpus}, Boot: drivers.Boot{Image: "x"}}
		calls, _ := run(t, spec, c.programs, "usr/share/keyrings", "etc/apt/sources.list.d")
		assert.Equal(t, c.calls+agentRan, calls, name)
	}

	spec := drivers.LaunchSpec{Resources: drivers.Resources{GPUs: 1}, Boot: drivers.Boot{Image: "x"}}
	calls, _ := run(t, spec, programs{"podman": "", "nvidia-smi": "", "nvidia-ctk": ""})
	assert.Regexp(t, `^nvidia-ctk \S+/etc/cdi/nvidia.yaml,tenure-agent`, calls)

	calls, read := run(t, spec, programs{"dnf": "echo no mirror; exit 4"})
	assert.Equal(t, "dnf docker,", calls)
	assert.Contains(t, read("boot.log"), "no mirror\ntenure: installing a container runtime ended with status 4")
}

func TestNothingButAShutdownStopsTheAgent(t *testing.T) {
	calls, read := run(t, drivers.LaunchSpec{}, programs{"systemctl": ""}, "etc/apt/apt.conf.d")
	assert.Equal(t, "systemctl apt-daily.service,"+agentRan, calls)
	assert.Contains(t, read("etc/needrestart/conf.d/tenure.conf"), "{qr(^(tenure|")
	assert.Contains(t, read("etc/apt/apt.conf.d/90tenure"), "Lock::Timeout")
	assert.Contains(t, read("var/lib/tenure/containers.conf"), `cgroup_manager="cgroupfs"`)

	_, read = run(t, drivers.LaunchSpec{}, programs{"systemctl": ""}, "run/systemd/system", "etc/systemd/system")
	unit := read("etc/systemd/system/tenure.service")
	assert.Contains(t, unit, "\nTimeoutStopSec=150\n")
	assert.Regexp(t, `\nAfter=.*remote-fs.target`, unit)
}
