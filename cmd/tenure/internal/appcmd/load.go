package appcmd

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/protocol"
	"github.com/tenure/tenure/protocol/compose"
	"github.com/tenure/tenure/protocol/tosca"
)

// application is a file that has been read. One of Template and Project is set.
type application struct {
	Name     string
	Topology *protocol.Topology
	Warnings []string
	Template *tosca.Template
	Project  *compose.Project
}

// fileLoader reads an application's file under a command's --input flags.
type fileLoader struct {
	inputs, profiles []string
	// lenient is for commands that run nothing; see compose.Options.
	lenient bool
}

func (l *fileLoader) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&l.inputs, "input", nil, "set a TOSCA input or a Compose variable, as `NAME=VALUE` (repeatable)")
}

func (l *fileLoader) addProfiles(cmd *cobra.Command) {
	cmd.Flags().StringArrayVar(&l.profiles, "profile", nil, "run the Compose services of the profile `NAME` too, in place of COMPOSE_PROFILES (repeatable)")
}

// load tells TOSCA from Compose by the file's keys. Its errors are marked as bad input.
func (l *fileLoader) load(path string) (*application, error) {
	inputs, err := assignments("--input", l.inputs)
	if err != nil {
		return nil, err
	}
	template, err := tosca.ReadFile(path, tosca.Options{Inputs: inputs})
	if err == nil {
		return &application{Name: template.Name, Topology: template.Topology, Warnings: template.Warnings, Template: template}, nil
	}
	if !errors.Is(err, tosca.ErrNotTemplate) {
		return nil, cli.BadInput(err)
	}
	env := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		env[name] = value
	}
	maps.Copy(env, inputs)
	if l.profiles != nil {
		env["COMPOSE_PROFILES"] = strings.Join(l.profiles, ",")
	}
	project, err := compose.ReadFile(path, compose.Options{Env: env, Lenient: l.lenient})
	if errors.Is(err, compose.ErrNotCompose) {
		err = fmt.Errorf("%s: neither TOSCA nor Compose: it has no tosca_definitions_version and no services", path)
	}
	if err != nil {
		return nil, cli.BadInput(err)
	}
	return &application{Name: project.Name, Topology: project.Topology, Warnings: project.Warnings, Project: project}, nil
}

// assignments parses the NAME=VALUE arguments of a repeated flag. The last for a name counts.
func assignments(flag string, arguments []string) (map[string]string, error) {
	values := map[string]string{}
	for _, argument := range arguments {
		name, value, ok := strings.Cut(argument, "=")
		if !ok {
			return nil, cli.BadInput(fmt.Errorf("%s %s: there is no \"=\" between the name and the value", flag, argument))
		}
		values[name] = value
	}
	return values, nil
}
