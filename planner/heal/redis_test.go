package heal_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/planner/heal"
	"github.com/tenure/tenure/protocol"
)

// This file is a Controller for a real Redis server, which failover_test.go puts to work.

// redisProtocol has no way from down to primary but through a copy of the data.
var redisProtocol = &protocol.Protocol{
	Initial: "down",
	States:  []protocol.State{{Name: "down"}, {Name: "replica", Offers: []string{"reads"}}, {Name: "primary", Offers: []string{"reads", "writes"}}},
	Operations: []protocol.Operation{
		{Name: "copy", From: "down", To: "replica", Requires: []string{"upstream"}},
		{Name: "promote", From: "replica", To: "primary"},
		{Name: "demote", From: "primary", To: "replica"},
	},
}

// askRedis sends commands over one connection, and returns the answer to the last.
func askRedis(ctx context.Context, address string, commands ...string) (answer string, err error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	reader := bufio.NewReader(conn)
	for _, command := range commands {
		if _, err := fmt.Fprintf(conn, "%s\r\n", command); err != nil {
			return "", err
		}
		line, err := reader.ReadString('\n')
		if err != nil {
			return "", err
		}
		answer = strings.TrimSpace(line[1:])
		if line[0] == '-' {
			return "", errors.New(answer)
		}
		if size, _ := strconv.Atoi(answer); line[0] == '$' && size >= 0 {
			text := make([]byte, size+len("\r\n"))
			if _, err := io.ReadFull(reader, text); err != nil {
				return "", err
			}
			answer = string(text[:size])
		}
	}
	return answer, nil
}

// A redis is one server of a pair. It keeps nothing on disk, so a kill loses all that it held.
type redis struct {
	binary, dir, port string
	peer              *redis

	mu      sync.Mutex
	process *exec.Cmd
}

func newRedis(t *testing.T, binary string) *redis {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	r := &redis{binary: binary, dir: t.TempDir(), port: strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)}
	require.NoError(t, listener.Close())
	t.Cleanup(r.kill)
	return r
}

func (r *redis) address() string { return "127.0.0.1:" + r.port }

// launch starts the server, and waits until its account of replication holds the word ready.
func (r *redis) launch(ctx context.Context, ready string, options ...string) error {
	process := exec.Command(r.binary, append([]string{
		"--bind", "127.0.0.1", "--port", r.port, "--dir", r.dir, "--dbfilename", fmt.Sprint(time.Now().UnixNano()),
		"--save", "", "--repl-diskless-sync-delay", "0", "--hz", "100",
	}, options...)...)
	if err := process.Start(); err != nil {
		return err
	}
	r.mu.Lock()
	r.process = process
	r.mu.Unlock()
	for !r.says(ctx, ready) {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
	return nil
}

func (r *redis) kill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.process != nil {
		_ = r.process.Process.Kill()
		_ = r.process.Wait()
		r.process = nil
	}
}

func (r *redis) says(ctx context.Context, word string) bool {
	info, _ := askRedis(ctx, r.address(), "INFO replication")
	return strings.Contains(info, word)
}

// Observe says down only of a process that has ended. One that merely fails to answer may still be a primary.
func (r *redis) Observe(ctx context.Context) (heal.Observation, error) {
	r.mu.Lock()
	ended := r.process == nil
	r.mu.Unlock()
	if ended {
		return heal.Observation{State: "down"}, nil
	}
	info, err := askRedis(ctx, r.address(), "INFO replication")
	if strings.Contains(info, "role:master") {
		return heal.Observation{State: "primary", Address: r.address()}, err
	}
	return heal.Observation{State: "replica", Address: r.address()}, err
}

func (r *redis) Execute(ctx context.Context, operation string, _ heal.Addresses) (err error) {
	switch operation {
	case "copy":
		err = r.launch(ctx, "master_link_status:up", "--replicaof", "127.0.0.1", r.peer.port)
		if err != nil {
			r.kill()
		}
	case "promote":
		_, err = askRedis(ctx, r.address(), "REPLICAOF NO ONE")
	case "demote":
		_, err = askRedis(ctx, r.address(), "REPLICAOF 127.0.0.1 "+r.peer.port)
	case protocol.Reset:
		r.kill()
	}
	return err
}
