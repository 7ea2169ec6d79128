package probe

import (
	"context"
	"errors"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/tenure/tenure/internal/proc"
)

// Command returns one that runs in dir, with each set of variables laid over this program's in turn.
func Command(args []string, dir string, variables ...map[string]string) *exec.Cmd {
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = dir
	cmd.Env = cmd.Environ()
	for _, set := range variables {
		for name, value := range set {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	return cmd
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// IsIdentifier reports whether a shell takes name for that of a variable.
func IsIdentifier(name string) bool { return identifier.MatchString(name) }

// ShieldEnv gets variables such as discovery.type past the shells that cmd is then
// wrapped in, which may drop them. Each travels as the value of another, and env restores it.
func ShieldEnv(cmd *exec.Cmd) {
	var unset, restore string
	for i, variable := range cmd.Environ() {
		if name, _, _ := strings.Cut(variable, "="); !IsIdentifier(name) {
			carrier := "TENURE_SHIELDED_" + strconv.Itoa(i)
			cmd.Env = append(cmd.Env, carrier+"="+variable)
			unset += " -u " + carrier
			restore += ` "$` + carrier + `"`
		}
	}
	if restore != "" && !strings.Contains(cmd.Args[0], "=") { // env would take such a program for a variable
		cmd.Args = append([]string{"/bin/sh", "-c", "exec /usr/bin/env" + unset + " --" + restore + ` "$@"`, "tenure"}, cmd.Args...)
	}
}

// Exec runs a check's command on this machine for up to limit, and leaves no process of it.
func Exec(ctx context.Context, cmd *exec.Cmd, limit time.Duration) error {
	group, err := proc.NewGroup()
	if err != nil {
		return err
	}
	defer group.Close()
	if err := group.Start(cmd); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	defer context.AfterFunc(ctx, group.Close)()
	err = group.Wait()
	if err != nil && ctx.Err() != nil {
		return errors.New("the check did not finish in time")
	}
	return err
}
