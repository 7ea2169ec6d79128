package runner

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/spot/internal/core"
)

// adviceOnFiles points out what is likely to be a mistake, and is not certainly one.
func (j Job) adviceOnFiles(files []artifact.File) (advice []string) {
	placed := map[string]bool{}
	for _, file := range files {
		placed[file.Name] = true
		if name, what := unwanted(file); what != "" && name != "." && !slices.Contains(j.Files, name) {
			advice = append(advice, fmt.Sprintf("files takes in %s, %s; list it under exclude, or under files if it is meant", name, what))
		}
		if file.Mode.IsRegular() && isCRLFScript(file.Source) {
			advice = append(advice, file.Name+" has Windows line endings, which a shell will not run")
		}
	}
	for _, t := range j.distinctTasks() {
		for _, word := range core.Words(t.Command) {
			name := filepath.Clean(word)
			if !filepath.IsLocal(name) || placed[name] {
				continue
			}
			placed[name] = true // so that it is looked for once
			if info, err := os.Stat(filepath.Join(j.Dir, name)); err == nil && info.Mode().IsRegular() {
				advice = append(advice, fmt.Sprintf("the command names %s, which will not be on the instance unless it is listed under files", name))
			}
		}
	}
	return advice
}

// unwanted recognises what is seldom meant to go to an instance.
func unwanted(file artifact.File) (name, what string) {
	switch base := filepath.Base(file.Name); {
	case base == ".git":
		return file.Name, "which changes with every commit"
	case base == ".env" && !file.Mode.IsDir():
		return file.Name, "which may hold secrets"
	case base == "pyvenv.cfg" || base == "conda-meta":
		return filepath.Dir(file.Name), "a virtual environment that will not work elsewhere"
	}
	return "", ""
}

func isCRLFScript(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	first, _ := bufio.NewReader(f).ReadSlice('\n')
	line := string(first)
	return strings.HasSuffix(line, "\r\n") && (strings.HasPrefix(line, "#!") || filepath.Ext(path) == ".sh")
}

func (j Job) adviceOnModeProcess() (advice []string) {
	tasks := slices.DeleteFunc(j.distinctTasks(), func(t Task) bool { return t.CheckpointMode != ModeProcess })
	if len(tasks) > 0 && len(j.Secrets) > 0 {
		advice = append(advice, "mode process saves the program's memory, so its secrets will be in the bucket")
	}
	if slices.ContainsFunc(tasks, func(t Task) bool { return t.Resources.GPUs > 0 }) {
		advice = append(advice, "mode process cannot save a program that uses a GPU; such a task starts over after a revocation")
	}
	return advice
}
