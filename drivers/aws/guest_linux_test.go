package aws_test

import (
	"net/http"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"

	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

func TestUserData(t *testing.T) {
	driver.UserData(t, cloudtest.Storage{
		At:         func(address string) (string, []string) { return "s3://jobs?endpoint=http://" + address, nil },
		AgentPath:  "/jobs/a%20b/agent",
		Authorized: signedAsTheSDKWould,
	})
}

func signedAsTheSDKWould(r *http.Request) bool {
	const payload = "UNSIGNED-PAYLOAD"
	at, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date"))
	twin, _ := http.NewRequest(r.Method, "http://"+r.Host+r.RequestURI, nil)
	twin.Header.Set("X-Amz-Content-Sha256", payload)
	role := sdk.Credentials{AccessKeyID: fakecloud.GuestKeyID, SecretAccessKey: fakecloud.GuestSecret, SessionToken: fakecloud.GuestToken}
	err := v4.NewSigner().SignHTTP(r.Context(), role, twin, payload, "s3", "us-east-1", at, func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
	return err == nil && twin.Header.Get("Authorization") == r.Header.Get("Authorization")
}

func TestEndToEnd(t *testing.T) { driver.EndToEnd(t) }

func BenchmarkScale(b *testing.B) { driver.Scale(b) }
