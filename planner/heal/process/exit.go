package process

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/planner/heal/internal/record"
)

// noteExit runs a program and writes its exit status to descriptor 3. Only a
// parent learns that status, and the Controller may be gone by then. The trap
// makes the shell outlast a signal to the group for as long as the program does.
const noteExit = `trap : HUP INT QUIT TERM USR1 USR2; "$@" 3>&-; status=$?; echo $status >&3; exit $status`

func (c *Controller) exitPath() string { return filepath.Join(c.dir, "exit") }

// keepExit has cmd leave its exit status in the folder. The caller closes the file once cmd has started.
func (c *Controller) keepExit(cmd *exec.Cmd) (*os.File, error) {
	file, err := os.OpenFile(c.exitPath(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	cmd.Args = append([]string{"/bin/sh", "-c", noteExit, "tenure"}, cmd.Args...)
	cmd.ExtraFiles = []*os.File{file}
	return file, err
}

// exitStatus is empty if it is not known.
func (c *Controller) exitStatus() string {
	status, _ := os.ReadFile(c.exitPath())
	return strings.TrimSpace(string(status))
}

// Outcome identifies the program's definition, and reports whether a program of
// that definition has ended by itself with status 0. That needs Options.Finite.
func (c *Controller) Outcome(context.Context) (definition string, succeeded bool, err error) {
	s, found, err := record.Load[state](c.statePath())
	return c.definition, found && s.Phase != stopping && s.Definition == c.definition && c.exitStatus() == "0", err
}
