package agent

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

const secretTimeout = 2 * time.Minute

// resolveSecrets turns references into values. Its errors hold no value.
func resolveSecrets(ctx context.Context, references map[string]string, dir string) (map[string]string, error) {
	values := map[string]string{}
	for name, reference := range references {
		value, err := resolveSecret(ctx, reference, dir)
		if err != nil {
			return nil, fmt.Errorf("secret %s: %w", name, err)
		}
		values[name] = value
	}
	return values, nil
}

func resolveSecret(ctx context.Context, reference, dir string) (string, error) {
	var text []byte
	var err error
	switch kind, source, _ := strings.Cut(reference, ":"); kind {
	case "env":
		value, ok := os.LookupEnv(source)
		if !ok {
			return "", fmt.Errorf("%s is not set on the instance", source)
		}
		return value, nil
	case "file":
		if !filepath.IsAbs(source) {
			source = filepath.Join(dir, source)
		}
		text, err = os.ReadFile(source)
	case "exec":
		ctx, cancel := context.WithTimeout(ctx, secretTimeout)
		defer cancel()
		cmd := exec.CommandContext(ctx, "/bin/sh", "-c", source)
		cmd.Dir, cmd.WaitDelay = dir, time.Second
		text, err = cmd.Output()
	default:
		err = errors.New("a reference starts with env:, file: or exec:") //nolint:staticcheck // the colon is part of the word
	}
	return strings.TrimRight(string(text), "\r\n"), err
}
