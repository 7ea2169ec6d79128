//go:build linux

package machines

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strings"
	"testing"
	"time"

	azcloud "github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	azfake "github.com/Azure/azure-sdk-for-go/sdk/azcore/fake"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/sas"
	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/stretchr/testify/require"
	"google.golang.org/api/option"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/drivers/aws"
	"github.com/tenure/tenure/drivers/azure"
	"github.com/tenure/tenure/drivers/gcp"
	"github.com/tenure/tenure/drivers/internal/fakecloud"
	"github.com/tenure/tenure/internal/testbucket"
	"github.com/tenure/tenure/internal/testservice"
)

// A cloud is what a guest needs in order to pass for one of its VMs.
type cloud struct {
	name, scheme, computeHost string
	// ownEnd is how a VM stops costing money by itself.
	ownEnd  fakecloud.Cause
	fake    func(testing.TB, fakecloud.Options) *fakecloud.Cloud
	open    func(client *http.Client, types []string, setup string) (drivers.Provider, error)
	storage func(t *testing.T, emulated testbucket.Bucket, name string) storage
	// metadata adds to the fake's metadata service what a boot and the bucket's client ask for.
	metadata func(*http.ServeMux, fakecloud.VM)
	// prepare is a script that makes the guest boot as the cloud's own image does.
	prepare func(fakecloud.VM) string
}

// A storage puts an emulator behind the names of the cloud's own service.
type storage struct {
	url        string
	hosts      []string
	authorized func(*http.Request) bool
	toEmulator func(*httputil.ProxyRequest)
}

func answer(mux *http.ServeMux, replies map[string]string) {
	for pattern, body := range replies {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Metadata-Flavor", "Google") // by which its SDK knows Compute Engine; the others ignore it
			_, _ = io.WriteString(w, body)
		})
	}
}

var amazon = cloud{
	name: "aws", scheme: "s3", computeHost: "ec2.us-east-1.amazonaws.com", ownEnd: fakecloud.PoweredOff, fake: fakecloud.NewEC2,
	open: func(client *http.Client, types []string, setup string) (drivers.Provider, error) {
		config := sdk.Config{Region: "us-east-1", HTTPClient: client, Credentials: credentials.NewStaticCredentialsProvider("test", "test", "")}
		return aws.New(config, aws.Options{Types: types, Setup: setup, AdvisorURL: "http://advisor.invalid/advisor"})
	},
	storage: func(t *testing.T, _ testbucket.Bucket, name string) storage {
		const host = "s3.us-east-1.amazonaws.com"
		moto := testservice.Get(t, "TENURE_TEST_MOTO")
		return storage{
			url: "s3://" + name + "?region=us-east-1", hosts: []string{host, name + "." + host},
			authorized: func(r *http.Request) bool {
				return strings.Contains(r.Header.Get("Authorization"), "Credential="+fakecloud.GuestKeyID+"/") && r.Header.Get("X-Amz-Security-Token") == fakecloud.GuestToken
			},
			toEmulator: func(r *httputil.ProxyRequest) {
				r.SetURL(parseURL(moto + "/" + strings.TrimSuffix(strings.TrimSuffix(r.In.Host, host), ".")))
			},
		}
	},
	metadata: func(mux *http.ServeMux, vm fakecloud.VM) {
		const root = "GET /2021-03-23/"
		answer(mux, map[string]string{
			root + "user-data": vm.UserData, root + "meta-data/{$}": "instance-id\nlocal-hostname",
			root + "meta-data/instance-id": "i-" + vm.ID, root + "meta-data/local-hostname": vm.Name, "GET /2009-04-04/meta-data/instance-id": "i-" + vm.ID,
			root + "dynamic/instance-identity/{$}": "document", root + "dynamic/instance-identity": "document", root + "dynamic/instance-identity/document": `{"region": "us-east-1"}`,
		})
	},
	prepare: func(fakecloud.VM) string { return "" },
}

var google = cloud{
	name: "gcp", scheme: "gs", computeHost: "compute.googleapis.com", ownEnd: fakecloud.Deleted, fake: fakecloud.NewGCE,
	open: func(client *http.Client, types []string, setup string) (drivers.Provider, error) {
		return gcp.New(context.Background(), "demo", "us-central1", gcp.Options{Types: types, Setup: setup, Client: []option.ClientOption{option.WithHTTPClient(client)}})
	},
	storage: func(t *testing.T, _ testbucket.Bucket, name string) storage {
		emulator := parseURL(testservice.Get(t, "TENURE_TEST_GCS"))
		return storage{
			url: "gs://" + name, hosts: []string{"storage.googleapis.com"},
			authorized: func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer "+fakecloud.GuestToken },
			toEmulator: func(r *httputil.ProxyRequest) { r.SetURL(emulator) },
		}
	},
	metadata: func(mux *http.ServeMux, vm fakecloud.VM) {
		const root = "GET /computeMetadata/v1/"
		answer(mux, map[string]string{
			"GET /{$}": "computeMetadata/", root + "project/project-id": "demo", root + "project/attributes/": "{}",
			root + "instance/attributes/":                    string(must(json.Marshal(map[string]string{"startup-script": vm.UserData}))),
			root + "instance/service-accounts/default/email": vm.Identity,
		})
	},
	prepare: func(fakecloud.VM) string {
		return "touch /etc/cloud/cloud-init.disabled; systemctl start --no-block network-online.target google-startup-scripts"
	},
}

var microsoft = cloud{
	name: "azure", scheme: "azblob", computeHost: "management.azure.com", ownEnd: fakecloud.Deleted, fake: fakecloud.NewAzure,
	open: func(client *http.Client, types []string, setup string) (drivers.Provider, error) {
		opts := azure.Options{Types: types, Setup: setup, PricesURL: "http://prices.invalid/prices"}
		opts.Client.Transport, opts.Client.InsecureAllowCredentialWithHTTP = client, true
		opts.Client.Cloud.Services = map[azcloud.ServiceName]azcloud.ServiceConfiguration{azcloud.ResourceManager: {Endpoint: "https://management.azure.com", Audience: "manager"}}
		return azure.New(azure.Scope{Subscription: "sub", ResourceGroup: "jobs", Region: "eastus"}, &azfake.TokenCredential{}, opts)
	},
	storage: func(t *testing.T, emulated testbucket.Bucket, name string) storage {
		// Over HTTP Azurite takes no bearer token, so a signature stands in for the one that has been checked.
		var client *container.Client
		require.True(t, emulated.As(&client))
		signed, err := client.GetSASURL(sas.ContainerPermissions{Read: true, Create: true, Write: true, Delete: true, List: true}, time.Now().Add(2*patience), nil)
		require.NoError(t, err)
		emulator := parseURL(signed)
		emulator.Path = "/test"
		return storage{
			url: "azblob://" + name + "?storage_account=test", hosts: []string{"test.blob.core.windows.net"},
			authorized: func(r *http.Request) bool {
				return strings.TrimSuffix(r.Header.Get("Authorization"), "/") == "Bearer "+fakecloud.GuestToken+" for https://storage.azure.com"
			},
			toEmulator: func(r *httputil.ProxyRequest) {
				r.SetURL(emulator)
				r.Out.Header.Del("Authorization")
			},
		}
	},
	metadata: func(mux *http.ServeMux, vm fakecloud.VM) {
		answer(mux, map[string]string{
			"GET /metadata/instance": fmt.Sprintf(`{"compute": {"name": %q}}`, vm.Name), "POST /machine": "",
			"GET /machine/": "<GoalState><Incarnation>1</Incarnation><Container><ContainerId>c</ContainerId><RoleInstanceList>" +
				"<RoleInstance><InstanceId>i</InstanceId></RoleInstance></RoleInstanceList></Container></GoalState>",
		})
	},
	// Azure hands this file over on a disc. A terminal takes only short lines.
	prepare: func(vm fakecloud.VM) string {
		customData := regexp.MustCompile(`.{76}`).ReplaceAllString(base64.StdEncoding.EncodeToString([]byte(vm.UserData)), "$0\n")
		return `echo 'datasource_list: [Azure]' | tee /run/cloud-init/cloud.cfg >/etc/cloud/cloud.cfg.d/99-azure.cfg
mkdir -p /var/lib/cloud/seed/azure; cat >/var/lib/cloud/seed/azure/ovf-env.xml <<END
<Environment xmlns="http://schemas.dmtf.org/ovf/environment/1" xmlns:wa="http://schemas.microsoft.com/windowsazure">
<wa:ProvisioningSection><wa:LinuxProvisioningConfigurationSet><wa:HostName>` + vm.Name + `</wa:HostName><wa:UserName>tenure</wa:UserName>
<wa:CustomData>` + customData + `</wa:CustomData></wa:LinuxProvisioningConfigurationSet></wa:ProvisioningSection>
<wa:PlatformSettingsSection><wa:PlatformSettings/></wa:PlatformSettingsSection></Environment>
END`
	},
}
