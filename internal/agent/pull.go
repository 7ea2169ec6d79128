package agent

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/tenure/tenure/internal/secret"
	"github.com/tenure/tenure/internal/wire"
)

// pull fetches the image unless the runtime has it.
func (c *container) pull(ctx context.Context, login wire.Login, workDir string, l *launcher) error {
	if exec.CommandContext(ctx, c.runtime, "image", "inspect", "--", c.image).Run() == nil {
		return nil
	}
	registry, rest := wire.SplitImage(c.image)
	// Podman, as distributions configure it, knows only a few short names.
	pull := command{args: []string{c.runtime, "pull", "--quiet", "--", registry + "/" + rest}}
	if login == (wire.Login{}) {
		return l.run(ctx, pull)
	}
	resolved, err := secret.Resolve(ctx, map[string]string{"registry.password": login.Password}, workDir)
	if err != nil {
		return err
	}
	// The login lasts for this pull only, and lies outside all that a checkpoint covers.
	dir, err := os.MkdirTemp("", "tenure-login-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "config.json")
	if err := writeLogin(file, registry, login.Username+":"+resolved["registry.password"]); err != nil {
		return err
	}
	pull.env = []string{"DOCKER_CONFIG=" + dir, "REGISTRY_AUTH_FILE=" + file}
	return l.run(ctx, pull)
}

// writeLogin writes the file that both Docker and Podman read.
func writeLogin(file, registry, credentials string) error {
	if registry == wire.DockerHub {
		registry = "https://index.docker.io/v1/"
	}
	text, err := json.Marshal(map[string]map[string]map[string][]byte{"auths": {registry: {"auth": []byte(credentials)}}})
	if err != nil {
		return err
	}
	return os.WriteFile(file, text, 0o600)
}
