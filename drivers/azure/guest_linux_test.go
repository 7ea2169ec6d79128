package azure_test

import (
	"net/http"
	"testing"

	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

func TestUserData(t *testing.T) {
	driver.UserData(t, cloudtest.Storage{
		At: func(address string) (string, []string) {
			return "azblob://jobs?storage_account=store&protocol=http&localemu=true&domain=" + address, nil
		},
		AgentPath: "/store/jobs/a%20b/agent",
		ClientID:  fakecloud.GuestKeyID,
		Authorized: func(r *http.Request) bool {
			return r.Header.Get("Authorization") == "Bearer "+fakecloud.GuestToken+" for https://storage.azure.com/" && r.Header.Get("X-Ms-Version") != ""
		},
	})
}

func TestEndToEnd(t *testing.T) { driver.EndToEnd(t) }

func BenchmarkScale(b *testing.B) { driver.Scale(b) }
