package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/tenure/tenure/spot/checkpoint"
)

// A task is this binary, started with callArgument and a function's name. The function's input is in inputVariable.
const callArgument, inputVariable = "call", "INPUT"

var functions = map[string]func(input string) (string, error){
	"factor": factor,
	"sha256": func(input string) (string, error) { return fmt.Sprintf("%x", sha256.Sum256([]byte(input))), nil },
}

// call runs on an instance.
func call(name string) error {
	function := functions[name]
	if function == nil {
		return fmt.Errorf("there is no function %q", name)
	}
	result, err := function(os.Getenv(inputVariable))
	if err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(checkpoint.CurrentTask().Output, "result"), []byte(result), 0o600)
}

func factor(input string) (string, error) {
	n, err := strconv.ParseUint(input, 10, 63)
	var primes []uint64
	for p := uint64(2); p*p <= n && err == nil; p++ {
		for ; n%p == 0; n /= p {
			primes = append(primes, p)
		}
	}
	if n > 1 {
		primes = append(primes, n)
	}
	return fmt.Sprint(primes), err
}
