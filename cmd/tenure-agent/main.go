// Command tenure-agent runs tasks on an instance for a controller that it meets
// in a bucket. An instance's user-data starts it, and ends the instance when it exits.
//
//	tenure-agent --bucket URL --prefix P --dir D --notice aws|gcp|azure|none
//
// It exits with 0 when it has been idle for as long as the controller allows,
// and after last checkpoints on SIGTERM or at --max-lifetime; with 1 on a
// failure; and with 2 on bad usage. Built with -tags nocloud, it opens only
// file:// buckets.
package main

import (
	"context"
	"crypto/x509"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/tenure/tenure/internal/agent"
	"github.com/tenure/tenure/internal/units"
)

func main() {
	useFallbackRoots()
	os.Exit(run(os.Args[1:], os.Stderr))
}

func run(args []string, stderr io.Writer) int {
	opts := agent.Options{Logger: slog.New(slog.NewTextHandler(stderr, nil))}
	flags := flag.NewFlagSet("tenure-agent", flag.ContinueOnError)
	flags.SetOutput(stderr)
	bucket := flags.String("bucket", "", "`URL` of the bucket shared with the controller (required)")
	flags.StringVar(&opts.Prefix, "prefix", "", "`prefix` of this instance's objects in the bucket")
	flags.StringVar(&opts.Dir, "dir", "", "`folder` for the tasks' files (required)")
	flags.StringVar(&opts.InImage, "in-image", "", "container `image` that the agent itself runs in")
	cloud := flags.String("notice", "none", "`cloud` whose revocation notice to ask for every second: aws, gcp, azure or none")
	metadataURL := flags.String("metadata-url", "", "`URL` of the metadata service, without a path (default: the cloud's)")
	flags.Func("max-lifetime", "exit within this `duration`; last checkpoints begin a tenth earlier, and at most two minutes (default: no limit)", func(text string) (err error) {
		opts.MaxLifetime, err = units.ParseDuration(text)
		if opts.MaxLifetime < 0 {
			return errors.New("it is negative")
		}
		return err
	})
	switch err := flags.Parse(args); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil:
		return 2
	case *bucket == "" || opts.Dir == "" || flags.NArg() > 0:
		fmt.Fprintln(stderr, "tenure-agent needs --bucket and --dir, and takes no arguments")
		flags.Usage()
		return 2
	}

	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	var err error
	if opts.Notice, err = agent.WatchNotice(ctx, *cloud, *metadataURL, opts.Logger); err != nil {
		fmt.Fprintln(stderr, "tenure-agent:", err)
		return 2
	}
	if err := agent.Serve(ctx, *bucket, opts); err != nil {
		fmt.Fprintln(stderr, "tenure-agent:", err)
		return 1
	}
	return 0
}

// useFallbackRoots lets the agent reach its bucket from a container image that
// has no root certificates, given a bundle beside the executable.
func useFallbackRoots() {
	self, _ := os.Executable()
	bundle, _ := os.ReadFile(filepath.Join(filepath.Dir(self), "ca-certificates.crt"))
	if roots := x509.NewCertPool(); self != "" && roots.AppendCertsFromPEM(bundle) {
		x509.SetFallbackRoots(roots)
	}
}
