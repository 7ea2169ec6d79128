package compose

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"
	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/yamlfile"
)

// These keep reading to seconds: compose-go spends far more on a value than the YAML parser does.
const (
	maxServices = 20_000
	maxValues   = 250_000
)

// dependencyKeys are the keys of a service that bear on the topology.
var dependencyKeys = []string{"depends_on", "links", "volumes_from", "network_mode", "ipc", "pid", "extends"}

type reader struct {
	path, dir string // empty where there are no files
	root      *yaml.Node
	values    int // in root
	variables variables
	written   map[string]written // by service
	warnings  []string
}

func read(source io.Reader, path string, opts Options) (*Project, error) {
	r := &reader{path: path}
	if path != "" {
		r.dir = filepath.Dir(path)
	}
	err := r.parse(source)
	if err != nil {
		return nil, err
	}
	if r.variables, err = readVariables(r.dir, opts.Env); err != nil {
		return nil, err
	}
	root := r.root
	if path == "" {
		root = r.withoutFiles(root)
	}
	loaded, err := r.load(root)
	runnable := err == nil
	if !runnable && !opts.Lenient {
		return nil, r.withFurtherProblems(root, err)
	}
	if !runnable {
		r.warnings = append(r.warnings, fmt.Sprintf("%v; so only the dependencies written in this file are read", err))
		loaded, err = r.load(r.withoutFiles(onlyDependencies(root)))
	}
	if err != nil {
		return nil, err
	}
	project, err := r.project(loaded, runnable)
	if err != nil {
		return nil, err
	}
	project.File, project.Env = path, opts.Env
	return project, nil
}

func (r *reader) parse(source io.Reader) error {
	data, err := input.ReadAll(source, yamlfile.MaxBytes)
	if err != nil {
		return err
	}
	document, err := yamlfile.Parse(data)
	if err != nil {
		return err
	}
	services := yamlfile.Get(document.Root, "services")
	if services == nil && yamlfile.Get(document.Root, "include") == nil {
		return fmt.Errorf("%w: it has no services", ErrNotCompose)
	}
	if document.Values > maxValues || yamlfile.IsMapping(services) && len(services.Content)/2 > maxServices {
		return fmt.Errorf("%w: the limits are %d services and, with aliases expanded, %d values", input.ErrTooLarge, maxServices, maxValues)
	}
	for _, d := range document.Duplicates {
		if d.Mapping == services {
			return fmt.Errorf("line %d: service %q is declared twice", d.Key.Line, d.Key.Value)
		}
		r.warn(d.Key.Line, "the key %q is repeated; the last one counts", d.Key.Value)
	}
	if jobs := yamlfile.Get(document.Root, "jobs"); jobs != nil {
		r.warn(jobs.Line, "jobs are left out: only services are read")
	}
	r.values = document.Values
	// compose-go would print that the key is obsolete.
	r.root = filter(document.Root, func(key, _ *yaml.Node) bool { return key.Value != "version" })
	return nil
}

func (r *reader) warn(line int, format string, args ...any) {
	if line > 0 {
		format = fmt.Sprintf("line %d: %s", line, format)
	}
	r.warnings = append(r.warnings, fmt.Sprintf(format, args...))
}

func (r *reader) load(root *yaml.Node) (project *types.Project, err error) {
	// compose-go asserts types in extends and include before it validates them.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a value has the wrong type: %v", cause)
		}
	}()
	content, err := yaml.Marshal(root)
	if err != nil {
		return nil, err
	}
	details := types.ConfigDetails{
		WorkingDir:  r.dir,
		ConfigFiles: []types.ConfigFile{{Filename: r.path, Content: content}},
		Environment: r.variables.values.Clone(),
	}
	var options *loader.Options
	model, err := loader.LoadModelWithContext(context.Background(), details, func(o *loader.Options) {
		options = o
		name := loader.NormalizeProjectName(filepath.Base(r.dir))
		if name == "" {
			name = "app"
		}
		o.SetProjectName(name, false)
		o.Profiles = []string{"*"}
		o.SkipConsistencyCheck = true // it refuses cycles, and services without an image
		o.SkipResolveLabels, o.SkipResolveEnvironment = true, true
		o.ResolvePaths = r.dir != ""
		o.MaxNodeVisits = 2 * maxValues
		o.Interpolate.Substitute = r.variables.substitute
		o.ResourceLoaders = []loader.ResourceLoader{newGate(r.dir)}
	})
	if err != nil {
		return nil, r.locate(err)
	}
	r.written = writtenKeys(model)
	if project, err = loader.ModelToProject(model, options, details); err != nil {
		return nil, r.locate(err)
	}
	for _, service := range project.Services {
		for i, file := range service.EnvFiles {
			if !service.HasProfile(r.variables.profiles()) {
				service.EnvFiles[i].Required = false // Compose would not look for it
			}
			if err := checkSize(file.Path); err != nil {
				return nil, fmt.Errorf("%s: %w", file.Path, err)
			}
		}
	}
	return project.WithServicesEnvironmentResolved(true)
}

// withoutFiles drops whatever would make compose-go open a file.
func (r *reader) withoutFiles(root *yaml.Node) *yaml.Node {
	keep := func(key, value *yaml.Node) bool {
		opensFile := key.Value == "include" || key.Value == "env_file" || key.Value == "extends" && yamlfile.Get(value, "file") != nil
		if opensFile {
			r.warn(key.Line, "%s is left out: it names another file", key.Value)
		}
		return !opensFile
	}
	return filterServices(filter(root, keep), keep)
}

func onlyDependencies(root *yaml.Node) *yaml.Node {
	root = filter(root, func(key, _ *yaml.Node) bool { return key.Value == "services" || key.Value == "name" })
	return filterServices(root, func(key, _ *yaml.Node) bool { return slices.Contains(dependencyKeys, key.Value) })
}

// filter returns a copy of a mapping with the pairs that keep accepts. It returns any other node as it is.
func filter(mapping *yaml.Node, keep func(key, value *yaml.Node) bool) *yaml.Node {
	if !yamlfile.IsMapping(mapping) {
		return mapping
	}
	kept := *mapping
	kept.Content = nil
	for key, value := range yamlfile.Pairs(mapping) {
		if keep(key, value) {
			kept.Content = append(kept.Content, key, value)
		}
	}
	return &kept
}

// filterServices returns a copy of root with each service filtered.
func filterServices(root *yaml.Node, keep func(key, value *yaml.Node) bool) *yaml.Node {
	all := func(_, _ *yaml.Node) bool { return true }
	root = filter(root, all)
	for i := 0; i < len(root.Content); i += 2 {
		if root.Content[i].Value == "services" && yamlfile.IsMapping(root.Content[i+1]) {
			services := filter(root.Content[i+1], all)
			for j := 1; j < len(services.Content); j += 2 {
				services.Content[j] = filter(services.Content[j], keep)
			}
			root.Content[i+1] = services
		}
	}
	return root
}
