// Package boot writes the user-data script that starts Tenure's agent on a cloud's instance.
//
// The script needs a POSIX shell, coreutils, sed and curl 7.75. Tests confine it
// with two variables: TENURE_ROOT stands for "/", and TENURE_METADATA_URL for
// the cloud's metadata service.
package boot

import (
	_ "embed"
	"fmt"
	"regexp"
	"strings"
	"text/template"
	"time"

	"github.com/tenure/tenure/drivers"
)

// Grace is the time that the agent has, after an instance's MaxLifetime, to
// save its work before the instance ends regardless.
const Grace = 2 * time.Minute

// A Machine is what the script must know of the instance beyond its spec.
type Machine struct {
	Cloud  string // "aws", "gcp" or "azure"
	Region string // of an S3 bucket whose URL names none
	Arch   string
	Setup  string // the user's shell code
	// DeleteURL is where the instance deletes itself, with a token for
	// DeleteAudience. It is empty where powering off frees everything.
	DeleteURL, DeleteAudience string
}

var clouds = map[string]struct{ metadata, bucketScheme string }{
	"aws":   {"http://169.254.169.254", "s3"},
	"gcp":   {"http://metadata.google.internal", "gs"},
	"azure": {"http://169.254.169.254", "azblob"},
}

var (
	//go:embed boot.sh.tmpl
	scriptText string
	// A checkout on Windows may have given the file carriage returns.
	script = template.Must(template.New("boot").Funcs(template.FuncMap{"quote": quote}).Parse(strings.ReplaceAll(scriptText, "\r", "")))

	checksum = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

func quote(s string) (string, error) {
	if strings.ContainsRune(s, 0) {
		return "", fmt.Errorf("%q holds a NUL", s)
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'", nil
}

// Script returns the user-data for a launch. Without a bucket in the spec, the
// instance idles until its lifetime is over. Errors wrap drivers.ErrInvalid.
func Script(spec drivers.LaunchSpec, machine Machine) (string, error) {
	text, err := render(spec, machine)
	if err != nil {
		return "", fmt.Errorf("%w: %w", drivers.ErrInvalid, err)
	}
	return text, nil
}

func render(spec drivers.LaunchSpec, machine Machine) (string, error) {
	data := struct {
		drivers.LaunchSpec
		Machine
		Metadata, SHA256 string
		Source           source
		Deadline         int64 // seconds
	}{LaunchSpec: spec, Machine: machine, Metadata: clouds[machine.Cloud].metadata}

	lifetime := spec.MaxLifetime
	if spec.Boot.Bucket != "" {
		agent := spec.Boot.Agents[machine.Arch]
		data.SHA256 = strings.ToLower(agent.SHA256)
		if agent.Key == "" || !checksum.MatchString(data.SHA256) {
			return "", fmt.Errorf("%s needs a tenure-agent for linux/%s, with its SHA-256", spec.Market.Type, machine.Arch)
		}
		var err error
		if data.Source, err = locate(spec.Boot.Bucket, agent.Key, machine); err != nil {
			return "", err
		}
		lifetime += Grace
	}
	if spec.MaxLifetime > 0 {
		data.Deadline = int64((lifetime + time.Second - 1) / time.Second)
	}
	var text strings.Builder
	err := script.Execute(&text, data)
	return text.String(), err
}
