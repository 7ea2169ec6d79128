package release

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const module = "github.com/tenure/tenure"

var root, _ = filepath.Abs("../..")

// run returns what a command that must succeed prints on standard output.
func run(t *testing.T, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s%s", command, out, &stderr)
	return string(out)
}

// dependencies maps each of our packages to all that it links, other than the standard library, with our prefix cut.
func dependencies(t *testing.T, flags ...string) map[string][]string {
	listing := run(t, root, nil, slices.Concat([]string{"go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`}, flags, []string{"./..."})...)
	all := map[string][]string{}
	for line := range strings.Lines(listing) {
		fields := strings.Fields(line)
		name := strings.TrimPrefix(fields[0], module+"/")
		all[name] = []string{}
		for _, dependency := range fields[1:] {
			if first, _, _ := strings.Cut(dependency, "/"); strings.Contains(first, ".") {
				all[name] = append(all[name], strings.TrimPrefix(dependency, module+"/"))
			}
		}
	}
	return all
}

func TestDecisionsLinkOnlyWhatTheyNeed(t *testing.T) {
	all := dependencies(t)
	for name, allowed := range map[string][]string{
		"survival": {}, "cbr": {},
		"protocol": {"internal/lts"},
		"planner":  {"internal/lts", "protocol"},
	} {
		require.ElementsMatch(t, allowed, all[name], name)
	}
	decision := regexp.MustCompile(`^(spot|spot/(trace|backtest)|protocol.*|planner|sched.*|drivers.*)$`)
	for name, linked := range all {
		if decision.MatchString(name) && !strings.Contains(name, "/internal/") {
			require.NotContains(t, linked, "spot/runner", name)
			require.NotContains(t, linked, "planner/heal", name)
		}
	}
}

var heavy = regexp.MustCompile(`^(github.com/aws/|github.com/Azure/|cloud.google.com/|k8s.io/|github.com/jackc/|gocloud.dev/blob/(s3|gcs|azure)blob)`)

func TestOnlyLeavesLinkCloudSDKs(t *testing.T) {
	leaf := regexp.MustCompile(`^(drivers/(aws|gcp|azure|kube|internal)|planner/heal/kube|sched/eco/extender|sched/health/kube|examples/cloud|internal/testbucket|cmd/)`)
	for name, linked := range dependencies(t) {
		if i := slices.IndexFunc(linked, heavy.MatchString); i >= 0 && !leaf.MatchString(name) {
			t.Errorf("%s links %s", name, linked[i])
		}
	}
	for name, linked := range dependencies(t, "-tags", "nocloud") {
		isSDK := func(path string) bool { return heavy.MatchString(path) && !strings.Contains(path, "jackc") }
		if i := slices.IndexFunc(linked, isSDK); i >= 0 && (name == "cmd/tenure" || name == "cmd/tenure-agent") {
			t.Errorf("with -tags nocloud, %s links %s", name, linked[i])
		}
	}
}

func TestEveryPackageHasAnOverviewAndAnExample(t *testing.T) {
	for line := range strings.Lines(run(t, root, nil, "go", "list", "-f", `{{.Name}}	{{.Dir}}	{{len .GoFiles}}	{{.Doc}}`, "./...")) {
		fields := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
		name, dir, files, overview := fields[0], fields[1], fields[2], fields[3]
		if files == "0" {
			continue
		}
		if overview == "" {
			t.Errorf("%s has no overview", dir)
		}
		if isMap := name == "tenure" || name == "sched"; isMap || name == "main" || strings.Contains(filepath.ToSlash(dir[len(root):]), "/internal") {
			continue
		}
		tests, err := filepath.Glob(filepath.Join(dir, "*_test.go"))
		require.NoError(t, err)
		if !slices.ContainsFunc(tests, func(file string) bool {
			text, _ := os.ReadFile(file)
			return bytes.Contains(text, []byte("\nfunc Example"))
		}) {
			t.Errorf("%s has no Example", dir)
		}
	}
}
