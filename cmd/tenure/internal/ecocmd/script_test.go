package ecocmd

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(cli.Main(Commands()...)) }})
}

func TestScripts(t *testing.T) {
	example, err := filepath.Abs("../../../../examples/eco")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("EXAMPLE", example)
		return nil
	}})
}
