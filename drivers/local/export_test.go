package local

import "gocloud.dev/blob"

// SchemesAtInit are the buckets that an instance can open.
var SchemesAtInit = blob.DefaultURLMux().BucketSchemes()
