package jobcmd_test

import (
	"os"
	"runtime"
	"testing"

	_ "github.com/jackc/pgx/v5/stdlib"
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/cmd/tenure/internal/jobcmd"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"tenure": func() { os.Exit(cli.Main(jobcmd.Commands()...)) }})
}

func TestScripts(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("local:// needs Unix")
	}
	testscript.Run(t, testscript.Params{Dir: "testdata"})
}
