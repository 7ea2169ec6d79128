// Package secret resolves the references by which secrets are named, so that
// their values are never stored.
package secret

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const commandTimeout = 2 * time.Minute

// Resolve turns references ("env:NAME", "file:PATH" or "exec:SHELL COMMAND")
// into values, with paths relative to dir. Its errors hold no value.
func Resolve(ctx context.Context, references map[string]string, dir string) (map[string]string, error) {
	values := map[string]string{}
	for name, reference := range references {
		value, err := resolve(ctx, reference, dir)
		if err != nil {
			return nil, fmt.Errorf("secret %s: %w", name, err)
		}
		values[name] = value
	}
	return values, nil
}

func resolve(ctx context.Context, reference, dir string) (string, error) {
	var text []byte
	var err error
	switch kind, source, _ := strings.Cut(reference, ":"); kind {
	case "env":
		value, ok := os.LookupEnv(source)
		if !ok {
			return "", fmt.Errorf("%s is not set", source)
		}
		return value, nil
	case "file":
		if !filepath.IsAbs(source) {
			source = filepath.Join(dir, source)
		}
		text, err = os.ReadFile(source)
	case "exec":
		ctx, cancel := context.WithTimeout(ctx, commandTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", source)
		cmd.Dir, cmd.WaitDelay = dir, time.Second
		text, err = cmd.Output()
	default:
		err = errors.New("the reference is not env:NAME, file:PATH or exec:COMMAND")
	}
	return strings.TrimRight(string(text), "\r\n"), err
}
