package gcp_test

import (
	"net/http"
	"testing"

	"github.com/tenure/tenure/drivers/internal/cloudtest"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
)

func TestUserData(t *testing.T) {
	driver.UserData(t, cloudtest.Storage{
		At: func(address string) (string, []string) {
			return "gs://jobs", []string{"STORAGE_EMULATOR_HOST=" + address}
		},
		AgentPath:  "/storage/v1/b/jobs/o/a%20b%2Fagent",
		Authorized: func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+fakecloud.GuestToken },
	})
}

func TestEndToEnd(t *testing.T) { driver.EndToEnd(t) }

func BenchmarkScale(b *testing.B) { driver.Scale(b) }
