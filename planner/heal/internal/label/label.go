// Package label turns users' text into short tokens that are safe as file
// names, cloud tags and Kubernetes names.
package label

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"
)

const maxLength = 30

var (
	plain  = regexp.MustCompile(`^[a-z]([a-z0-9-]*[a-z0-9])?$`)
	unsafe = regexp.MustCompile(`^[^a-z]+|[^a-z0-9]+`)
)

// For returns a DNS label of at most 30 characters. A name that is not one
// already gets a suffix, which keeps different names apart. Stored state is
// found by these labels, so the mapping must never change.
func For(name string) string {
	if len(name) <= maxLength && plain.MatchString(name) {
		return name
	}
	suffix := "-" + Digest(name)[:6]
	stem := strings.Trim(unsafe.ReplaceAllString(strings.ToLower(name), "-"), "-")
	if stem == "" {
		stem = "x"
	}
	return stem[:min(len(stem), maxLength-len(suffix))] + suffix
}

// Digest returns 16 hexadecimal digits that identify the JSON form of value.
func Digest[T any](value T) string {
	hash := sha256.New()
	_ = json.NewEncoder(hash).Encode(value) // callers pass plain data, which always encodes
	return hex.EncodeToString(hash.Sum(nil)[:8])
}
