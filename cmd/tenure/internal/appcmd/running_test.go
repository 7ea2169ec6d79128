//go:build unix

package appcmd

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/tenure/tenure/planner/heal/app"
)

var commands = map[string]func(*testscript.TestScript, bool, []string){"await": await, "call": call}

func TestRunningScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:   "testdata/running",
		Cmds:  commands,
		Setup: takeDownAtEnd,
	})
}

// takeDownAtEnd keeps a script that fails from leaving processes behind.
func takeDownAtEnd(env *testscript.Env) error {
	manager, err := app.New(filepath.Join(env.WorkDir, ".tenure"), app.Options{})
	env.Defer(func() {
		names, _ := manager.Names()
		for _, name := range names {
			_ = manager.Down(context.Background(), name)
		}
	})
	return err
}

// await repeats a command until its output matches: await PATTERN COMMAND...
func await(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile(args[0])
	for began := time.Now(); ; time.Sleep(50*time.Millisecond + time.Since(began)/10) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		} else if time.Since(began) > time.Minute {
			ts.Fatalf("no output matched %s", pattern)
		}
	}
}

// call sends a file to the server whose log is in server.log, and prints the reply: call METHOD PATH FILE TOKEN
func call(ts *testscript.TestScript, _ bool, args []string) {
	base := regexp.MustCompile(`http://\S+`).FindString(ts.ReadFile("server.log"))
	request, err := http.NewRequest(args[0], base+args[1], strings.NewReader(ts.ReadFile(args[2])))
	ts.Check(err)
	request.Header.Set("Authorization", "Bearer "+args[3])
	response, err := http.DefaultClient.Do(request)
	ts.Check(err)
	defer response.Body.Close()
	_, err = io.Copy(ts.Stdout(), io.MultiReader(strings.NewReader(response.Status+" "), response.Body))
	ts.Check(err)
}
