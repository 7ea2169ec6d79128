package spot

// CasesDrawn counts the hypothetical launches that the model holds.
func (m *Model) CasesDrawn() (n int) {
	for _, mm := range m.markets {
		for _, base := range mm.bases {
			n += len(base.launches)
		}
	}
	return n
}
