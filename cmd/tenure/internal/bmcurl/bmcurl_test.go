package bmcurl

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestACertificateIsPinned(t *testing.T) {
	server := httptest.NewTLSServer(http.NotFoundHandler())
	defer server.Close()
	get := func(trusted []byte) error {
		file := filepath.Join(t.TempDir(), "ca.pem")
		require.NoError(t, os.WriteFile(file, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: trusted}), 0o600))
		client, err := trusting(file, "a-name-that-it-lacks")
		require.NoError(t, err)
		reply, err := client.Get(server.URL)
		if err == nil {
			reply.Body.Close()
		}
		return err
	}
	require.NoError(t, get(server.Certificate().Raw))

	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	other, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	require.NoError(t, err)
	require.ErrorContains(t, get(other), "x509")
}
