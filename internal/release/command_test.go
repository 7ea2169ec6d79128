//go:build unix

package release

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

var (
	binDir    string
	buildOnce sync.Once

	currentHelpTexts map[string]string
	helpOnce         sync.Once
)

func TestMain(m *testing.M) {
	var err error
	binDir, err = os.MkdirTemp("", "tenure-bin")
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
	defer os.RemoveAll(binDir)
	m.Run()
}

// tenureCommand returns the path of the checkout's command, which all tests share.
func tenureCommand(t *testing.T) string {
	buildOnce.Do(func() { run(t, root, nil, "go", "build", "-ldflags=-w", "-o", binDir, "./cmd/tenure") })
	path := filepath.Join(binDir, "tenure")
	require.FileExists(t, path)
	return path
}

// currentHelp is helpTexts of the checkout's command, read once since that starts it for every subcommand.
func currentHelp(t *testing.T) map[string]string {
	helpOnce.Do(func() { currentHelpTexts = helpTexts(t, tenureCommand(t)) })
	require.NotEmpty(t, currentHelpTexts)
	return currentHelpTexts
}

// helpTexts maps a command and all below it, such as "app up", to their help.
func helpTexts(t *testing.T, tenure string, command ...string) map[string]string {
	help := run(t, root, nil, slices.Concat([]string{tenure}, command, []string{"--help"})...)
	texts := map[string]string{strings.Join(command, " "): help}
	_, list, _ := strings.Cut(help, "Available Commands:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		name := strings.Fields(line)[0]
		if name != "help" && name != "completion" {
			maps.Copy(texts, helpTexts(t, tenure, append(slices.Clone(command), name)...))
		}
	}
	return texts
}
