package process

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"runtime"
	"strconv"
	"strings"
)

// An identity is the user that a program runs as. The zero value is this program's own.
type identity struct {
	// prefix goes before a command to switch to the user.
	prefix []string
	env    map[string]string
}

// lookUp resolves USER or USER:GROUP. As in a container, a number needs no account.
func lookUp(spec string) (identity, error) {
	if spec == "" {
		return identity{}, nil
	}
	uid, gid, _ := strings.Cut(spec, ":")
	find := user.Lookup
	if isNumber(uid) {
		find = user.LookupId
	}
	account, err := find(uid)
	if err != nil && !isNumber(uid) {
		return identity{}, fmt.Errorf("this machine has no user %q", uid)
	}
	if gid != "" && !isNumber(gid) {
		group, err := user.LookupGroup(gid)
		if err != nil {
			return identity{}, fmt.Errorf("this machine has no group %q", gid)
		}
		gid = group.Gid
	}
	id, groups := identity{}, "--clear-groups"
	if account != nil {
		uid = account.Uid
		id.env = map[string]string{"HOME": account.HomeDir, "USER": account.Username, "LOGNAME": account.Username}
	}
	switch {
	case uid == strconv.Itoa(os.Geteuid()) && (gid == "" || gid == strconv.Itoa(os.Getegid())):
		return identity{}, nil
	case runtime.GOOS != "linux" || os.Geteuid() != 0:
		return identity{}, errors.New("only root, on Linux, can run a process as another user")
	case gid == "" && account != nil:
		gid, groups = account.Gid, "--init-groups"
	case gid == "":
		gid = uid
	}
	id.prefix = []string{"setpriv", "--reuid", uid, "--regid", gid, groups, "--"}
	return id, nil
}

func isNumber(text string) bool {
	_, err := strconv.ParseUint(text, 10, 32)
	return err == nil
}
