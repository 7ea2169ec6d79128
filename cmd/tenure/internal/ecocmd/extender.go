//go:build !nocloud

package ecocmd

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/tenure/tenure/cmd/tenure/internal/cli"
	"github.com/tenure/tenure/sched/eco/extender"
)

type extenderFlags struct {
	files                     fleetFlags
	listen, label, kubeconfig string
	inCluster                 bool
}

func extenderCommand() *cobra.Command {
	var f extenderFlags
	cmd := &cobra.Command{
		Use:   "extender --fleet FILE",
		Short: "Serve a kube-scheduler extender that favours efficient nodes",
		Long: `Serve a kube-scheduler extender, with the prioritize verb, that steers Pods to the
fullest node of the most efficient class. Nodes name their class in a label.
Without --kubeconfig or --in-cluster it cannot see how full nodes are.`,
		Example: `  kubectl label node worker-1 tenure/host-class=epyc
  tenure eco extender --fleet fleet.csv --kubeconfig ~/.kube/config`,
		Args: cobra.NoArgs,
		RunE: f.run,
	}
	f.files.define(cmd)
	cmd.Flags().StringVar(&f.listen, "listen", "127.0.0.1:8888", "`ADDRESS` to serve on, without authentication")
	cmd.Flags().StringVar(&f.label, "label", extender.DefaultLabel, "node label that names the class")
	cmd.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "watch the Pods of the cluster in this `FILE`")
	cmd.Flags().BoolVar(&f.inCluster, "in-cluster", false, "watch Pods with this Pod's service account")
	cmd.MarkFlagsMutuallyExclusive("kubeconfig", "in-cluster")
	return cmd
}

func (f *extenderFlags) run(cmd *cobra.Command, _ []string) error {
	hosts, err := f.files.read()
	if err != nil {
		return err
	}
	opts := extender.Options{Label: f.label, Logger: cli.Logger(cmd)}
	if f.kubeconfig == "" && !f.inCluster {
		opts.Logger.Warn("no --kubeconfig or --in-cluster: every node counts as empty")
	} else if opts.BusyMilliCPU, err = f.watch(cmd.Context()); err != nil {
		return err
	}
	handler, err := extender.New(classesOf(hosts), opts)
	if err != nil {
		return cli.BadInput(fmt.Errorf("%s: %w", f.files.fleet, err))
	}
	listener, err := net.Listen("tcp", f.listen)
	if err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "listening on http://%s\n", listener.Addr())
	server := &http.Server{Handler: handler, ReadTimeout: time.Minute}
	// A score that is cut off costs nothing: the scheduler goes on without it.
	defer context.AfterFunc(cmd.Context(), func() { server.Close() })()
	if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

func (f *extenderFlags) watch(ctx context.Context) (func(string) int64, error) {
	load := rest.InClusterConfig
	if !f.inCluster {
		load = func() (*rest.Config, error) { return clientcmd.BuildConfigFromFlags("", f.kubeconfig) }
	}
	config, err := load()
	if err != nil {
		return nil, cli.BadInput(err)
	}
	return extender.WatchPods(ctx, config)
}
