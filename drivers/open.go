package drivers

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
)

// OpenOptions are the settings that do not belong in a provider's URL.
type OpenOptions struct {
	// Dir is a folder in which a provider without a cloud behind it keeps its
	// records, so that they outlive the program.
	Dir string
	// Bucket is the URL of the jobs' bucket, if it is known. Offers price the transfer to it.
	Bucket string
	// Logger receives diagnostics; nil discards them.
	Logger *slog.Logger
}

// An Opener makes a Provider from a URL of the scheme it was registered for.
// It refuses query parameters that it does not know.
type Opener func(ctx context.Context, u *url.URL, opts OpenOptions) (Provider, error)

var (
	openersMu sync.RWMutex
	openers   = map[string]Opener{}
)

// Register makes Open use open for a URL scheme, in place of any earlier opener.
func Register(scheme string, open Opener) {
	openersMu.Lock()
	defer openersMu.Unlock()
	openers[scheme] = open
}

// Open returns the Provider that a URL such as "local://" or "aws://us-east-1"
// describes. The scheme's driver must be imported. If the Provider is an
// io.Closer, close it when done.
func Open(ctx context.Context, rawURL string, opts OpenOptions) (Provider, error) {
	u, err := url.Parse(rawURL)
	if err != nil {
		return nil, fmt.Errorf("%w: provider: %w", ErrInvalid, err)
	}
	openersMu.RLock()
	open, known := openers[u.Scheme], slices.Sorted(maps.Keys(openers))
	openersMu.RUnlock()
	if open == nil {
		return nil, fmt.Errorf("%w: no driver for provider %q (this program has %s://)",
			ErrInvalid, u.Redacted(), strings.Join(known, "://, "))
	}
	return open(ctx, u, opts)
}
