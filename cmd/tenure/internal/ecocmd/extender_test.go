//go:build !nocloud

package ecocmd

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestExtenderServesUntilCancelled(t *testing.T) {
	cmd := extenderCommand()
	require.Equal(t, "127.0.0.1:8888", cmd.Flag("listen").DefValue)
	const example = "../../../../examples/eco/"
	cmd.SetArgs([]string{"--fleet", example + "fleet.csv", "--pstates", example + "pstates.csv", "--listen", "127.0.0.1:0", "--label", "kind"})
	log, stderr := io.Pipe()
	cmd.SetErr(stderr)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error, 1)
	go func() {
		done <- cmd.ExecuteContext(ctx)
		stderr.Close()
	}()
	url, listening := "", false
	for lines := bufio.NewScanner(log); !listening; url, listening = strings.CutPrefix(lines.Text(), "listening on ") {
		require.True(t, lines.Scan())
	}

	response, err := http.Post(url+"/prioritize", "application/json", strings.NewReader(`{"Pod":{},"Nodes":{"items":[{"metadata":{"name":"a","labels":{"kind":"old"}}}]}}`))
	require.NoError(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	require.JSONEq(t, `[{"Host":"a","Score":10}]`, string(body))
	cancel()
	require.NoError(t, <-done)
}
