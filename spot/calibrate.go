package spot

type probe struct{}
