package appcmd

import (
	"os"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(cli.Main(Commands()...)) }})
}

func TestPlanningScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{Dir: "testdata/planning"})
}
