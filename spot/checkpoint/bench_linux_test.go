package checkpoint

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var benchSize = flag.Int("mib", 4096, "MiB of files in BenchmarkSaveAndRestore")

// fillMixed writes files of 256 MiB at most: in turn a model's weights, a table as text, and noise.
func fillMixed(b *testing.B, dir string, mib int) {
	random, piece := rand.New(rand.NewPCG(1, 2)), make([]byte, 0, 2<<20)
	perFile := min(256, max(1, mib/16))
	for n := range mib / perFile {
		file, err := os.Create(filepath.Join(dir, fmt.Sprint(n)))
		require.NoError(b, err)
		for range perFile {
			for piece = piece[:0]; len(piece) < 1<<20; {
				switch n % 3 {
				case 0:
					piece = binary.LittleEndian.AppendUint32(piece, math.Float32bits(float32(random.NormFloat64()/50)))
				case 1:
					piece = fmt.Appendf(piece, "2024-01-01,sensor-%d,%d,ok\n", random.IntN(100), random.IntN(1e6))
				case 2:
					piece = binary.LittleEndian.AppendUint64(piece, random.Uint64())
				}
			}
			_, err = file.Write(piece[:1<<20])
			require.NoError(b, err)
		}
		require.NoError(b, file.Close())
	}
}

func cpuTime() (total time.Duration) {
	for _, who := range []int{syscall.RUSAGE_SELF, syscall.RUSAGE_CHILDREN} {
		var usage syscall.Rusage
		_ = syscall.Getrusage(who, &usage)
		total += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	return total
}

// Run it with -benchtime 1x. It needs zstd and restic on the PATH for their rows.
func BenchmarkSaveAndRestore(b *testing.B) {
	source := b.TempDir()
	fillMixed(b, source, *benchSize)
	measure := func(b *testing.B, name, into string, step func() error) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(*benchSize) << 20)
			var cpu time.Duration
			for b.Loop() {
				b.StopTimer()
				require.NoError(b, os.RemoveAll(into))
				require.NoError(b, os.Mkdir(into, 0o700))
				syscall.Sync()
				cpu -= cpuTime()
				b.StartTimer()
				require.NoError(b, step())
				cpu += cpuTime()
			}
			b.ReportMetric(cpu.Seconds()/float64(b.N), "cpu-s/op")
		})
	}
	b.Run("tenure", func(b *testing.B) {
		bucket, target := b.TempDir(), b.TempDir()
		s := folderStore(b, bucket)
		measure(b, "save", bucket, func() error {
			_, err := s.Save(b.Context(), Dirs{Checkpoint: source}, SaveOptions{})
			return err
		})
		measure(b, "restore", target, func() error {
			_, err := s.Restore(b.Context(), ManifestKey("", 0), Dirs{Checkpoint: target})
			return err
		})
		var usage syscall.Rusage
		require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		fmt.Printf("peak memory: %d MiB\n", usage.Maxrss>>10)
	})
	for _, peer := range []struct{ name, save, restore string }{
		{"zstd", `tar -cf - -C "$1" . | zstd -q -T0 -o "$2/a"`, `zstd -qdc "$2/a" | tar -xf - -C "$3"`},
		{"restic", `restic -q --repo "$2" init && restic -q --repo "$2" --no-cache backup "$1"`, `restic -q --repo "$2" --no-cache restore latest --target "$3"`},
	} {
		b.Run(peer.name, func(b *testing.B) {
			if _, err := exec.LookPath(peer.name); err != nil {
				b.Skip(err)
			}
			bucket, target := b.TempDir(), b.TempDir()
			shell := func(script string) func() error {
				return func() error {
					cmd := exec.Command("sh", "-c", script, "sh", source, bucket, target)
					cmd.Env, cmd.Stderr = append(os.Environ(), "RESTIC_PASSWORD=benchmark"), os.Stderr
					return cmd.Run()
				}
			}
			measure(b, "save", bucket, shell(peer.save))
			measure(b, "restore", target, shell(peer.restore))
		})
	}
}

func BenchmarkSecondMemoryImage(b *testing.B) {
	for _, run := range []int{1, 16, 256} {
		b.Run(fmt.Sprintf("runs of %d pages", run), func(b *testing.B) {
			for b.Loop() {
				s, dirs, image := newStore(b), newDirs(b), noise(1, 256<<20)
				put(b, dirs.Checkpoint, "image", image)
				first := save(b, s, dirs, SaveOptions{Sequence: 1})
				changeRuns(rand.New(rand.NewPCG(5, 6)), image, run)
				put(b, dirs.Checkpoint, "image", image)
				second := save(b, s, dirs, SaveOptions{Sequence: 2, Base: first.Key})
				b.ReportMetric(100*float64(second.Uploaded)/float64(first.Uploaded), "%-uploaded")
			}
		})
	}
}
