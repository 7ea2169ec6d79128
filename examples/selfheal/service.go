package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

// serve is one component: it answers with its name and what its dependencies answer.
func serve(name string, dependencies []string, warmUp time.Duration) error {
	time.Sleep(warmUp)
	http.HandleFunc("/health", func(http.ResponseWriter, *http.Request) {})
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		var answers []string
		for _, dependency := range dependencies {
			answer, err := ask(os.Getenv(strings.ToUpper(dependency) + "_ADDRESS"))
			if err != nil {
				http.Error(w, err.Error(), http.StatusBadGateway)
				return
			}
			answers = append(answers, answer)
		}
		fmt.Fprintf(w, "%s(%s)", name, strings.Join(answers, " "))
	})
	return http.ListenAndServe("127.0.0.1:"+os.Getenv("PORT"), nil)
}

func ask(address string) (string, error) {
	response, err := http.Get("http://" + address)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", response.Status, body)
	}
	return string(body), err
}
