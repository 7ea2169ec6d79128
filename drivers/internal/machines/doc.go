// Package machines tests the drivers on real machines: a Debian guest in QEMU
// for each cloud, and a kubelet. .ci/machines sets them up and runs the tests.
package machines
