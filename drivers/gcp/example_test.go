package gcp_test

import (
	"context"
	"fmt"
	"log"

	"golang.org/x/oauth2"
	"google.golang.org/api/option"

	"github.com/tenure/tenure/drivers/gcp"
)

func ExampleNew() {
	// Without Client options, Application Default Credentials are used.
	client := oauth2.NewClient(context.Background(), oauth2.StaticTokenSource(&oauth2.Token{AccessToken: "example"}))
	provider, err := gcp.New(context.Background(), "my-project", "europe-west4", gcp.Options{
		Types: []string{"n2d-*"}, Client: []option.ClientOption{option.WithHTTPClient(client)},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer provider.Close()
	fmt.Println(provider.Name())
	// Output: gcp
}
