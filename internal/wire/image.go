package wire

import "strings"

// DockerHub is the registry of an image whose name has none.
const DockerHub = "docker.io"

// A Login is for a container registry. Password is a reference, as in Attempt.Secrets.
type Login struct {
	Username string `json:"username"`
	Password string `json:"password"`
}

// SplitImage returns an image's registry and the rest of its name, by Docker's rule.
func SplitImage(image string) (registry, rest string) {
	first, rest, found := strings.Cut(image, "/")
	if found && (strings.ContainsAny(first, ".:") || first == "localhost") {
		return first, rest
	}
	return DockerHub, image
}
