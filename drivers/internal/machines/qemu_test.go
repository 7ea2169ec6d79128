//go:build linux

package machines

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/retry"
)

// These addresses exist only inside QEMU, which passes their connections to the test's servers.
const (
	metadataAddress   = "169.254.169.254"
	serviceAddress    = "169.254.0.9"
	wireServerAddress = "168.63.129.16" // Azure's
)

const kernelArguments = "root=/dev/vda rw console=ttyS0 net.ifnames=0 quiet systemd.show_status=1 TERM=dumb " +
	// The rest only saves time under emulation.
	"mitigations=off nokaslr cryptomgr.notests init_on_alloc=0 audit=0 apparmor=0 lsm=capability tsc=reliable no_timer_check"

// A snapshot is the machine of .ci/guest, booted up to cloud-init's first stage.
type snapshot struct{ image, dir string }

func takeSnapshot(t *testing.T) snapshot {
	s := snapshot{image: setting(t, "TENURE_TEST_GUEST"), dir: t.TempDir()}
	requireIsolation(t)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	g, err := s.start(ctx, s.dir, filepath.Join(s.image, "disk"), "raw", nil)
	require.NoError(t, err)
	for !strings.Contains(g.console(), "at the gate") {
		require.True(t, g.running() && retry.Sleep(ctx, time.Second) == nil, g.console())
	}
	for _, command := range []string{"stop", `migrate "exec:cat >memory"`} {
		_, err := g.command(command)
		require.NoError(t, err)
	}
	_, _ = g.command("quit") // which has no reply
	<-g.exited
	return s
}

// resume starts a guest that first runs script as root. forwards has the test's server for each address and port.
func (s snapshot) resume(ctx context.Context, dir, script string, forwards map[string]net.Addr) (*guest, error) {
	g, err := s.start(ctx, dir, filepath.Join(s.dir, "disk"), "qcow2", forwards, "-incoming", "exec:cat "+filepath.Join(s.dir, "memory"))
	for status := "inmigrate"; err == nil && strings.Contains(status, "inmigrate"); time.Sleep(100 * time.Millisecond) {
		status, err = g.command("info status")
	}
	if err == nil {
		_, err = g.command("cont")
	}
	if err == nil {
		_, err = fmt.Fprintf(g.serial, "date -s @%d\n%s\nexit\n", time.Now().Unix(), script)
	}
	return g, err
}

// A guest is a QEMU process, which ends with its context or when the machine turns off.
type guest struct {
	dir     string
	serial  io.Writer
	monitor *bufio.ReadWriter
	exited  chan struct{}
}

func (s snapshot) start(ctx context.Context, dir, baseDisk, baseFormat string, forwards map[string]net.Addr, extra ...string) (*guest, error) {
	g := &guest{dir: dir, exited: make(chan struct{})}
	if output, err := exec.Command("qemu-img", "create", "-f", "qcow2", "-F", baseFormat, "-b", baseDisk, filepath.Join(dir, "disk")).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	network := "user,id=net,restrict=on,ipv6=off,net=168.0.0.0/7,host=169.254.0.2,dns=169.254.0.3,dhcpstart=169.254.0.15"
	for address, server := range forwards {
		network += fmt.Sprintf(",guestfwd=tcp:%s-cmd:socat - TCP:%s", address, server)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	defer listener.Close()
	const uuid = "ec2e1916-9099-7caf-fd21-012345abcdef" // by its first letters cloud-init knows EC2
	qemu := exec.CommandContext(ctx, "qemu-system-x86_64", append([]string{
		"-accel", "tcg", "-cpu", "Nehalem", "-m", "1024", "-nodefaults", "-no-reboot", "-display", "none", "-smbios", "type=1,uuid=" + uuid + ",serial=" + uuid,
		"-icount", "0", // while the guest is busy its clock counts instructions, so a busy host sets off none of its timeouts
		"-serial", "file:console", "-serial", "stdio", "-monitor", "tcp:" + listener.Addr().String(),
		"-kernel", filepath.Join(s.image, "kernel"), "-initrd", filepath.Join(s.image, "initrd"), "-append", kernelArguments,
		"-drive", "file=disk,if=virtio,cache=unsafe", "-device", "virtio-rng-pci", "-device", "virtio-net-pci,netdev=net", "-netdev", network,
	}, extra...)...)
	qemu.Dir, qemu.Stderr, qemu.SysProcAttr = dir, os.Stderr, &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	g.serial, err = qemu.StdinPipe()
	if err := errors.Join(err, qemu.Start()); err != nil {
		return nil, err
	}
	go func() {
		_ = qemu.Wait()
		listener.Close()
		close(g.exited)
	}()
	monitor, err := listener.Accept()
	if err != nil {
		return nil, fmt.Errorf("QEMU has not started: %w", err)
	}
	g.monitor = bufio.NewReadWriter(bufio.NewReader(monitor), bufio.NewWriter(monitor))
	_, err = g.reply()
	return g, err
}

// command gives QEMU's monitor a line, and waits for the reply.
func (g *guest) command(line string) (string, error) {
	fmt.Fprintln(g.monitor, line)
	if err := g.monitor.Flush(); err != nil {
		return "", err
	}
	return g.reply()
}

func (g *guest) reply() (text string, err error) {
	for err == nil && !strings.HasSuffix(text, "(qemu) ") {
		var word string
		word, err = g.monitor.ReadString(' ')
		text += word
	}
	return text, err
}

func (g *guest) running() bool {
	select {
	case <-g.exited:
		return false
	default:
		return true
	}
}

func (g *guest) console() string {
	text, _ := os.ReadFile(filepath.Join(g.dir, "console"))
	return string(text)
}
