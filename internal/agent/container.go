package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/wire"
)

// A container runs an attempt's commands in an image, through the command
// line that Docker and Podman share.
type container struct {
	runtime, image, name string
	flags                []string // of "run"
	secrets              []string
}

// newContainer finds a runtime and fetches the image. The attempt's folder has the same path inside.
func newContainer(ctx context.Context, order wire.Attempt, attemptDir string, l *launcher) (*container, error) {
	c := &container{image: order.Image, name: "tenure-" + uuid.NewString(), secrets: assignments(l.secrets)}
	for _, name := range []string{"podman", "docker"} {
		if path, err := exec.LookPath(name); err == nil {
			c.runtime = path
		}
	}
	if c.runtime == "" {
		return nil, errors.New("the task has an image, but the instance has neither docker nor podman")
	}
	c.flags = []string{"--rm", "--init", "--name", c.name, "--network", "host", "--volume", attemptDir + ":" + attemptDir, "--workdir", l.dir}
	if l.readable != "" {
		c.flags = append(c.flags, "--volume", l.readable+":"+l.readable+":ro")
	}
	docker := filepath.Base(c.runtime) == "docker"
	if docker {
		// The agent must be able to read and remove what the program writes. Podman maps users by itself.
		c.flags = append(c.flags, "--user", fmt.Sprintf("%d:%d", os.Getuid(), os.Getgid()))
	}
	c.flags = append(c.flags, gpuFlags(docker, order.NeedsGPU)...)
	if memory := proc.MachineMemory(); memory > 0 {
		// As much as outside a container. The runtimes' 64 MB is too little for data loaders.
		c.flags = append(c.flags, "--shm-size", strconv.FormatInt(memory/2, 10))
	}
	// A secret is passed by name alone, to keep its value off the command line.
	for _, variable := range slices.Concat(assignments(l.env), slices.Sorted(maps.Keys(l.secrets))) {
		c.flags = append(c.flags, "--env", variable)
	}
	if err := c.pull(ctx, order.Login, filepath.Join(attemptDir, workFolder), l); err != nil {
		return nil, fmt.Errorf("pulling %s: %w", c.image, err)
	}
	return c, nil
}

// run starts a container. Without args it runs the image's own command.
func (c *container) run(args []string) command {
	all := append([]string{c.runtime, "run"}, c.flags...)
	if len(args) > 0 {
		all, args = append(all, "--entrypoint", args[0]), args[1:]
	}
	return command{
		args:    slices.Concat(all, []string{"--", c.image}, args),
		env:     c.secrets,
		cleanup: []string{"/bin/sh", "-c", `exec >/dev/null; "$0" unpause "$1"; "$0" kill "$1"; "$0" rm --force "$1"`, c.runtime, c.name},
	}
}

// exec runs args in the running container.
func (c *container) exec(args []string) command {
	return command{args: append([]string{c.runtime, "exec", c.name}, args...)}
}

func (c *container) control(args ...string) error {
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	if output, err := exec.CommandContext(ctx, c.runtime, append(args, c.name)...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w: %s", filepath.Base(c.runtime), args[0], err, bytes.TrimSpace(output))
	}
	return nil
}
