package link

import (
	"context"
	"io"
	"path"
	"strings"

	"gocloud.dev/blob"

	"github.com/tenure/tenure/internal/wire"
)

func isBootLog(key string) bool { return key == wire.BootLogKey(path.Dir(key)+"/") }

// BootLogEnd returns, on one line, the end of what a failed boot has left. It is "" if that cannot be read.
func (m Mailbox) BootLogEnd(ctx context.Context, instancePrefix string) string {
	const lastLines, lastBytes = 3, 500
	text, _ := m.Bucket.ReadAll(ctx, wire.BootLogKey(instancePrefix))
	lines := strings.FieldsFunc(string(text[max(len(text)-lastBytes, 0):]), func(r rune) bool { return r < ' ' && r != '\t' })
	return strings.ToValidUTF8(strings.Join(lines[max(len(lines)-lastLines, 0):], "; "), "")
}

// CopyBootLogs writes the boot logs of the instances under prefix, each to the
// writer that to returns for its launch ID.
func CopyBootLogs(ctx context.Context, bucket *blob.Bucket, prefix string, to func(launchID string) io.Writer) error {
	return each(ctx, bucket, prefix, func(key string) error {
		if !isBootLog(key) {
			return nil
		}
		return bucket.Download(ctx, key, to(path.Base(path.Dir(key))), nil)
	})
}
