// Package criu saves and restores running programs with the criu command, on Linux, as root.
//
// A program runs in a sandbox of three namespaces, which let it wake up on
// another machine: its process numbers are free there, its monotonic clock goes
// on from where it was, and its folder is always at [Home]. The sandbox isolates
// nothing. Its first process is the running executable started again; that
// runs criu, and is no part of an image.
package criu

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/format"
)

// Where a program in a sandbox finds its Folders.
const (
	Home      = "/run/tenure/task"
	SetupHome = "/run/tenure/setup"
)

// SharedMemory is the folder in Folders.Task that a sandbox makes, and shows at /dev/shm.
const SharedMemory = "shm"

// Folders have other paths on each machine, so a sandbox shows them at Home and SetupHome.
type Folders struct {
	Task  string
	Setup string // may be empty
}

// ErrCPU is wrapped by the error for an image whose program may use instructions that this machine lacks.
var ErrCPU = errors.New("this CPU lacks features that the saved program may use")

const (
	labelFile   = "tenure.json"
	labelFormat = 1
)

// A label lies beside criu's own files in an image.
type label struct {
	Format int      `json:"format"`
	CPU    []string `json:"cpu"`
	// Output is the pipe that was the program's standard output and error, as /proc names it.
	Output string `json:"output"`
	specials
}

// specials are what a program expects of its folders beyond what a checkpoint
// keeps. Paths are bytes, because JSON would spoil a string that is no UTF-8.
type specials struct {
	Pipes []namedPipe `json:"pipes,omitempty"`
	// HardLinks has the paths of each file that has several.
	HardLinks [][][]byte `json:"hard_links,omitempty"`
}

type namedPipe struct {
	Path []byte      `json:"path"`
	Mode fs.FileMode `json:"mode"`
}

func readLabel(image string) (l label, err error) {
	text, err := os.ReadFile(filepath.Join(image, labelFile))
	if err != nil {
		return l, err
	}
	if err := json.Unmarshal(text, &l); err != nil {
		return l, fmt.Errorf("%s: %w", labelFile, err)
	}
	return l, format.Check("the process image", l.Format, labelFormat)
}

// Needs returns the CPU features that an image needs. The error wraps ErrCPU if this machine lacks any.
func Needs(image string) ([]string, error) {
	l, err := readLabel(image)
	if err != nil {
		return nil, err
	}
	have := CPU()
	missing := slices.DeleteFunc(slices.Clone(l.CPU), func(feature string) bool { return slices.Contains(have, feature) })
	if len(missing) > 0 {
		return l.CPU, fmt.Errorf("%w: %s", ErrCPU, strings.Join(missing, ", "))
	}
	return l.CPU, nil
}

// CPU lists this machine's architecture and the instruction sets that a program
// may have chosen when it started, in order.
func CPU() []string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	return features(runtime.GOARCH, string(info))
}

// instructionSet leaves out the flags of x86 that only a kernel uses, which differ between hosts of one instance type.
var instructionSet = regexp.MustCompile(`^(avx.*|amx_.*|sse.*|ssse3|pni|fma4?|bmi[12]|v?aes|v?pclmulqdq|gfni|sha_ni|f16c|xop|` +
	`abm|adx|popcnt|movbe|cx16|rdrand|rdseed|rdtscp|rdpid|rtm|xsave|xsavec|apx|movdiri|movdir64b|waitpkg|serialize)$`)

func features(arch, cpuinfo string) []string {
	found := []string{arch}
	for line := range strings.Lines(cpuinfo) {
		key, values, _ := strings.Cut(line, ":")
		key = strings.TrimSpace(key)
		if key != "flags" && key != "Features" {
			continue
		}
		for flag := range strings.FieldsSeq(values) {
			if key == "Features" && flag != "evtstrm" && flag != "ssbs" || instructionSet.MatchString(flag) {
				found = append(found, flag)
			}
		}
		break
	}
	slices.Sort(found)
	return found
}

var (
	errorLine = regexp.MustCompile(`(?m)Error \([^)]*\): *(.*)$`)
	causes    = []struct {
		line    *regexp.Regexp
		meaning string
	}{
		{regexp.MustCompile(`Connected TCP socket|In-flight connection|in flight|External socket|half of stream unix`), "the program has a live connection"},
		{regexp.MustCompile(`sockets: Can't get \S+ opt`), "the program has a network socket, and this criu is too old to save one on this kernel"},
		{regexp.MustCompile(`/dev/(nvidia|dri|kfd)|\(chr (195|226)[:/]`), "the program uses a GPU"},
		{regexp.MustCompile(`\(chr \d+[:/]|non-regular mapping`), "the program uses a device, such as a GPU"},
	}
)

// explain turns criu's log into the reason for a failure.
func explain(log string, failure error) error {
	var lines []string
	for _, match := range errorLine.FindAllStringSubmatch(log, -1) {
		if !strings.Contains(match[1], "RLIMIT_NOFILE") { // criu goes on without it
			lines = append(lines, strings.TrimSpace(match[1]))
		}
	}
	for _, cause := range causes {
		if i := slices.IndexFunc(lines, cause.line.MatchString); i >= 0 {
			return fmt.Errorf("%s (criu: %s)", cause.meaning, lines[i])
		}
	}
	if len(lines) == 0 {
		return fmt.Errorf("criu: %w", failure)
	}
	return fmt.Errorf("criu: %s", strings.Join(lines[:min(3, len(lines))], "; "))
}
