package cbr

// blockSize is how many cases are scored together; their scores stay in the processor's cache.
const blockSize = 512

// A block is the cases, out of a run of consecutive ones, that may still be worth retrieving.
type block struct {
	indexes        []int
	scores, locals []float64
}

func newBlock(size int) block {
	return block{make([]int, size), make([]float64, size), make([]float64, size)}
}

func (b *block) resize(n int) {
	b.indexes, b.scores, b.locals = b.indexes[:n], b.scores[:n], b.locals[:n]
}

func (b *block) reset(start, end int) {
	b.resize(end - start)
	indexes := b.indexes
	for i := range indexes {
		indexes[i] = start + i
	}
}

// atLeast compiles to no branch, which scores would make unpredictable.
func atLeast(score, least float64) int {
	if score >= least {
		return 1
	}
	return 0
}

// keep drops the cases that score below least.
func (b *block) keep(least float64) {
	indexes, scores := b.indexes, b.scores[:len(b.indexes)]
	n := 0
	for i, score := range scores {
		indexes[n], scores[n] = indexes[i], score
		n += atLeast(score, least)
	}
	b.resize(n)
}

// addLinear is the commonest step, a linear kernel in a sum, as one pass.
func (b *block) addLinear(values []float64, query, perWidth, weight float64) {
	scores := b.scores[:len(b.indexes)]
	for i, index := range b.indexes {
		scores[i] += float64(weight * falloff(values[index]-query, perWidth))
	}
}

// score fills in the block's similarities one attribute at a time, dropping a
// case as soon as perfect matches in the rest could not lift it to need.
func (m *Measure[C]) score(query C, s shelf[C], b *block, need float64) {
	const rounding = 1e-9
	scores, neutral, scale := b.scores, m.neutral(), m.scale()
	for i := range scores {
		scores[i] = neutral
	}
	rest := m.total
	for _, column := range m.order {
		a, least := &m.attributes[column], need
		rest -= a.weight
		if !m.product {
			least = (need-rounding)*scale - rest
		}
		indexes, locals := b.indexes, b.locals
		switch values := s.columns[column]; {
		case a.number == nil:
			for i, index := range indexes {
				locals[i] = a.compare(query, s.cases[index])
			}
			m.fold(b.scores, locals, a.weight)
		case !m.product && a.kernel.isLinear():
			b.addLinear(values, a.number(query), a.kernel.perWidth(), a.weight)
		default:
			for i, index := range indexes {
				locals[i] = values[index]
			}
			a.kernel.compareAll(a.number(query), locals)
			m.fold(b.scores, locals, a.weight)
		}
		if least > 0 {
			b.keep(least)
		}
	}
	for i := range b.scores {
		b.scores[i] /= scale
	}
}
