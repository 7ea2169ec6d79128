// Package realprograms has only tests. They run programs that know nothing of
// Tenure through revocations without notice, and compare the results with those
// of undisturbed runs. They take minutes, so they run only on request, as root:
//
//	go test ./internal/realprograms -v -timeout 30m -programs
//
// The PATH needs criu, xz, LAMMPS's lmp, and a python3 that has scikit-learn.
package realprograms
