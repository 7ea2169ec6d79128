package boot

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"
)

// A source is where curl or cp finds an object.
type source struct {
	Scheme   string
	Location string // a URL; a URL's path for gs; a file's path for file
	Upload   string // the path to which to post it, for gs
	Region   string // for s3
}

// controllerOnly are bucket settings that name the controller's own credentials.
var controllerOnly = []string{"profile", "web_identity_token_file", "role_external_id", "private_key_path", "secret_key_path"}

// locate resolves a key as gocloud.dev/blob would, since the instance has no such library yet.
func locate(bucket, key string, machine Machine) (source, error) {
	u, err := url.Parse(bucket)
	if err != nil {
		return source{}, fmt.Errorf("bucket: %w", errors.Unwrap(err)) // without the URL, which may hold a password
	}
	query := u.Query()
	if endpoint, err := url.Parse(query.Get("endpoint")); u.User != nil || err == nil && endpoint.User != nil {
		return source{}, errors.New("the bucket's URL goes into user-data, so it must not hold credentials")
	}
	for _, setting := range controllerOnly {
		if query.Has(setting) {
			return source{}, fmt.Errorf("instances cannot use the bucket's setting %q; give the controller its credentials in the environment", setting)
		}
	}
	native := clouds[machine.Cloud].bucketScheme
	bySetup := machine.Setup != "" && (u.Scheme == "s3" || u.Scheme == "file")
	if u.Scheme != native && !bySetup {
		return source{}, fmt.Errorf("instances on %s cannot reach a %s:// bucket; use %s://, or a setup script that gives access to an s3:// or file:// one",
			machine.Cloud, u.Scheme, native)
	}

	key = query.Get("prefix") + key
	switch u.Scheme {
	case "s3":
		return locateInS3(u.Host, key, query, machine.Region)
	case "gs":
		objects := "/storage/v1/b/" + escape(u.Host) + "/o"
		return source{
			Scheme: u.Scheme, Location: objects + "/" + escape(key) + "?alt=media",
			Upload: "/upload" + objects + "?name=" + escape(key) + "&uploadType=media",
		}, nil
	case "azblob":
		return locateInAzure(u.Host, key, query)
	}
	return source{Scheme: u.Scheme, Location: path.Join(u.Path, key)}, nil
}

func locateInS3(bucket, key string, query url.Values, region string) (source, error) {
	region = cmp.Or(query.Get("region"), region)
	if region == "" {
		return source{}, errors.New("the bucket's URL needs ?region=")
	}
	domain := "amazonaws.com"
	if strings.HasPrefix(region, "cn-") {
		domain += ".cn"
	}
	// The bucket goes in the path, which also works for names with dots and for S3's imitators.
	endpoint := cmp.Or(query.Get("endpoint"), "s3."+region+"."+domain)
	if !strings.Contains(endpoint, "://") {
		endpoint = "https://" + endpoint
	}
	return source{Scheme: "s3", Region: region, Location: strings.TrimSuffix(endpoint, "/") + "/" + escapePath(bucket+"/"+key)}, nil
}

func locateInAzure(container, key string, query url.Values) (source, error) {
	account := query.Get("storage_account")
	if account == "" {
		return source{}, errors.New("the bucket's URL needs ?storage_account=")
	}
	domain := cmp.Or(query.Get("domain"), "blob.core.windows.net")
	host := escape(account) + "." + domain
	if emulated, _ := strconv.ParseBool(query.Get("localemu")); emulated {
		host = domain + "/" + escape(account)
	}
	return source{Scheme: "azblob", Location: cmp.Or(query.Get("protocol"), "https") + "://" + host + "/" + escapePath(container+"/"+key)}, nil
}

// escape leaves only unreserved characters, as S3's signatures require.
func escape(s string) string { return strings.ReplaceAll(url.QueryEscape(s), "+", "%20") }

func escapePath(s string) string { return strings.ReplaceAll(escape(s), "%2F", "/") }
