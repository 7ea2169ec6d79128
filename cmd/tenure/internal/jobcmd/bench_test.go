//go:build linux

package jobcmd_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// BenchmarkEmptyTasks runs /bin/true 1,000 times, two at a time.
func BenchmarkEmptyTasks(b *testing.B) {
	for _, c := range []struct{ program, script string }{
		{"tenure", "tenure run -q job.yaml"},
		{"parallel", "seq 1000 | parallel --will-cite -j 2 --joblog log /bin/true"},
	} {
		b.Run(c.program, func(b *testing.B) {
			if _, err := exec.LookPath(c.program); err != nil {
				b.Skip(err)
			}
			for b.Loop() {
				cmd := exec.Command("sh", "-c", c.script)
				cmd.Dir = b.TempDir()
				require.NoError(b, os.WriteFile(filepath.Join(cmd.Dir, "job.yaml"), []byte("{command: [/bin/true], tasks: 1000, limits: {parallel: 2}}"), 0o600))
				output, err := cmd.CombinedOutput()
				require.NoError(b, err, "%s", output)
			}
		})
	}
}
