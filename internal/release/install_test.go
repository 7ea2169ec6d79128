//go:build unix

package release

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

// snapshot copies the checkout's files, committed or not, into a git repository of its own.
func snapshot(t *testing.T, version string) string {
	if os.Getenv("TENURE_TEST_INSTALL") == "" {
		t.Skip("needs git and a module proxy; set TENURE_TEST_INSTALL=1")
	}
	t.Parallel()
	dir := t.TempDir()
	for name := range strings.SplitSeq(run(t, root, nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"), "\x00") {
		if content, err := os.ReadFile(filepath.Join(root, name)); err == nil { // a listed file may have been deleted
			write(t, filepath.Join(dir, name), string(content))
		}
	}
	for _, args := range []string{"init -q", "add -A", "-c user.name=test -c user.email=test@example.com commit -qm snapshot", "tag " + version} {
		run(t, dir, nil, strings.Fields("git "+args)...)
	}
	return dir
}

func write(t *testing.T, path, content string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
}

// newVersion is one that the module cache cannot have seen.
func newVersion() string { return fmt.Sprintf("v0.0.1-test.%d", time.Now().UnixNano()) }

func TestInstallFromModuleZip(t *testing.T) {
	version, proxy := newVersion(), t.TempDir()
	source, at := snapshot(t, version), filepath.Join(proxy, module, "@v", version)
	var archive strings.Builder
	require.NoError(t, zip.CreateFromDir(&archive, gomodule.Version{Path: module, Version: version}, source))
	goMod, err := os.ReadFile(filepath.Join(source, "go.mod"))
	require.NoError(t, err)
	write(t, at+".zip", archive.String())
	write(t, at+".mod", string(goMod))
	write(t, at+".info", fmt.Sprintf(`{"Version": %q}`, version))
	write(t, filepath.Join(filepath.Dir(at), "list"), version+"\n")
	installAndUse(t, version, "GONOSUMDB="+module, "GOPROXY=file://"+proxy+","+strings.TrimSpace(run(t, root, nil, "go", "env", "GOPROXY")))
}

func TestInstallFromGit(t *testing.T) {
	version := newVersion()
	// The other test links the cloud SDKs.
	installAndUse(t, version, "GOFLAGS=-tags=nocloud", "GOPRIVATE="+module, "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_COUNT=1",
		"GIT_CONFIG_KEY_0=url.file://"+snapshot(t, version)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module)
}

func installAndUse(t *testing.T, version string, env ...string) {
	dir := t.TempDir()
	env = append(env, "GOBIN="+dir, "GOWORK=off")
	require.NoError(t, os.CopyFS(dir, os.DirFS("testdata/outside")))
	run(t, dir, env, "go", "mod", "init", "example.com/outside")
	run(t, dir, env, "go", "get", module+"/spot/runner@"+version) // as the README says
	run(t, dir, env, "go", "list", "-deps", module+"/spot/runner")
	require.Contains(t, run(t, dir, env, "go", "run", "-mod=mod", "."), "every substitute was used")

	run(t, dir, env, "go", "install", "-ldflags=-w", module+"/cmd/tenure@"+version)
	tenure := filepath.Join(dir, "tenure")
	require.Contains(t, run(t, dir, nil, tenure, "version"), version)
	write(t, filepath.Join(dir, "job.yaml"), `command: echo installed > "$TENURE_OUTPUT_DIR/out"`)
	run(t, dir, nil, tenure, "run", "job.yaml")
	out, err := os.ReadFile(filepath.Join(dir, "output", "0", "out"))
	require.NoError(t, err)
	require.Equal(t, "installed\n", string(out))
}
