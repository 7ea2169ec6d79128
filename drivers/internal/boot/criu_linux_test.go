package boot

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
)

// The script runs with no programs but harmless ones and stand-ins that record their calls.
func TestCRIUIsInstalledBeforeTheAgentStarts(t *testing.T) {
	const record = "#!/bin/sh\nfor last; do :; done; echo \"${0##*/} $last\" >>\"$TENURE_ROOT/calls\"\n"
	for name, c := range map[string]struct {
		wanted   bool
		programs map[string]string
		calls    string
	}{
		"not wanted":   {false, map[string]string{"dnf": ""}, ""},
		"in the image": {true, map[string]string{"criu": "", "dnf": ""}, ""},
		"Amazon Linux": {true, map[string]string{"dnf": ""}, "dnf criu,"},
		"Debian":       {true, map[string]string{"apt-get": ""}, "apt-get update,apt-get criu,"},
		"Ubuntu": {
			true, map[string]string{"apt-get": `[ $last = update ] || [ -e "$TENURE_ROOT/ppa" ]`, "add-apt-repository": `: >"$TENURE_ROOT/ppa"`},
			"apt-get update,apt-get criu,add-apt-repository ppa:criu/ppa,apt-get criu,",
		},
		"no network": {true, map[string]string{"dnf": "exit 1"}, "dnf criu,dnf criu,"},
	} {
		root := t.TempDir()
		for _, tool := range []string{"chmod", "cp", "mkdir", "sha256sum"} {
			path, err := exec.LookPath(tool)
			require.NoError(t, err)
			require.NoError(t, os.Symlink(path, filepath.Join(root, tool)))
		}
		c.programs["poweroff"], c.programs["agent"] = "", ""
		for program, body := range c.programs {
			require.NoError(t, os.WriteFile(filepath.Join(root, program), []byte(record+body), 0o700))
		}
		agents := map[string]drivers.AgentBinary{"": {Key: "agent", SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte(record)))}}
		text, err := Script(drivers.LaunchSpec{Boot: drivers.Boot{Bucket: "file://" + root, Agents: agents, CRIU: c.wanted}}, Machine{Cloud: "aws", Setup: ":"})
		require.NoError(t, err)
		script := exec.Command("/bin/sh", "-c", text)
		script.Env = []string{"PATH=" + root, "TENURE_ROOT=" + root, "TENURE_METADATA_URL=http://127.0.0.1:1"}
		output, err := script.CombinedOutput()
		require.NoError(t, err, "%s", output)
		calls, err := os.ReadFile(filepath.Join(root, "calls"))
		require.NoError(t, err)
		require.Equal(t, c.calls+"tenure-agent http://127.0.0.1:1,poweroff -f,", strings.ReplaceAll(string(calls), "\n", ","), name)
	}
}
