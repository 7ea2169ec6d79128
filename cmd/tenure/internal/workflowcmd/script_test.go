package workflowcmd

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
	sparkLog, err := filepath.Abs("../../../../sched/workflow/spark/testdata/join.log")
	require.NoError(t, err)
	testscript.Run(t, testscript.Params{Dir: "testdata", Setup: func(env *testscript.Env) error {
		env.Setenv("SPARK_LOG", sparkLog)
		return nil
	}})
}
