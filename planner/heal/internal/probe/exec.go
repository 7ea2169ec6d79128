package probe

import (
	"context"
	"errors"
	"os/exec"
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
	err = cmd.Wait()
	if err != nil && ctx.Err() != nil {
		return errors.New("the check did not finish in time")
	}
	return err
}
