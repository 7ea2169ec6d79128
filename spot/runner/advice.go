package runner

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/tenure/tenure/internal/artifact"
	"github.com/tenure/tenure/spot/internal/core"
)

// adviceOnFiles points out what is likely to be a mistake, and is not certainly one.
func (j Job) adviceOnFiles(files []artifact.File) (advice []string) {
	placed := map[string]bool{}
	for _, file := range files {
		placed[file.Name] = true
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
