package heal

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// A Program is a long-running command, as the controllers in the packages
// below this one take it.
//
// It finds its own port in the variable PORT, and a dependency named forum-db
// in FORUM_DB_ADDRESS, FORUM_DB_HOST and FORUM_DB_PORT. In Command, Check.Exec
// and the values of Env, $(NAME) stands for one of these variables.
type Program struct {
	Command []string `json:"command,omitempty"`
	// Image is the container image to run in, where the controller has containers.
	Image string            `json:"image,omitempty"`
	Env   map[string]string `json:"env,omitempty"`
	// Secrets maps variables to references, which are resolved where the
	// program runs. Each controller says which references it knows.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Port is where the program listens. With 0 the controller chooses.
	Port  int   `json:"port,omitempty"`
	Check Check `json:"check,omitzero"`
}

// A Check tells a working program from one that merely runs. At most one of
// Exec, TCP and HTTP is set; with none, running is enough. A start ends when
// the check first passes.
type Check struct {
	// Exec is a command that must exit with status 0. It has the program's variables.
	Exec []string `json:"exec,omitempty"`
	// TCP requires that the program's port accept a connection.
	TCP bool `json:"tcp,omitempty"`
	// HTTP is a path whose GET must be answered with a status below 400.
	HTTP string `json:"http,omitempty"`

	// Interval is the least time between checks of a started program. The default is 1s.
	Interval time.Duration `json:"interval,omitempty"`
	// Timeout bounds one check. The default is 5s.
	Timeout time.Duration `json:"timeout,omitempty"`
	// Failures in a row make the program count as stopped. The default is 3.
	Failures int `json:"failures,omitempty"`
}

// Validate reports what no controller could run.
func (p Program) Validate() error {
	switch port, set := p.Env["PORT"]; {
	case len(p.Command) == 0 && p.Image == "":
		return errors.New("there is no command or image to run")
	case p.Port < 0 || p.Port > 65535:
		return fmt.Errorf("port %d is not between 1 and 65535", p.Port)
	case set && port != strconv.Itoa(p.Port):
		return fmt.Errorf("the variable PORT is %q: set the component's port instead", port)
	}
	for _, variables := range []map[string]string{p.Env, p.Secrets} {
		for name := range variables {
			if name == "" || strings.ContainsAny(name, "=\x00") {
				return fmt.Errorf("%q cannot be the name of a variable", name)
			}
		}
	}
	return p.Check.validate()
}

func (c Check) validate() error {
	exec, http := len(c.Exec) > 0, c.HTTP != ""
	switch {
	case exec && (c.TCP || http) || c.TCP && http:
		return errors.New("a check is one of exec, tcp and http")
	case !exec && !c.TCP && !http && (c.Interval != 0 || c.Timeout != 0 || c.Failures != 0):
		return errors.New("a check needs exec, tcp or http")
	case http && !strings.HasPrefix(c.HTTP, "/"):
		return fmt.Errorf("the http check %q is not a path such as /health", c.HTTP)
	case c.Interval < 0 || c.Timeout < 0 || c.Failures < 0:
		return errors.New("a check's interval, timeout and failures must not be negative")
	}
	return nil
}

// Bind returns the program as it is to run on the given port: Env has the
// variables of the port and the addresses, unless it sets them itself, and
// every $(NAME) of those is replaced.
func (p Program) Bind(port int, addresses Addresses) Program {
	given := map[string]string{}
	for component, address := range addresses {
		prefix := variablePrefix(component)
		given[prefix+"_ADDRESS"] = address
		if host, port, err := net.SplitHostPort(address); err == nil {
			given[prefix+"_HOST"], given[prefix+"_PORT"] = host, port
		}
	}
	given["PORT"] = strconv.Itoa(port)

	var pairs []string
	for name, value := range given {
		pairs = append(pairs, "$("+name+")", value)
	}
	replacer := strings.NewReplacer(pairs...)
	replaceAll := func(words []string) (replaced []string) {
		for _, word := range words {
			replaced = append(replaced, replacer.Replace(word))
		}
		return replaced
	}
	for name, value := range p.Env {
		given[name] = replacer.Replace(value)
	}
	p.Port, p.Env, p.Command, p.Check.Exec = port, given, replaceAll(p.Command), replaceAll(p.Check.Exec)
	return p
}

var notInVariable = regexp.MustCompile(`[^A-Z0-9_]`)

func variablePrefix(component string) string {
	prefix := notInVariable.ReplaceAllString(strings.ToUpper(component), "_")
	if strings.IndexAny(prefix, "0123456789") == 0 {
		return "_" + prefix
	}
	return prefix
}
