package label_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/tenure/tenure/planner/heal/internal/label"
)

// The suffix is the start of: printf '"ForumDB"\n' | sha256sum
func TestLabelsNeverChange(t *testing.T) {
	assert.Equal(t, "forum-db", label.For("forum-db"))
	assert.Equal(t, "forumdb-7532a2", label.For("ForumDB"))
}

func FuzzFor(f *testing.F) {
	for _, name := range []string{"", "..", "a/b", "9lives", "-", "é", "a-", strings.Repeat("long-", 20)} {
		f.Add(name)
	}
	f.Fuzz(func(t *testing.T, name string) {
		assert.Regexp(t, `^[a-z]([a-z0-9-]{0,28}[a-z0-9])?$`, label.For(name))
		assert.NotEqual(t, label.For(name), label.For(name+"X"))
	})
}
