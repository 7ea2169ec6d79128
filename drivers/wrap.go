package drivers

// As finds an optional interface, such as Historian, in a Provider or in one that it wraps.
// A wrapper keeps the interfaces of the Provider inside it by having the method
//
//	Unwrap() Provider
func As[T any](p Provider) (T, bool) {
	for {
		found, ok := p.(T)
		wrapper, wraps := p.(interface{ Unwrap() Provider })
		if ok || !wraps {
			return found, ok
		}
		p = wrapper.Unwrap()
	}
}
