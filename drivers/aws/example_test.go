package aws_test

import (
	"fmt"
	"log"

	sdk "github.com/aws/aws-sdk-go-v2/aws"

	"github.com/tenure/tenure/drivers/aws"
)

func ExampleNew() {
	cfg := sdk.Config{Region: "eu-west-1"} // usually from config.LoadDefaultConfig
	provider, err := aws.New(cfg, aws.Options{Types: []string{"c7*", "m7*"}, InstanceProfile: "batch"})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(provider.Name())
	// Output: aws
}
