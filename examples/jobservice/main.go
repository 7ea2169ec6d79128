// Jobservice lets tenants call Go functions of this binary over HTTP, and runs
// the calls on instances that may be revoked. Each tenant is one job with its
// own spending limit; all share four instances, and take fair turns on them.
//
//	go run ./examples/jobservice &
//	curl -d 600851475143 localhost:8080/acme/factor   # {"call": "c1"}
//	curl localhost:8080/acme/c1                       # {"state": "succeeded", "result": "[71 839 1471 6857]"}
//
// It does not authenticate. Stop and start it at any time: the calls go on.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"time"

	"golang.org/x/sync/errgroup"
)

func main() {
	if len(os.Args) == 3 && os.Args[1] == callArgument {
		if err := call(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	address := flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	dir := flag.String("dir", "jobservice", "the folder for the state and the results")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err = serve(ctx, listener, *dir)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func serve(ctx context.Context, listener net.Listener, dir string) error {
	s, err := newService(ctx, dir)
	if err != nil {
		return err
	}
	defer s.runner.Close()
	server := &http.Server{Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return s.control(ctx) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Shutdown(context.WithoutCancel(ctx))
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
