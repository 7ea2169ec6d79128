package runner

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/input"
	"github.com/tenure/tenure/internal/units"
	"github.com/tenure/tenure/internal/yamlfile"
)

const maxJobFile = 2 << 20

var (
	extension = regexp.MustCompile(`(?i)\.(ya?ml|json)(\.gz|\.zst)?$`)
	notInName = regexp.MustCompile(`[^\pL\pN_.-]+`)
)

// ReadJob reads and validates a job written in YAML or JSON, of at most 2 MiB.
// An unknown key is an error. Errors wrap ErrInvalid and name the line.
func ReadJob(r io.Reader) (Job, error) { return readJob(r, "job") }

// ReadJobFile is ReadJob on a file. The job's files are relative to that file,
// and a job without a name is named after it.
func ReadJobFile(path string) (Job, error) {
	stem := strings.Trim(notInName.ReplaceAllString(extension.ReplaceAllString(filepath.Base(path), ""), "-"), "-_.")
	stem = cmp.Or(string([]rune(stem)[:min(utf8.RuneCountInString(stem), 63)]), "job")
	job, err := input.File(path, func(r io.Reader) (Job, error) { return readJob(r, stem) })
	job.Dir = filepath.Dir(path)
	return job, err
}

func readJob(r io.Reader, defaultName string) (Job, error) {
	text, err := input.ReadAll(r, maxJobFile)
	if err != nil {
		return Job{}, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	root, err := yamlfile.Root(text)
	if err == nil && root == nil {
		err = errors.New("the file is empty")
	}
	var file jobFile
	if err == nil {
		// Only a Decoder, and no Node, refuses unknown keys.
		decoder := yaml.NewDecoder(bytes.NewReader(text))
		decoder.KnownFields(true)
		err = decoder.Decode(&file)
	}
	if err != nil {
		return Job{}, fmt.Errorf("%w: %s", ErrInvalid, explainYAML(err))
	}
	job := file.job()
	job.Name = cmp.Or(job.Name, defaultName)
	err = job.Validate()
	if bad, ok := errors.AsType[*fieldError](err); ok {
		bad.line = lineOf(root, bad.field)
	}
	return job, err
}

// These phrases of yaml's name our Go types, which mean nothing to the file's author.
var (
	unknownField = regexp.MustCompile(`field (.*) not found in type .*`)
	wrongType    = regexp.MustCompile("cannot unmarshal !!(\\w+)( `.*`)? into (struct|\\[\\]|map|runner\\.)?.*")
	plainly      = strings.NewReplacer("yaml: ", "", "YAML document", "document", "found character that cannot start any token", "a tab, backtick or @ stands where YAML allows none")
)

func explainYAML(err error) string {
	typeErr, ok := errors.AsType[*yaml.TypeError](err)
	if !ok {
		return plainly.Replace(err.Error())
	}
	var problems []string
	for _, problem := range typeErr.Errors[:min(len(typeErr.Errors), 5)] {
		problem = unknownField.ReplaceAllString(problem, `unknown key "$1"`)
		if match := wrongType.FindStringSubmatch(problem); match != nil {
			want := cmp.Or(map[string]string{"": "a single value of another kind", "[]": "a list, such as [a, b]"}[match[3]], "keys and values, such as {key: value}")
			problem = strings.Replace(problem, match[0], "expected "+want+", not "+cmp.Or(strings.TrimSpace(match[2]), "this"), 1)
		}
		problems = append(problems, problem)
	}
	return strings.Join(problems, "; ")
}

// lineOf finds a field such as "tasks.2.work", or the nearest enclosing one that the file has.
func lineOf(node *yaml.Node, field string) int {
	line := node.Line
	for step := range strings.SplitSeq(field, ".") {
		children := node.Content
		if i, err := strconv.Atoi(step); err == nil && node.Kind == yaml.SequenceNode && i >= 0 && i < len(children) {
			node, line = children[i], children[i].Line
			continue
		}
		for i := 0; i+1 < len(children); i += 2 {
			if children[i].Value == step {
				node, line = children[i+1], children[i].Line
			}
		}
	}
	return line
}

type jobFile struct {
	Name       string
	Command    commandValue
	Image      string
	Registry   Registry
	Files      []string
	Exclude    []string
	StartFrom  string `yaml:"start_from"`
	Inputs     map[string]string
	Each       string
	Matrix     matrixValue
	Setup      commandValue
	Tasks      tasksValue
	Nodes      countValue
	Work       durationValue
	Env        map[string]string
	Secrets    map[string]string
	Resources  resourcesFile
	Deadline   durationValue
	OnDemand   bool `yaml:"on_demand"`
	Bid        string
	Share      shareValue
	Checkpoint struct {
		Mode, Signal, Policy string
		From                 string
		Save, Restore        commandValue
		Paths                []string
		Cost, Restart        durationValue
		MaxInterval          durationValue `yaml:"max_interval"`
	}
	Replication struct {
		Policy       string
		Max          countValue
		SoftDeadline durationValue `yaml:"soft_deadline"`
	}
	Limits struct {
		Parallel, Failures countValue
		Time               durationValue
		Spend              spendValue
		TaskTime           durationValue `yaml:"task_time"`
		RetryOn            []int         `yaml:"retry_on"`
	}
}

type taskFile struct {
	Name           string
	Needs          []string
	Command        commandValue
	Image          string
	Work           durationValue
	Env            map[string]string
	Resources      resourcesFile
	Nodes          countValue
	Inputs         map[string]string
	Each           string
	Matrix         matrixValue
	CheckpointMode string `yaml:"checkpoint_mode"`
}

type resourcesFile struct {
	CPUs         float64
	GPUs         int
	Memory, Disk sizeValue
	Arch         string
	GPUModel     string    `yaml:"gpu_model"`
	GPUMemory    sizeValue `yaml:"gpu_memory"`
}

func (r resourcesFile) resources() drivers.Resources {
	return drivers.Resources{
		CPUs: r.CPUs, GPUs: r.GPUs, Memory: int64(r.Memory), Disk: int64(r.Disk), Arch: strings.ToLower(r.Arch),
		GPUModel: r.GPUModel, GPUMemory: int64(r.GPUMemory),
	}
}

func (f jobFile) job() Job {
	c := f.Checkpoint
	job := Job{
		Name: f.Name, Command: f.Command, Image: f.Image, Files: f.Files, StartFrom: f.StartFrom, Tasks: int(f.Tasks.count),
		Work: time.Duration(f.Work), Env: f.Env, Secrets: f.Secrets, Registry: f.Registry, Resources: f.Resources.resources(),
		Deadline: time.Duration(f.Deadline), OnDemand: f.OnDemand, Bid: f.Bid, Share: int(f.Share), Nodes: int(f.Nodes),
		Checkpoint: Checkpoint{
			Mode: Mode(strings.ToLower(c.Mode)), Signal: strings.ToUpper(c.Signal), Save: c.Save, Restore: c.Restore, Policy: c.Policy,
			Paths: c.Paths, Cost: time.Duration(c.Cost), Restart: time.Duration(c.Restart), MaxInterval: time.Duration(c.MaxInterval),
			From: strings.ToLower(c.From),
		},
		Replication: Replication{
			Policy: strings.ToLower(f.Replication.Policy), Max: int(f.Replication.Max),
			SoftDeadline: time.Duration(f.Replication.SoftDeadline),
		},
		Limits: Limits{
			Parallel: int(f.Limits.Parallel), Failures: int(f.Limits.Failures),
			Time: time.Duration(f.Limits.Time), Spend: float64(f.Limits.Spend), TaskTime: time.Duration(f.Limits.TaskTime),
		},
		RetryOn: f.Limits.RetryOn, Exclude: f.Exclude, Inputs: f.Inputs, Each: f.Each, Matrix: f.Matrix, Setup: f.Setup,
	}
	for _, t := range f.Tasks.list {
		job.Graph = append(job.Graph, Task{
			Name: t.Name, Needs: t.Needs, Command: t.Command, Image: t.Image, Work: time.Duration(t.Work),
			Env: t.Env, Resources: t.Resources.resources(), CheckpointMode: Mode(strings.ToLower(t.CheckpointMode)),
			Inputs: t.Inputs, Each: t.Each, Matrix: t.Matrix, Nodes: int(t.Nodes),
		})
	}
	return job
}

// atLine turns a value's error into one that yaml collects with its own.
func atLine(node *yaml.Node, err error) error {
	if err == nil {
		return nil
	}
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: %v", node.Line, err)}}
}

type durationValue time.Duration

func (d *durationValue) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := units.ParseDuration(node.Value)
	*d = durationValue(parsed)
	return atLine(node, err)
}

type sizeValue int64

func (s *sizeValue) UnmarshalYAML(node *yaml.Node) error {
	parsed, err := units.ParseBytes(node.Value)
	*s = sizeValue(parsed)
	if node.Tag != "!!str" && 0 < parsed && parsed < 1<<20 {
		err = fmt.Errorf("%s needs a unit, as in %[1]sGiB", node.Value)
	}
	return atLine(node, err)
}

// countValue refuses 0, which in a Job would silently mean the default.
type countValue int

func (c *countValue) UnmarshalYAML(node *yaml.Node) error {
	n, err := strconv.Atoi(node.Value)
	if err != nil || n < 1 {
		return atLine(node, fmt.Errorf("%q is not a whole number of at least 1", node.Value))
	}
	*c = countValue(n)
	return nil
}

// spendValue refuses 0, which in a Job would silently mean no limit.
type spendValue float64

func (s *spendValue) UnmarshalYAML(node *yaml.Node) error {
	x, err := strconv.ParseFloat(node.Value, 64)
	if err != nil || x <= 0 {
		return atLine(node, fmt.Errorf("%q is not an amount above 0, such as 12.50", node.Value))
	}
	*s = spendValue(x)
	return nil
}

type shareValue int

func (s *shareValue) UnmarshalYAML(node *yaml.Node) error {
	if strings.EqualFold(node.Value, "auto") {
		*s = ShareAuto
		return nil
	}
	return (*countValue)(s).UnmarshalYAML(node)
}

// commandValue is a list, or a string for the shell.
type commandValue []string

func (c *commandValue) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.ScalarNode {
		for _, argument := range node.Content {
			if argument.Tag == "!!null" { // yaml would drop it from the list
				return atLine(argument, fmt.Errorf("put the argument %q in quotes", argument.Value))
			}
		}
		return node.Decode((*[]string)(c))
	}
	if strings.TrimSpace(node.Value) != "" {
		*c = []string{"sh", "-c", node.Value}
	}
	return nil
}

// matrixValue keeps each value as it is written: 1e-3 does not become 0.001.
type matrixValue map[string][]string

func (m *matrixValue) UnmarshalYAML(node *yaml.Node) error {
	for _, values := range node.Content {
		for _, value := range values.Content {
			if value.Tag == "!!null" { // yaml would drop it from the list
				return atLine(value, fmt.Errorf("put the value %q in quotes", value.Value))
			}
		}
	}
	return node.Decode((*map[string][]string)(m))
}

// tasksValue is a count, or a list of tasks.
type tasksValue struct {
	count countValue
	list  []taskFile
}

// UnmarshalYAML has yaml's older signature, the only one through which unknown keys stay errors.
func (t *tasksValue) UnmarshalYAML(unmarshal func(any) error) error {
	var scalar string
	if unmarshal(&scalar) == nil {
		return unmarshal(&t.count)
	}
	if err := unmarshal(&t.list); err != nil || len(t.list) > 0 {
		return err
	}
	return errors.New("tasks: the list is empty")
}
