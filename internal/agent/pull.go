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
	var env []string
	if login != (wire.Login{}) {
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
		env = []string{"DOCKER_CONFIG=" + dir, "REGISTRY_AUTH_FILE=" + file}
	}
	pull := func(name string) error {
		return l.run(ctx, command{args: []string{c.runtime, "pull", "--quiet", "--", name}, env: env})
	}
	err := pull(c.image)
	if err != nil && rest == c.image && filepath.Base(c.runtime) == "podman" {
		// As distributions configure it, Podman knows only a few names without a registry.
		return pull(registry + "/" + rest)
	}
	return err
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
