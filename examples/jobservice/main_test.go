//go:build unix

package main

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/internal/jobtest"
)

// TestMain lets the test binary be the task, as the example's is.
func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == callArgument {
		main()
		return
	}
	os.Exit(m.Run())
}

func TestTenantsGetTheirOwnResults(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	dir, served := t.TempDir(), make(chan error)
	go func() { served <- serve(ctx, listener, dir) }()
	ask := func(method, path, body string) (r reply) {
		request, err := http.NewRequestWithContext(ctx, method, "http://"+listener.Addr().String()+path, strings.NewReader(body))
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		require.NoError(t, json.NewDecoder(response.Body).Decode(&r))
		return r
	}
	outcome := func(path string) (r reply) {
		for began := time.Now(); r.State != "succeeded" && r.State != "failed"; time.Sleep(20 * time.Millisecond) {
			require.Less(t, time.Since(began), time.Minute)
			r = ask("GET", path, "")
		}
		return r
	}

	require.Equal(t, "c1", ask("POST", "/acme/factor", "600851475143").Call)
	require.Equal(t, "c1", ask("POST", "/zenith/factor", "$(twelve)").Call)
	require.Equal(t, "[71 839 1471 6857]", outcome("/acme/c1").Result)
	require.Contains(t, outcome("/zenith/c1").Error, "invalid syntax")
	require.Equal(t, "c2", ask("POST", "/zenith/factor", "12").Call)
	require.Equal(t, "[2 2 3]", outcome("/zenith/c2").Result)
	require.Contains(t, ask("GET", "/acme/c2", "").Error, "no such")

	require.Eventually(t, func() bool { return len(jobtest.ProcessesIn(dir)) == 0 }, time.Minute, 20*time.Millisecond)
	stop()
	require.NoError(t, <-served)
}
