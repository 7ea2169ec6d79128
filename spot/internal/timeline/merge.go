package timeline

// Merge appends to l the steps of a price series and an availability series,
// each sorted and given by its length and a function from index to step. Of
// steps at one time the last counts. A market is available until it says otherwise.
func (l *Line) Merge(prices int, priceAt func(int) (Instant, float64), states int, stateAt func(int) (Instant, bool)) {
	price, available := 0.0, true
	if n := l.Len(); n > 0 {
		price, available = l.Price(n-1), l.Level(n-1) == l.Price(n-1)
	}
	now := Never
	for p, s := 0, 0; ; {
		priceTime, nextPrice, stateTime, nextState := Never, price, Never, available
		if p < prices {
			priceTime, nextPrice = priceAt(p)
		}
		if s < states {
			stateTime, nextState = stateAt(s)
		}
		next := min(priceTime, stateTime)
		if next > now {
			l.Append(now, price, available)
		}
		now = next
		switch now {
		case Never:
			return
		case priceTime:
			price, p = nextPrice, p+1
		default:
			available, s = nextState, s+1
		}
	}
}
