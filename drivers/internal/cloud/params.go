package cloud

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/tenure/tenure/drivers"
	"github.com/tenure/tenure/internal/input"
)

const maxSetupBytes = 8 << 10 // EC2 allows 16 KB of user-data in all

// Params reads the settings in a provider's URL. Err reports what went wrong on the way.
type Params struct {
	// Noun is what errors call a key. It is "setting" by default.
	Noun string

	scheme string
	query  url.Values
	known  []string
	err    error
}

// NewParams reads a URL that has the given number of path segments, which it returns.
func NewParams(u *url.URL, segments int, form string) (*Params, []string) {
	p := &Params{scheme: u.Scheme}
	p.query, p.err = url.ParseQuery(u.RawQuery)
	parts := strings.FieldsFunc(u.Path, func(r rune) bool { return r == '/' })
	if len(parts) != segments || u.User != nil || u.Opaque != "" || u.Port() != "" {
		p.err, parts = errors.New("the URL's form is "+form), make([]string, segments)
	}
	return p, parts
}

func (p *Params) fail(key string, err error) {
	if err != nil {
		p.err = cmp.Or(p.err, fmt.Errorf("%s: %w", key, err))
	}
}

// String returns a setting, or "" if it is absent.
func (p *Params) String(key string) string {
	p.known = append(p.known, key)
	if len(p.query[key]) > 1 {
		p.fail(key, errors.New("given twice"))
	}
	return p.query.Get(key)
}

// All returns the values of a setting that may be repeated.
func (p *Params) All(key string) []string {
	p.known = append(p.known, key)
	return p.query[key]
}

// Parse returns a setting as read gives it, or the zero value if it is absent or empty.
func Parse[T any](p *Params, key string, read func(string) (T, error)) (value T) {
	if text := p.String(key); text != "" {
		var err error
		value, err = read(text)
		p.fail(key, err)
	}
	return value
}

// Positive reads a number above 0.
func Positive(text string) (float64, error) {
	if n, err := strconv.ParseFloat(text, 64); err == nil && n > 0 {
		return n, nil
	}
	return 0, fmt.Errorf("%q is not a number above 0", text)
}

// List returns a setting's comma-separated names or patterns.
func (p *Params) List(key string) []string {
	list := strings.FieldsFunc(p.String(key), func(r rune) bool { return r == ',' || r == ' ' })
	for _, pattern := range list {
		_, err := path.Match(pattern, "")
		p.fail(key, err)
	}
	return list
}

// Bool returns false for an absent setting.
func (p *Params) Bool(key string) bool {
	value, err := strconv.ParseBool(cmp.Or(p.String(key), "false"))
	if err != nil {
		p.fail(key, errors.New("must be true or false"))
	}
	return value
}

// RateScale returns the factor on the cloud's rate limits.
func (p *Params) RateScale() float64 {
	const key = "rate_scale"
	value, err := strconv.ParseFloat(cmp.Or(p.String(key), "1"), 64)
	if err != nil || !(value >= 0.01 && value <= 1000) {
		p.fail(key, errors.New("must be a number from 0.01 to 1000"))
	}
	return value
}

// Setup returns the text of the shell script that the setting names.
func (p *Params) Setup() string {
	const key = "setup"
	name := p.String(key)
	if name == "" {
		return ""
	}
	f, err := os.Open(name)
	if err != nil {
		p.fail(key, err)
		return ""
	}
	defer f.Close()
	text, err := input.ReadAll(f, maxSetupBytes)
	p.fail(key+" "+name, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

// Err returns the first problem, a setting that was never asked for included. It wraps ErrInvalid.
func (p *Params) Err() error {
	slices.Sort(p.known)
	for _, key := range slices.Sorted(maps.Keys(p.query)) {
		if !slices.Contains(p.known, key) {
			p.fail(key, fmt.Errorf("unknown %s (there are %s)", cmp.Or(p.Noun, "setting"), strings.Join(p.known, ", ")))
		}
	}
	if p.err != nil {
		return fmt.Errorf("%w: %s: %w", drivers.ErrInvalid, p.scheme, p.err)
	}
	return nil
}
