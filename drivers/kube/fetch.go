package kube

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/tenure/tenure/drivers"
)

const agentPath = scratch + "/tenure-agent"

// fetchScript takes the agent's path and checksum, and a command that copies it
// to that path. It adds root certificates, which the task's image may lack.
const fetchScript = `set -e
agent=$1 checksum=$2
shift 2
if [ "${RCLONE_CONFIG_BUCKET_TYPE:-}" = azureblob ] && [ -n "${AZURE_STORAGE_KEY:-}" ]; then
	export RCLONE_CONFIG_BUCKET_ENV_AUTH=false RCLONE_CONFIG_BUCKET_KEY="$AZURE_STORAGE_KEY"
fi
"$@" "$agent"
if [ "$(sha256sum <"$agent")" != "$checksum  -" ]; then
	echo "tenure: the agent's checksum is wrong" >&2
	exit 1
fi
chmod 755 "$agent"
cp /etc/ssl/certs/ca-certificates.crt "${agent%/*}" || :`

// A fetch is how the init container gets the agent out of the bucket.
type fetch struct {
	command []string
	env     map[string]string
	folder  string // of a file:// bucket
}

// newFetch translates the bucket's URL for rclone, which finds the Pod's
// identity on every cloud as the SDKs do.
func newFetch(boot drivers.Boot, arch string) (fetch, error) {
	agent := boot.Agents[arch]
	if agent.Key == "" || agent.SHA256 == "" {
		return fetch{}, fmt.Errorf("the Pod needs a tenure-agent for linux/%s, with its SHA-256", arch)
	}
	u, err := url.Parse(boot.Bucket)
	if err != nil {
		return fetch{}, fmt.Errorf("bucket: %w", errors.Unwrap(err)) // without the URL, which may hold a password
	}
	query := u.Query()
	if endpoint, err := url.Parse(query.Get("endpoint")); u.User != nil || err == nil && endpoint.User != nil {
		return fetch{}, errors.New("the bucket's URL goes into the Pod, so it must not hold credentials")
	}
	f := fetch{command: []string{"/bin/sh", "-c", fetchScript, "fetch-agent", agentPath, strings.ToLower(agent.SHA256)}}
	key := query.Get("prefix") + agent.Key
	var remote map[string]string
	switch u.Scheme {
	case "file":
		f.folder, f.command = u.Path, append(f.command, "cp", "--", path.Join(u.Path, key))
		return f, nil
	case "s3":
		remote = map[string]string{"TYPE": "s3", "PROVIDER": "AWS", "REGION": query.Get("region")}
		if endpoint := query.Get("endpoint"); endpoint != "" {
			remote["PROVIDER"], remote["ENDPOINT"] = "Other", endpoint
		}
	case "gs":
		remote = map[string]string{"TYPE": "gcs"}
	case "azblob":
		account := query.Get("storage_account")
		if account == "" {
			return f, errors.New("the bucket's URL needs ?storage_account=")
		}
		remote = map[string]string{"TYPE": "azureblob", "ACCOUNT": account}
		if domain := query.Get("domain"); domain != "" {
			host := account + "." + domain
			if emulated, _ := strconv.ParseBool(query.Get("localemu")); emulated {
				host = domain + "/" + account
			}
			remote["ENDPOINT"] = cmp.Or(query.Get("protocol"), "https") + "://" + host
		}
	default:
		return f, fmt.Errorf("a Pod cannot reach a %s:// bucket", u.Scheme)
	}
	f.command = append(f.command, "rclone", "--config=", "copyto", "bucket:"+u.Host+"/"+key)
	f.env = map[string]string{"RCLONE_CONFIG_BUCKET_ENV_AUTH": "true"}
	for name, value := range remote {
		f.env["RCLONE_CONFIG_BUCKET_"+name] = value
	}
	return f, nil
}
