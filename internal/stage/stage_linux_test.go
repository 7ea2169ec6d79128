package stage

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

type rig struct {
	testing.TB
	*Stage
	home string
	tree Tree
}

func newRig(t testing.TB, parent string) *rig {
	home, err := os.MkdirTemp(parent, "stage")
	require.NoError(t, err)
	r := &rig{t, New(filepath.Join(home, "stage")), home, Tree{From: filepath.Join(home, "out"), To: "out", Home: home}}
	t.Cleanup(func() { require.NoError(t, r.Clear()); require.NoError(t, RemoveAll(home)) })
	require.NoError(t, os.Mkdir(r.tree.From, 0o755))
	return r
}

func (r *rig) shell(script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir = r.home
	output, err := cmd.CombinedOutput()
	require.NoError(r, err, "%s", output)
}

func (r *rig) scan() []Entry {
	entries, err := Scan(r.tree)
	require.NoError(r, err)
	return entries
}

func (r *rig) ahead() { r.Ahead(r.Context(), r.scan()) }

// update does what the agent does in a pause.
func (r *rig) update() (open []string) {
	entries := r.scan()
	open, _ = r.Writes(entries)
	require.NoError(r, r.Update(r.Context(), entries))
	return open
}

// describe reads a folder without the package's own walk.
func (r *rig) describe(dir string) map[string]string {
	found, dir := map[string]string{}, filepath.Join(r.home, dir)
	require.NoError(r, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		text := "folder"
		if target, err := os.Readlink(name); err == nil {
			text = "-> " + strings.ReplaceAll(target, r.home, "HOME")
		} else if data, err := os.ReadFile(name); err == nil {
			text = string(data)
		}
		if name != dir {
			found[strings.TrimPrefix(name, dir+"/")] = text
		}
		return err
	}))
	return found
}

func TestOnlyChangedFilesAreCopiedInThePause(t *testing.T) {
	r := newRig(t, "")
	r.shell("echo a >out/same; echo b >out/changes")
	r.ahead()
	r.shell("ln stage/out/same copy-of-same; touch -r out/changes time; echo c >out/changes; touch -r time out/changes")
	r.update()
	require.Equal(t, r.describe("out"), r.describe("stage/out"))
	r.shell("test stage/out/same -ef copy-of-same")
}

// On tmpfs such a write changes no time, and elsewhere only the first one to a page does.
func TestWritesThroughAMappingAreNeverMissed(t *testing.T) {
	for _, parent := range []string{os.TempDir(), "/dev/shm"} {
		r := newRig(t, parent)
		r.shell("echo 0 >out/state")
		mapState := func() []byte {
			file, err := os.OpenFile(filepath.Join(r.tree.From, "state"), os.O_RDWR, 0)
			require.NoError(t, err)
			defer file.Close()
			memory, err := syscall.Mmap(int(file.Fd()), 0, 1, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
			require.NoError(t, err)
			return memory
		}
		memory := mapState()
		memory[0]++
		r.ahead()
		memory[0]++
		require.Equal(t, []string{"out/state"}, r.update())
		require.Equal(t, "2\n", r.describe("stage/out")["state"], "still mapped")

		memory[0]++
		require.NoError(t, syscall.Munmap(memory))
		require.Empty(t, r.update())
		require.Equal(t, "3\n", r.describe("stage/out")["state"], "unmapped since")

		memory = mapState()
		if memory[0] == '3' { // reading first spares tmpfs the fault of a write
			memory[0]++
		}
		require.NoError(t, syscall.Munmap(memory))
		r.update()
		require.Equal(t, "4\n", r.describe("stage/out")["state"], "mapped only in between")
	}
}

func TestStageFollowsRandomEdits(t *testing.T) {
	t.Parallel()
	r, random := newRig(t, ""), rand.New(rand.NewPCG(1, 2))
	pick := func() string {
		return filepath.Join(r.tree.From, []string{"a", "b", "c", "a/a", "a/b", "b/a", "a/a/a"}[random.IntN(7)])
	}
	for step := range 600 {
		// Many of these make no sense as things stand, and fail.
		switch random.IntN(10) {
		case 0, 1, 2:
			_ = os.WriteFile(pick(), fmt.Appendf(nil, "%03d", step), 0o644)
		case 3:
			_ = os.Mkdir(pick(), 0o755)
		case 4:
			_ = os.RemoveAll(pick())
		case 5:
			_ = os.Rename(pick(), pick())
		case 6:
			_ = os.Link(pick(), pick())
		case 7:
			_ = os.Symlink(fmt.Sprint("none/", step), pick())
		case 8:
			r.ahead()
		case 9:
			r.update()
			require.Equal(t, r.describe("out"), r.describe("stage/out"), "step %d", step)
		}
	}
}

func TestLinks(t *testing.T) {
	r := newRig(t, "")
	r.shell(`mkdir -p work/dir out/sub; echo big >work/big; echo deep >work/dir/deep; echo own >out/own
		ln -s "$PWD/work/big" out/absolute; ln -s ../work/dir out/folder; ln -s ../big work/dir/onward
		ln -s own out/inside; ln -s "$PWD/out/own" out/sub/inside; ln -s .. work/dir/loop
		ln -s /etc/passwd out/foreign; ln -s ../work/none out/dead`)
	r.update()
	require.Equal(t, map[string]string{
		"own": "own\n", "absolute": "big\n", "folder": "folder", "folder/deep": "deep\n", "folder/onward": "big\n",
		"inside": "-> own", "sub": "folder", "sub/inside": "-> ../own",
		"folder/loop": "-> ..", "foreign": "-> /etc/passwd", "dead": "-> ../work/none",
	}, r.describe("stage/out"))
	var foreign []string
	for _, e := range r.scan() {
		if e.Foreign {
			foreign = append(foreign, e.Name)
		}
	}
	require.Equal(t, []string{"out/dead", "out/folder/loop", "out/foreign"}, foreign)
}

func TestOnlyMatchesAreStaged(t *testing.T) {
	r := newRig(t, "")
	r.tree.Only = []string{"restart.*", "./runs/*/last/", "runs/a/last/model", "not-yet"}
	r.shell(`cd out; mkdir -p runs/a/last; touch restart.1 restart.2 input runs/a/log runs/a/last/model`)
	r.update()
	require.Equal(t, map[string]string{
		"restart.1": "", "restart.2": "", "runs": "folder", "runs/a": "folder", "runs/a/last": "folder", "runs/a/last/model": "",
	}, r.describe("stage/out"))
}

func TestHolesAreNotFilled(t *testing.T) {
	r := newRig(t, "")
	r.shell("truncate -s 20M out/disk; echo data >>out/disk; truncate -s 40M out/disk")
	r.update()
	r.shell(`cmp out/disk stage/out/disk; test "$(du -k stage/out/disk | cut -f1)" -lt 4096`)
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// The time per operation is the part of a snapshot for which the program is paused.
func BenchmarkPauseForUnchangedGiB(b *testing.B) {
	for _, files := range []int{1, 1024} {
		b.Run(fmt.Sprint(files, " files"), func(b *testing.B) {
			r := newRig(b, "")
			r.shell(fmt.Sprintf("head -c 1G /dev/zero | split -a 3 -b %d - out/", 1<<30/files))
			began := time.Now()
			r.ahead()
			ahead := time.Since(began)
			cpu := cpuTime()
			for b.Loop() {
				r.update()
			}
			b.ReportMetric(float64(cpuTime()-cpu)/float64(b.N), "cpu-ns/op")
			b.ReportMetric(ahead.Seconds(), "s-ahead")
		})
	}
}
