// Package boot writes the user-data script that starts Tenure's agent on a cloud's instance.
//
// The script needs a POSIX shell, coreutils, sed and curl (7.87 for S3). Tests confine it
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
	"github.com/tenure/tenure/internal/wire"
)

// Grace is the time that the agent has, after an instance's MaxLifetime, to
// save its work before the instance ends regardless.
const Grace = 2 * time.Minute

const (
	// stopTimeout is how long a shutdown waits for the agent. systemd's default would cut Grace short.
	stopTimeout = Grace + 30*time.Second
	// patience is when an unfinished boot uploads its log. The controller waits for 15 minutes from the launch.
	patience = 10 * time.Minute
)

// A Machine is what the script must know of the instance beyond its spec.
type Machine struct {
	Cloud  string // "aws", "gcp" or "azure"
	Region string // of an S3 bucket whose URL names none
	Arch   string
	Setup  string // the user's shell code
	// DeleteURL is where the instance deletes itself, with a token for
	// DeleteAudience. It is empty where powering off frees everything.
	DeleteURL, DeleteAudience string
	// Identity is the resource ID of the managed identity, on Azure.
	Identity string
}

var clouds = map[string]struct{ metadata, bucketScheme string }{
	"aws":   {"http://169.254.169.254", "s3"},
	"gcp":   {"http://metadata.google.internal", "gs"},
	"azure": {"http://169.254.169.254", "azblob"},
}

var (
	//go:embed boot.sh.tmpl
	bootText string
	//go:embed bucket.sh.tmpl
	bucketText string
	//go:embed packages.sh.tmpl
	packagesText string

	// padding is comments and indentation, which would take the setup script's
	// room in EC2's user-data, and the carriage returns of a checkout on Windows.
	padding = regexp.MustCompile(`(?m)^\t*# .*\n|^\t+|\r`)
	script  = template.Must(template.New("boot").Funcs(template.FuncMap{"quote": quote}).
		Parse(padding.ReplaceAllString(bootText+bucketText+packagesText, "")))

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
		Agent, Log       source
		// These are in seconds.
		Deadline, StopTimeout, Patience int64
	}{
		LaunchSpec: spec, Machine: machine, Metadata: clouds[machine.Cloud].metadata,
		StopTimeout: int64(stopTimeout.Seconds()), Patience: int64(patience.Seconds()),
	}

	lifetime := spec.MaxLifetime
	if spec.Boot.Bucket != "" {
		agent := spec.Boot.Agents[machine.Arch]
		data.SHA256 = strings.ToLower(agent.SHA256)
		if agent.Key == "" || !checksum.MatchString(data.SHA256) {
			return "", fmt.Errorf("%s needs a tenure-agent for linux/%s, with its SHA-256", spec.Market.Type, machine.Arch)
		}
		var err error
		if data.Agent, err = locate(spec.Boot.Bucket, agent.Key, machine); err != nil {
			return "", err
		}
		if data.Log, err = locate(spec.Boot.Bucket, wire.BootLogKey(spec.Boot.Prefix), machine); err != nil {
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
