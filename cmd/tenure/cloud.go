//go:build !nocloud

package main

// The providers, buckets and databases that URLs on the command line may name.
import (
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	_ "github.com/tenure/tenure/drivers/aws"
	_ "github.com/tenure/tenure/drivers/azure"
	_ "github.com/tenure/tenure/drivers/gcp"
	_ "github.com/tenure/tenure/drivers/kube"
)
