package azure

// NewRegions is what a URL with several regions opens, here with the endpoint of a fake.
var NewRegions = newRegions
