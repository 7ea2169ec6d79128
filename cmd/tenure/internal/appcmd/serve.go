package appcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/planner/heal/server"
)

func serveCommand() *cobra.Command {
	var flags managerFlags
	var opts server.Options
	var address, tokenFile, certificate, key string
	var orchestrate bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Serve the planner over HTTP",
		Long: `Serve the Model Manager's routes under /mm. Off loopback, a token is required.

With --orchestrate, an application posted to /apps is run as "app up" would run
it, so whoever has the token can run commands on this machine.`,
		Example: `  tenure app serve
  tenure app serve --orchestrate --token-file token
  tenure app serve --listen :8443 --token-file token --host planner.example.com --tls-cert cert.pem --tls-key key.pem`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if opts.Token, err = readToken(tokenFile); err != nil {
				return cli.BadInput(err)
			}
			bind, err := net.ResolveTCPAddr("tcp", address)
			switch {
			case err != nil:
				return cli.BadInput(fmt.Errorf("--listen: %w", err))
			case opts.Token == "" && !bind.IP.IsLoopback():
				return cli.BadInput(fmt.Errorf("%s is not a loopback address, so it needs --token-file", address))
			case opts.Token == "" && orchestrate:
				return cli.BadInput(errors.New("--orchestrate runs posted commands, so it needs --token-file"))
			case orchestrate:
				if opts.Orchestrator, err = flags.manager(cmd, nil); err != nil {
					return err
				}
			default:
				cli.WarnUnused(cmd, "without --orchestrate", "health")
			}
			opts.Logger = cli.Logger(cmd)
			handler, err := server.New(opts)
			if err != nil {
				return err
			}
			defer handler.Close()
			return serve(cmd, bind, handler, certificate, key)
		},
	}
	flags.addSupervision(cmd)
	flags.health.Define(cmd)
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:8080", "the `address` to listen on")
	cmd.Flags().StringVar(&tokenFile, "token-file", "", "a `file` with the bearer token that every request must carry")
	cmd.Flags().StringArrayVar(&opts.Hosts, "host", nil, "a `name` by which clients call the server, besides localhost and IP addresses (repeatable)")
	cmd.Flags().BoolVar(&orchestrate, "orchestrate", false, "run the applications that are posted to /apps")
	cmd.Flags().StringVar(&certificate, "tls-cert", "", "serve HTTPS with the certificate in this `file`")
	cmd.Flags().StringVar(&key, "tls-key", "", "the `file` with the certificate's key")
	cmd.MarkFlagsRequiredTogether("tls-cert", "tls-key")
	return cmd
}

func readToken(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return input.File(path, func(r io.Reader) (string, error) {
		text, err := input.ReadAll(r, 4096)
		token := strings.TrimSpace(string(text))
		if err == nil && len(strings.Fields(token)) != 1 {
			err = errors.New("the file must hold the token and nothing else")
		}
		return token, err
	})
}

func serve(cmd *cobra.Command, bind *net.TCPAddr, handler http.Handler, certificate, key string) error {
	listener, err := net.ListenTCP("tcp", bind)
	if err != nil {
		return err
	}
	defer listener.Close()
	web := &http.Server{Handler: handler, ReadHeaderTimeout: 10 * time.Second, ReadTimeout: time.Minute, IdleTimeout: 2 * time.Minute}
	failed := make(chan error, 1)
	if certificate == "" {
		fmt.Fprintf(cmd.ErrOrStderr(), "listening on http://%s\n", listener.Addr())
		go func() { failed <- web.Serve(listener) }()
	} else {
		fmt.Fprintf(cmd.ErrOrStderr(), "listening on https://%s\n", listener.Addr())
		go func() { failed <- web.ServeTLS(listener, certificate, key) }()
	}
	select {
	case err := <-failed:
		return err
	case <-cmd.Context().Done():
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if web.Shutdown(ctx) != nil {
		return web.Close()
	}
	return nil
}
