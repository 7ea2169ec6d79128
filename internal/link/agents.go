package link

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/drivers"
)

const agentName = "tenure-agent"

var architectures = map[elf.Machine]string{elf.EM_X86_64: "amd64", elf.EM_AARCH64: "arm64"}

// NeedsAgent reports whether the provider's instances fetch their agent from the bucket.
func NeedsAgent(provider drivers.Provider) bool {
	host, ok := drivers.As[drivers.AgentHost](provider)
	return !ok || !host.HasAgent()
}

// FindAgents sorts the given executables by architecture. Given none, it looks
// where "go install" puts them: beside this program and on the PATH.
func FindAgents(paths []string) (map[string]string, error) {
	found := map[string]string{}
	for _, path := range paths {
		arch, err := linuxArchitecture(path)
		if err != nil {
			return nil, err
		}
		found[arch] = path
	}
	if len(paths) > 0 {
		return found, nil
	}
	for _, path := range installedAgents() {
		if arch, err := linuxArchitecture(path); err == nil && found[arch] == "" {
			found[arch] = path
		}
	}
	if len(found) == 0 {
		return nil, errors.New("no tenure-agent for Linux was found; install one with: " + InstallCommand("amd64"))
	}
	return found, nil
}

func installedAgents() []string {
	var dirs, paths []string
	if self, err := os.Executable(); err == nil {
		dirs = append(dirs, filepath.Dir(self))
	}
	for _, name := range []string{agentName, "tenure"} {
		if path, err := exec.LookPath(name); err == nil {
			dirs = append(dirs, filepath.Dir(path))
		}
	}
	for _, dir := range dirs {
		for _, sub := range []string{"linux_amd64", "linux_arm64", "."} {
			paths = append(paths, filepath.Join(dir, sub, agentName))
		}
	}
	return paths
}

func linuxArchitecture(path string) (string, error) {
	f, err := elf.Open(path)
	if err != nil {
		return "", fmt.Errorf("agent %s is not a Linux executable: %w", path, err)
	}
	defer f.Close()
	arch, ok := architectures[f.Machine]
	if !ok {
		return "", fmt.Errorf("agent %s is built for %s, not amd64 or arm64", path, f.Machine)
	}
	return arch, nil
}

// PublishAgents uploads the executables that FindAgents returned, unless the bucket has them.
func PublishAgents(ctx context.Context, bucket *blob.Bucket, agents map[string]string) (map[string]drivers.AgentBinary, error) {
	published := map[string]drivers.AgentBinary{}
	for arch, path := range agents {
		binary, err := publish(ctx, bucket, path)
		if err != nil {
			return nil, fmt.Errorf("uploading the agent: %w", err)
		}
		published[arch] = binary
	}
	return published, nil
}

func publish(ctx context.Context, bucket *blob.Bucket, path string) (drivers.AgentBinary, error) {
	f, err := os.Open(path)
	if err != nil {
		return drivers.AgentBinary{}, err
	}
	defer f.Close()
	hash := sha256.New()
	size, err := io.Copy(hash, f)
	if err != nil {
		return drivers.AgentBinary{}, err
	}
	sum := hex.EncodeToString(hash.Sum(nil))
	binary := drivers.AgentBinary{Key: "agents/" + sum, SHA256: sum}
	if exists, err := bucket.Exists(ctx, binary.Key); err != nil || exists {
		return binary, err
	}
	return binary, bucket.Upload(ctx, binary.Key, io.NewSectionReader(f, 0, size), &blob.WriterOptions{ContentType: "application/octet-stream"})
}
