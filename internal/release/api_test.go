package release

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite api.txt and testdata/flags.tsv")

// inventedName is what the compiler calls a result that the source leaves unnamed.
var inventedName = regexp.MustCompile(`#rv\d+ `)

// TestAPIIsRecorded makes each addition to the API, which is promised for good, show in a diff.
func TestAPIIsRecorded(t *testing.T) {
	exports, public := map[string]string{}, []string{}
	for line := range strings.Lines(run(t, root, []string{"GOOS=linux"}, "go", "list", "-deps", "-export", "-f", "{{.Name}} {{.ImportPath}} {{.Export}}", "./...")) {
		fields := strings.SplitN(strings.TrimSuffix(line, "\n"), " ", 3)
		name, path := fields[0], fields[1]
		if exports[path] = fields[2]; strings.HasPrefix(path, module) && name != "main" && !strings.Contains(path, "/internal") {
			public = append(public, path)
		}
	}
	compiled := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	var api strings.Builder
	for _, path := range slices.Sorted(slices.Values(public)) {
		pkg, err := compiled.Import(path)
		require.NoError(t, err)
		for _, feature := range features(pkg) {
			fmt.Fprintf(&api, "%s: %s\n", strings.TrimPrefix(path, module+"/"), inventedName.ReplaceAllString(feature, ""))
		}
	}
	file := filepath.Join(root, "api.txt")
	if *update {
		require.NoError(t, os.WriteFile(file, []byte(api.String()), 0o644))
	}
	recorded, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, string(recorded), api.String(), "if this is meant, run: go test ./internal/release -run Recorded -update")
}

// features lists a package's exported names, fields and methods.
func features(pkg *types.Package) (lines []string) {
	short := func(other *types.Package) string {
		if other == pkg {
			return ""
		}
		return other.Name()
	}
	for _, name := range pkg.Scope().Names() {
		object := pkg.Scope().Lookup(name)
		if !object.Exported() {
			continue
		}
		named, isNamed := object.Type().(*types.Named)
		structure, isStruct := object.Type().Underlying().(*types.Struct)
		_, isType := object.(*types.TypeName)
		if constant, ok := object.(*types.Const); ok {
			lines = append(lines, types.ObjectString(object, short)+" = "+constant.Val().ExactString())
		} else if !isType || !isStruct {
			lines = append(lines, types.ObjectString(object, short))
		} else {
			lines = append(lines, "type "+types.TypeString(object.Type(), short)+" struct")
			for i := range structure.NumFields() {
				if field := structure.Field(i); field.Exported() {
					lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, field.Name(), types.TypeString(field.Type(), short), structure.Tag(i))))
				}
			}
		}
		if isType && isNamed {
			for method := range types.NewMethodSet(types.NewPointer(named)).Methods() {
				if method.Obj().Exported() {
					lines = append(lines, types.ObjectString(method.Obj(), short))
				}
			}
		}
	}
	return lines
}
