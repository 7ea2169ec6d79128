//go:build linux

package machines

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/spot/runner"
)

// A rig is a fake cloud whose VMs are guests in QEMU, one at a time.
type rig struct {
	*testing.T
	cloud    cloud
	snapshot snapshot
	fake     *fakecloud.Cloud
	provider drivers.Provider
	emulated testbucket.Bucket
	storage  storage
	dir      string

	current atomic.Pointer[guest]
	// turn is held while a guest runs. consoles has what the earlier ones printed, by the ID of their VM.
	turn     sync.Mutex
	consoles map[string]string
}

func newRig(t *testing.T, c cloud, s snapshot, setup string) *rig {
	r := &rig{T: t, cloud: c, snapshot: s, emulated: testbucket.New(t, c.scheme), dir: t.TempDir(), consoles: map[string]string{}}
	r.storage = c.storage(t, r.emulated, parseURL(r.emulated.URL).Host)
	r.fake = c.fake(t, fakecloud.Options{Boot: r.boot})
	var err error
	r.provider, err = c.open(&http.Client{Transport: redirect{parseURL(r.fake.URL)}}, []string{r.fake.Types.Small}, setup)
	require.NoError(t, err)
	return r
}

// control starts a controller, which alone reaches the bucket's emulator directly.
func (r *rig) control(opts runner.Options) controller {
	opts.Providers, opts.Bucket, opts.BucketClient = []drivers.Provider{r.provider}, r.storage.url, r.emulated.Bucket
	return startController(r.T, opts)
}

func (r *rig) boot(ctx context.Context, fake *fakecloud.Cloud, vm fakecloud.VM) {
	r.turn.Lock()
	defer r.turn.Unlock()
	if ctx.Err() != nil {
		return
	}
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(parseURL(fake.MetadataURL(vm.ID))))
	r.cloud.metadata(mux, vm)
	metadata := httptest.NewServer(mux)
	defer metadata.Close()

	hosts := append([]string{r.cloud.computeHost}, r.storage.hosts...)
	services := httptest.NewUnstartedServer(r.services(fake))
	services.TLS = &tls.Config{Certificates: []tls.Certificate{selfSigned(hosts)}}
	services.StartTLS()
	defer services.Close()

	dir, _ := os.MkdirTemp(r.dir, "")
	script := fmt.Sprintf("echo %s >/etc/machine\nprintf '%s metadata.google.internal\\n%s %s\\n' >>/etc/hosts\ncat >/etc/ssl/certs/ca-certificates.crt <<END\n%sEND\n%s",
		vm.Name, metadataAddress, serviceAddress, strings.Join(hosts, " "),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: services.Certificate().Raw}), r.cloud.prepare(vm))
	g, err := r.snapshot.resume(ctx, dir, script, map[string]net.Addr{
		metadataAddress + ":80": metadata.Listener.Addr(), wireServerAddress + ":80": metadata.Listener.Addr(), serviceAddress + ":443": services.Listener.Addr(),
	})
	if err != nil {
		assert.Error(r, ctx.Err(), "resuming a guest: %v", err)
		return
	}
	r.current.Store(g)
	<-g.exited
	r.consoles[vm.ID] = g.console()
	r.Logf("console of %s:\n%s", vm.Name, g.console())
	fake.End(vm.ID, fakecloud.PoweredOff)
}

// services is the compute API, and a bucket that admits only the identity that the metadata service hands out.
func (r *rig) services(fake *fakecloud.Cloud) http.Handler {
	compute := httputil.NewSingleHostReverseProxy(parseURL(fake.URL))
	bucket := &httputil.ReverseProxy{Rewrite: r.storage.toEmulator, ErrorLog: log.New(io.Discard, "", 0)}
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.Host == r.cloud.computeHost:
			compute.ServeHTTP(w, request)
		case assert.True(r, r.storage.authorized(request), "%s %s %v", request.Method, request.URL, request.Header):
			bucket.ServeHTTP(w, request)
		default:
			w.WriteHeader(http.StatusForbidden)
		}
	})
}

func (r *rig) pressPowerButton() {
	_, err := r.current.Load().command("system_powerdown")
	assert.NoError(r, err)
}

// awaitEnd waits until no VM costs money, and returns them all.
func (r *rig) awaitEnd() []fakecloud.VM {
	require.Eventually(r, func() bool {
		return !slices.ContainsFunc(r.fake.VMs(), func(vm fakecloud.VM) bool { return vm.Billed })
	}, patience, time.Second)
	return r.fake.VMs()
}

func (r *rig) console(vm fakecloud.VM) string {
	r.turn.Lock() // its guest has exited
	defer r.turn.Unlock()
	return r.consoles[vm.ID]
}

// redirect sends a driver's every request to the fake, while its user-data keeps the cloud's real addresses.
type redirect struct{ to *url.URL }

func (r redirect) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.URL.Scheme, request.URL.Host = r.to.Scheme, r.to.Host
	return http.DefaultTransport.RoundTrip(request)
}

func parseURL(text string) *url.URL { return must(url.Parse(text)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func selfSigned(hosts []string) tls.Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "tests"}, DNSNames: hosts, IsCA: true, BasicConstraintsValid: true,
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(2 * patience),
	}
	return tls.Certificate{Certificate: [][]byte{must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))}, PrivateKey: key}
}
