package shell

import (
	"fmt"
	"io"
	"maps"
	"sync"
	"time"

	"gocloud.dev/blob"
	"golang.org/x/sync/singleflight"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/internal/fleet"
	"github.com/tenure/tenure/spot/checkpoint"
	"github.com/tenure/tenure/spot/internal/core"
)

// A Site is where jobs run: some providers, their clock and a bucket.
type Site struct {
	*fleet.Site
	Bucket      *blob.Bucket
	Checkpoints *checkpoint.Store
	// Opened is what Close closes.
	Opened []io.Closer

	destinationsMu sync.Mutex
	destinations   map[string]artifact.Destination
}

// Close frees what was opened for the site.
func (s *Site) Close() {
	for _, closer := range s.Opened {
		_ = closer.Close() // everything has been written by now
	}
}

// At implements core.Clock for a Core that has no other site.
func (s *Site) At(string) fleet.Time { return s.Now() }

// Covers returns an error if a job holds an instance of a provider that the site lacks.
func (s *Site) Covers(leases []*core.LeaseRecord) error {
	for _, l := range leases {
		if name := l.Spec.Market.Provider; l.Held() && s.Provider(name) == nil {
			return fmt.Errorf("the job has instances on the provider %q, which is not given", name)
		}
	}
	return nil
}

// sites are those that a controller has opened, by their address's key.
type sites struct {
	opening singleflight.Group
	mu      sync.Mutex
	open    map[string]*Site
}

func (s *sites) get(key string) *Site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open[key]
}

func (s *sites) all() map[string]*Site {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.open)
}

// obtain opens a site once, and lets a slow one hold up no other.
func (s *sites) obtain(key string, open func() (*Site, error)) (*Site, error) {
	_, err, _ := s.opening.Do(key, func() (any, error) {
		if s.get(key) != nil {
			return nil, nil
		}
		site, err := open()
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.open[key] = site
		}
		return nil, err
	})
	return s.get(key), err
}

func (s *sites) close() {
	for _, site := range s.all() {
		site.Close()
	}
}

// A clock reads each site's time, with one wall time for all.
type clock struct {
	*sites
	wall time.Time
}

func (s *sites) clock() clock { return clock{s, time.Now()} }

func (c clock) At(site string) fleet.Time {
	return fleet.Time{Wall: c.wall, Market: c.get(site).Now().Market}
}
