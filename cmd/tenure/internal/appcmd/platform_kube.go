//go:build !nocloud

package appcmd

import "github.com/tenure/tenure/planner/heal/kube"

func init() { platforms["deployment"] = kube.Open }
