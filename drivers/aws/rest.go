package aws

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
)

// A signedRequest is one of the few reads outside EC2, which do without an SDK module each.
type signedRequest struct {
	service, region, method, path, body string
	header                              http.Header
}

func (p *Provider) send(ctx context.Context, r signedRequest) ([]byte, error) {
	client := p.ec2.Options()
	endpoint := "https://" + r.service + "." + r.region + ".amazonaws.com"
	if strings.HasPrefix(r.region, "cn-") {
		endpoint += ".cn"
	}
	endpoint = strings.TrimSuffix(cmp.Or(aws.ToString(client.BaseEndpoint), endpoint), "/")
	request, err := http.NewRequestWithContext(ctx, r.method, endpoint+r.path, strings.NewReader(r.body))
	if err != nil {
		return nil, err
	}
	digest := fmt.Sprintf("%x", sha256.Sum256([]byte(r.body)))
	request.Header = r.header
	request.Header.Set("X-Amz-Content-Sha256", digest)
	if client.Credentials == nil {
		return nil, errors.New("no credentials")
	}
	credentials, err := client.Credentials.Retrieve(ctx)
	if err == nil {
		err = v4.NewSigner().SignHTTP(ctx, credentials, request, digest, r.service, r.region, time.Now())
	}
	if err != nil {
		return nil, err
	}
	response, err := client.HTTPClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", r.service, response.Status)
	}
	return io.ReadAll(response.Body)
}
