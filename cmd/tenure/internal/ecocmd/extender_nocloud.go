//go:build nocloud

package ecocmd

import (
	"errors"

	"github.com/spf13/cobra"
)

func extenderCommand() *cobra.Command {
	return &cobra.Command{
		Use:                "extender",
		Short:              "Serve a kube-scheduler extender (not in this build)",
		DisableFlagParsing: true,
		RunE: func(*cobra.Command, []string) error {
			return errors.New("this tenure was built with -tags nocloud, which leaves Kubernetes out")
		},
	}
}
