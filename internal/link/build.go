package link

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
)

const module = "github.com/tenure/tenure"

// agentFlags make the agent small, since every instance downloads it. The tag drops GCS's unused gRPC transport.
var agentFlags = []string{"-tags=disable_grpc_modules", "-ldflags=-s -w"}

// InstallCommand is how a user makes the agent for an architecture.
func InstallCommand(arch string) string {
	return fmt.Sprintf("CGO_ENABLED=0 GOOS=linux GOARCH=%s go install '%s' %s/cmd/%s@latest", arch, strings.Join(agentFlags, "' '"), module, agentName)
}

// BuildAgent compiles a static agent from this program's version of the source,
// into the user's cache. Go does nothing if that one is up to date.
func BuildAgent(ctx context.Context, arch string) (path string, err error) {
	if _, err := exec.LookPath("go"); err != nil {
		return "", err
	}
	source, sourceErr := sourceDir(ctx)
	cache, cacheErr := os.UserCacheDir()
	if err := cmp.Or(sourceErr, cacheErr); err != nil {
		return "", err
	}
	// A downloaded module's folder has its version in its name.
	path = filepath.Join(cache, "tenure", filepath.Base(source), "linux_"+arch, agentName)
	build := exec.CommandContext(ctx, "go", "build", "-buildvcs=false", "-o", path)
	build.Args = append(append(build.Args, agentFlags...), "./cmd/"+agentName)
	build.Dir = source
	build.Env = append(build.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch, "GOWORK=off")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w: %s", err, output)
	}
	return path, nil
}

// sourceDir is where this program was compiled from, or else a download of the same version.
func sourceDir(ctx context.Context) (string, error) {
	_, file, _, _ := runtime.Caller(0)
	if _, err := os.Stat(file); err == nil && filepath.IsAbs(file) {
		return filepath.Join(file, "..", "..", ".."), nil
	}
	version := ownVersion()
	if !strings.HasPrefix(version, "v") {
		return "", errors.New("this program's source is gone, and it has no version to download")
	}
	download := exec.CommandContext(ctx, "go", "mod", "download", "-json", module+"@"+version)
	download.Dir = os.TempDir() // outside the user's own module
	output, err := download.Output()
	var reply struct{ Dir, Error string }
	if err := cmp.Or(json.Unmarshal(output, &reply), err); err != nil {
		return "", fmt.Errorf("go mod download: %w: %s", err, reply.Error)
	}
	return reply.Dir, nil
}

func ownVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return ""
	}
	for _, m := range append([]*debug.Module{&info.Main}, info.Deps...) {
		if m.Path == module {
			return m.Version
		}
	}
	return ""
}
