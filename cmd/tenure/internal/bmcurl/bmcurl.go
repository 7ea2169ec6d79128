// Package bmcurl opens the management controllers that a command line names.
package bmcurl

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"strconv"

	"github.com/tenure/tenure/sched/health/bmc"
)

// A Controller is a poller with the name of its machine.
type Controller struct {
	Name string
	bmc.Poller
}

// Open takes ipmi://, ipmi://USER@HOST or https://USER@HOST, with the password in TENURE_BMC_PASSWORD.
// The name defaults to the host. If caFile is set, Redfish trusts only its certificates.
func Open(name, source, caFile string, logger *slog.Logger) (Controller, error) {
	u, err := url.Parse(source)
	if err != nil { // its text may hold a password
		return Controller{}, errors.New("a controller's address must be ipmi://USER@HOST or https://USER@HOST")
	}
	if _, set := u.User.Password(); set {
		return Controller{}, errors.New("give the password in TENURE_BMC_PASSWORD, not in the address")
	}
	c := Controller{Name: cmp.Or(name, u.Host, "localhost")}
	logger = logger.With("machine", c.Name)
	user, password := u.User.Username(), os.Getenv("TENURE_BMC_PASSWORD")
	switch u.Scheme {
	case "ipmi":
		port, _ := strconv.Atoi(u.Port())
		c.Poller = bmc.IPMI{Host: u.Hostname(), Port: port, User: user, Password: password, Logger: logger}
	case "http", "https":
		client, err := trusting(caFile, u.Hostname())
		c.Poller = bmc.Redfish{URL: u.Scheme + "://" + u.Host, User: user, Password: password, Client: client, Logger: logger}
		return c, err
	default:
		return c, fmt.Errorf("%s:// is not ipmi:// or https://", u.Scheme)
	}
	return c, nil
}

func trusting(caFile, host string) (*http.Client, error) {
	if caFile == "" {
		return http.DefaultClient, nil
	}
	trusted, err := os.ReadFile(caFile)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(trusted) {
		return nil, fmt.Errorf("%s: no PEM certificate", caFile)
	}
	config := &tls.Config{InsecureSkipVerify: true} // VerifyConnection takes the place of the usual check
	config.VerifyConnection = func(state tls.ConnectionState) error {
		leaf := state.PeerCertificates[0]
		// A factory certificate seldom names the controller's address, so it is enough that the file has that very one.
		for block, rest := pem.Decode(trusted); block != nil; block, rest = pem.Decode(rest) {
			if bytes.Equal(block.Bytes, leaf.Raw) {
				return nil
			}
		}
		opts := x509.VerifyOptions{DNSName: host, Roots: roots, Intermediates: x509.NewCertPool()}
		for _, certificate := range state.PeerCertificates[1:] {
			opts.Intermediates.AddCert(certificate)
		}
		_, err := leaf.Verify(opts)
		return err
	}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config}}, nil
}
