package runner_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/spot"
)

// agentless needs an agent, and reports what its check was asked.
type agentless struct{ *sim }

func (agentless) HasAgent() bool { return false }

func (agentless) Check(_ context.Context, specs []drivers.LaunchSpec, count int) []drivers.Finding {
	return []drivers.Finding{{Subject: "quota", Verdict: drivers.VerdictWarning, Detail: fmt.Sprint(len(specs), count, specs[0].OnDemand)}}
}

func TestCheckGoesOnAfterAFailure(t *testing.T) {
	simulate(t, func(s *sim) {
		s.markets = append(s.markets, spot.History{Market: s.zone("b")})
		s.opts.Providers, s.opts.ProviderURLs, s.opts.Agents = []drivers.Provider{agentless{s}}, []string{"nimbus://"}, []string{"missing"}
		job := s.job(50, time.Hour)
		job.Deadline, job.Limits.Parallel = 100*time.Hour, 7
		findings, err := s.open().Check(s.Context(), job)
		require.NoError(s, err)
		var got, asked []string
		for _, f := range findings {
			got = append(got, fmt.Sprint(f.Provider, "/", f.Subject, " ", f.Verdict))
			if f.Subject == "quota" {
				asked = append(asked, f.Detail)
			}
		}
		require.Equal(s, []string{
			"/bucket ok", "nimbus/credentials failed", "sim/credentials ok", "/agent failed",
			"sim/offers ok", "sim/quota warning", "sim/offers ok", "sim/quota warning",
		}, got)
		require.Equal(s, []string{"1 7 false", "1 7 true"}, asked)
		require.Empty(s, s.instances)
	})
}

func TestAMissingAgentIsBuilt(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the stand-in for go is a script, and the cache's place is Linux's")
	}
	bin, cache := t.TempDir(), t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("XDG_CACHE_HOME", cache)
	s := &sim{T: t, name: "sim", state: t.TempDir()}
	s.opts.Providers, s.opts.Bucket = []drivers.Provider{agentless{s}}, t.TempDir()
	job := s.job(1, time.Hour)
	job.Resources.Arch = "arm64"
	_, err := s.open().Plan(t.Context(), job)
	require.ErrorContains(t, err, "GOARCH=arm64 go install")

	const script = "#!/bin/sh\n[ -d cmd/tenure-agent ] && echo $CGO_ENABLED $GOOS $GOARCH $* >\"$0.call\"\n"
	require.NoError(t, os.WriteFile(filepath.Join(bin, "go"), []byte(script), 0o700))
	findings, err := s.open().Check(t.Context(), job)
	require.NoError(t, err)
	require.Regexp(t, "^arm64: "+cache+"/tenure/.*/linux_arm64/tenure-agent$", findings[2].Detail)
	call, err := os.ReadFile(filepath.Join(bin, "go.call"))
	require.NoError(t, err)
	require.Regexp(t, `^0 linux arm64 build .*/linux_arm64/tenure-agent .*disable_grpc_modules .*-s -w \./cmd/tenure-agent`, string(call))
}
