package server_test

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/tenure/tenure/planner/heal/server"
)

func Example() {
	handler, err := server.New(server.Options{})
	if err != nil {
		log.Fatal(err)
	}
	web := httptest.NewServer(handler)
	defer web.Close()
	call := func(method, path, body string) {
		request, _ := http.NewRequest(method, web.URL+path, strings.NewReader(body))
		response, err := web.Client().Do(request)
		if err != nil {
			log.Fatal(err)
		}
		defer response.Body.Close()
		_, _ = io.Copy(os.Stdout, response.Body)
	}

	call("POST", "/mm", `
tosca_definitions_version: tosca_simple_yaml_1_3
template_name: shop
topology_template:
  node_templates:
    db: {type: tosca.nodes.Database}`)
	call("PUT", "/mm/shop", `{"current": {"db": "stopped"}, "target": {"db": "started"}}`)
	call("GET", "/mm/shop/plan", "")
	// Output:
	// {"name":"shop","warnings":[]}
	// {"current":{"db":"stopped"},"target":{"db":"started"}}
	// {"plan":[{"node":"db","interface":"Lifecycle","operation":"restart"}],"cost":1,"optimal":true}
}
