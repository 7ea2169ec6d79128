package criu

import (
	"bufio"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/proc"
	"github.com/tenure/tenure/internal/testservice"
)

func useCRIU(t *testing.T) {
	t.Setenv("PATH", filepath.Dir(testservice.Get(t, "TENURE_TEST_CRIU"))+":"+os.Getenv("PATH"))
}

type program struct {
	*Sandbox
	group  *proc.Group
	cmd    *exec.Cmd
	output *bufio.Scanner
}

func start(t *testing.T, dir, image string, args ...string) program {
	reader, output, err := os.Pipe()
	require.NoError(t, err)
	defer output.Close()
	group, err := proc.NewGroup()
	require.NoError(t, err)
	p := program{group: group, cmd: exec.Command(args[0], args[1:]...), output: bufio.NewScanner(reader)}
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = Home, output, output
	p.Sandbox, err = Start(group, p.cmd, Folders{Task: dir}, image)
	require.NoError(t, err)
	t.Cleanup(func() {
		p.Close()
		group.Close()
		reader.Close()
	})
	return p
}

func (p program) line() string {
	p.output.Scan()
	return p.output.Text()
}

func (p program) dump(t *testing.T, image string) (outside []string) {
	outside, err := p.Dump(image)
	require.NoError(t, err)
	return outside
}

func TestFilesWrittenOutsideAreNamed(t *testing.T) {
	useCRIU(t)
	elsewhere := filepath.Join(t.TempDir(), "log")
	p := start(t, t.TempDir(), "", "sh", "-c", `exec 3>>"$0" 4>inside 5</etc/passwd; echo up; exec sleep 600`, elsewhere)
	require.Equal(t, "up", p.line())
	require.Equal(t, []string{elsewhere}, p.dump(t, filepath.Join(t.TempDir(), "image")))
}

func TestCheck(t *testing.T) {
	useCRIU(t)
	require.NoError(t, Check(t.Context(), t.TempDir()))
	require.NoError(t, Check(t.Context(), devShm), "which a sandbox covers with its own")
}

// The daemon and both ends of a pipeline move to another folder three times.
func TestProgramGoesOnElsewhere(t *testing.T) {
	useCRIU(t)
	const script = `(setsid sh -c 'until [ -e finish ]; do sleep 0.01; done; echo $$ >daemon' &)
		n=0; until [ -s daemon ]; do n=$((n + 1)); echo $n; sleep 0.01; done | while read -r n; do echo $n >&3; echo $n; done 3>>lines
		exit 7`
	dir, image := t.TempDir(), ""
	for range 3 {
		p := start(t, dir, image, "sh", "-c", script)
		require.NotEmpty(t, p.line())
		image = filepath.Join(t.TempDir(), "image")
		p.dump(t, image)
		moved := t.TempDir()
		require.NoError(t, exec.Command("cp", "-a", dir+"/.", moved).Run())
		p.group.Continue()
		p.group.Close()
		dir = moved
	}
	p := start(t, dir, image, "unused")
	require.NoError(t, os.WriteFile(filepath.Join(dir, "finish"), nil, 0o600))
	require.EqualError(t, p.group.Wait(), "exit status 7")
	text, err := os.ReadFile(filepath.Join(dir, "lines"))
	require.NoError(t, err)
	lines := strings.Fields(string(text))
	require.GreaterOrEqual(t, len(lines), 3)
	for i, line := range lines {
		require.Equal(t, strconv.Itoa(i+1), line)
	}
}

// Timed waits end at a time on this clock, which on another machine began at another moment.
func TestMonotonicClockIsTheProgramsOwn(t *testing.T) {
	useCRIU(t)
	dir, image := t.TempDir(), filepath.Join(t.TempDir(), "image")
	p := start(t, dir, "", "sh", "-c", `echo up; until [ -e finish ]; do sleep 0.01; done; grep monotonic /proc/self/timens_offsets`)
	require.Equal(t, "up", p.line())
	p.dump(t, image)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "finish"), nil, 0o600))
	require.Regexp(t, `^monotonic +-\d`, start(t, dir, image, "unused").line())
}

func TestLiveConnectionIsNamedAndTheProgramRunsOn(t *testing.T) {
	useCRIU(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	script := fmt.Sprintf(`exec 3<>/dev/tcp/127.0.0.1/%d; echo up; read -r word <&3; echo $word`, listener.Addr().(*net.TCPAddr).Port)
	p := start(t, t.TempDir(), "", "bash", "-c", script)
	connection, err := listener.Accept()
	require.NoError(t, err)
	defer connection.Close()
	require.Equal(t, "up", p.line())
	_, err = p.Dump(filepath.Join(t.TempDir(), "image"))
	require.ErrorContains(t, err, "live connection")
	fmt.Fprintln(connection, "alive")
	require.Equal(t, "alive", p.line())
}

func TestCPUFeatures(t *testing.T) {
	require.Equal(t, []string{"amd64", "avx2", "avx512f", "sse4_2"}, features("amd64", "model\t: 85\nflags\t\t: sse4_2 md_clear avx512f pti avx2\nflags\t: fma\n"))
	require.Equal(t, []string{"arm64", "asimd", "sve"}, features("arm64", "Features\t: asimd evtstrm sve\n"))

	// The fixture is a label as first released, from a machine that does not exist.
	needs, err := Needs("testdata/format1")
	require.ErrorIs(t, err, ErrCPU)
	require.ErrorContains(t, err, "avx1024")
	require.Equal(t, []string{"amd64", "avx1024"}, needs)
}

func TestExplain(t *testing.T) {
	const limit = "Error (criu/util.c:1): Can't setup RLIMIT_NOFILE for self: Operation not permitted\n"
	failure := errors.New("exit status 1")
	for log, want := range map[string]string{
		limit: "criu: exit status 1",
		limit + "Error (criu/files-ext.c:94): Can't dump file 5 of that type [20666] (chr 195:255)\n": "the program uses a GPU",
		"Error (criu/sockets.c:9): sockets: Can't get 1:16 opt: Operation not supported\n":            "the program has a network socket",
		"   301: Error (criu/files-reg.c:2): File x has bad size 1 (expect 2)\n":                      "criu: File x has bad size",
	} {
		require.ErrorContains(t, explain(log, failure), want)
	}
}
