package compose

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/compose-spec/compose-go/v2/dotenv"
	"github.com/compose-spec/compose-go/v2/template"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
)

// variables are what a file interpolates.
type variables struct {
	values types.Mapping
	// unset collects those that were used with no value and no default.
	unset map[string]bool
}

// readVariables lays env over the .env file in dir, if there is one.
func readVariables(dir string, env map[string]string) (variables, error) {
	v := variables{types.Mapping{}, map[string]bool{}}
	path := filepath.Join(dir, ".env")
	if dir != "" && isRegular(path) {
		fromFile, err := input.File(path, func(r io.Reader) (map[string]string, error) {
			text, err := input.Text(r, yamlfile.MaxBytes)
			if err != nil {
				return nil, err
			}
			return dotenv.ParseWithLookup(text, types.Mapping(env).Resolve)
		})
		if err != nil {
			return v, err
		}
		maps.Copy(v.values, fromFile)
	}
	maps.Copy(v.values, env)
	return v, nil
}

// profiles lists those that are enabled.
func (v variables) profiles() (enabled []string) {
	for profile := range strings.SplitSeq(v.values["COMPOSE_PROFILES"], ",") {
		if strings.TrimSpace(profile) != "" {
			enabled = append(enabled, strings.TrimSpace(profile))
		}
	}
	return enabled
}

// substitute is template.Substitute, except that it collects unset variables where that would print them.
func (v variables) substitute(text string, lookup template.Mapping) (string, error) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	return template.Substitute(text, func(name string) (string, bool) {
		value, set := lookup(name)
		followedBy := func(operator string) bool { return strings.Contains(text, "${"+name+operator) }
		// Only these operators tell unset from empty.
		if set || followedBy("-") || followedBy("+") || followedBy("?") {
			return value, set
		}
		if !followedBy(":") {
			v.unset[name] = true
		}
		return "", true
	})
}

// checkSize refuses a file that compose-go, which reads without a limit, must not open. One that is absent passes.
func checkSize(path string) error {
	switch info, err := os.Stat(path); {
	case err != nil || info.IsDir() || path == os.DevNull:
	case !info.Mode().IsRegular():
		return errors.New("not a regular file")
	case info.Size() > yamlfile.MaxBytes:
		return fmt.Errorf("%w: the limit is %d MiB", input.ErrTooLarge, yamlfile.MaxBytes>>20)
	}
	return nil
}

func isRegular(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}
