package azure_test

import (
	"fmt"
	"log"

	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"

	"github.com/tenure/tenure/drivers/azure"
)

func ExampleNew() {
	credential, err := azidentity.NewAzureCLICredential(nil)
	if err != nil {
		log.Fatal(err)
	}
	scope := azure.Scope{Subscription: "00000000-0000-0000-0000-000000000000", ResourceGroup: "batch", Region: "westeurope"}
	provider, err := azure.New(scope, credential, azure.Options{Types: []string{"Standard_D*_v5"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(provider.Name())
	// Output: azure
}
