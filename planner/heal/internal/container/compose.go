package container

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/tenure/tenure/planner/heal/internal/probe"
)

// ErrRefused is wrapped by the error for a file that the user's Compose does not accept.
var ErrRefused = errors.New("refused by Compose")

// findCompose returns the words that run the user's Compose.
func findCompose(ctx context.Context) ([]string, error) {
	for _, command := range [][]string{{"docker", "compose"}, {"docker-compose"}} {
		if exec.CommandContext(ctx, command[0], append(command[1:], "version")...).Run() == nil {
			return command, nil
		}
	}
	return nil, errors.Join(ctx.Err(), errors.New(`containers need Docker Compose, but neither "docker compose" nor "docker-compose" runs`))
}

// An invocation is one run of Compose.
type invocation struct {
	compose, args []string
	env           map[string]string
	// secrets are further variables, whose values no error shows.
	secrets map[string]string
	stdin   string
	stdout  io.Writer
}

func (i invocation) run(ctx context.Context) error {
	cmd := exec.CommandContext(ctx, i.compose[0], slices.Concat(i.compose[1:], []string{"--ansi", "never"}, i.args)...)
	cmd.Env = os.Environ()
	for _, variables := range []map[string]string{i.env, i.secrets} {
		for name, value := range variables {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	var complaints bytes.Buffer
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader(i.stdin), i.stdout, &complaints
	// docker passes this signal on to its Compose plug-in, which SIGKILL would leave at work.
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(os.Interrupt) }, 5*time.Second
	switch err := cmd.Run(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	default:
		return fmt.Errorf("%s: %w%s", strings.Join(i.compose, " "), err, probe.LastLine(complaints.String(), i.secrets))
	}
}
