// Package release has only tests. They check the module as a whole: what
// imports what, that the docs and examples work, and that it installs.
package release
