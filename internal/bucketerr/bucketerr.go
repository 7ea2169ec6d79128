// Package bucketerr tells a missing object from a bucket that cannot be asked.
package bucketerr

import (
	"regexp"

	"gocloud.dev/gcerrors"
)

// gocloud.dev also gives NotFound for a failed DNS look-up on Azure, a 403 on
// GCS, a redirect on S3 and a missing bucket. They are known by their text,
// since their types would link the clouds' SDKs into every program.
var aboutTheBucket = regexp.MustCompile(`no such host|googleapi: (Error|got HTTP response code) 403|StatusCode: 301|` +
	`NoSuchBucket|bucket doesn't exist|ContainerNotFound`)

// Missing reports whether err is the bucket's own word that it has no such object.
func Missing(err error) bool {
	return gcerrors.Code(err) == gcerrors.NotFound && !aboutTheBucket.MatchString(err.Error())
}
