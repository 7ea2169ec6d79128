package workflow

// A timeline holds one processor's idle time: everything from tail on, and the
// gaps before it. The gaps form a treap in which each node knows the longest
// gap below it, so the first one that fits is found in logarithmic time.
// Empty gaps are kept, because a task without work fits between any two others.
type timeline struct {
	tail float64
	root int32
	gaps []gap // gaps[0] stands for no node
}

type gap struct {
	from, to, longest float64
	left, right       int32
}

func (t *timeline) reset(freeAt float64) {
	t.tail, t.root, t.gaps = freeAt, 0, append(t.gaps[:0], gap{longest: -1})
}

// earliest returns the first time from ready on at which length fits, and the gap there (0 for the tail).
func (t *timeline) earliest(ready, length float64) (float64, int32) {
	if ready >= t.tail {
		return ready, 0
	}
	if at := t.firstFit(t.root, ready, length); at != 0 {
		return max(ready, t.gaps[at].from), at
	}
	return t.tail, 0
}

func (t *timeline) firstFit(node int32, ready, length float64) int32 {
	for t.gaps[node].longest >= length {
		g := &t.gaps[node]
		if g.to >= ready+length {
			if at := t.firstFit(g.left, ready, length); at != 0 {
				return at
			}
			if g.from+length <= g.to {
				return node
			}
		}
		node = g.right
	}
	return 0
}

// reserve takes the time from start to end out of the gap that earliest returned.
func (t *timeline) reserve(at int32, start, end float64) {
	added := gap{from: t.tail, to: start}
	if at == 0 {
		t.tail = end
	} else {
		added = gap{from: end, to: t.gaps[at].to}
		t.shorten(t.root, t.gaps[at], start)
	}
	added.longest = added.to - added.from
	t.gaps = append(t.gaps, added)
	t.root = t.insert(t.root, int32(len(t.gaps)-1))
}

func (g gap) before(other gap) bool {
	return g.from < other.from || g.from == other.from && g.to < other.to
}

func (t *timeline) shorten(node int32, target gap, to float64) {
	switch g := &t.gaps[node]; {
	case target.before(*g):
		t.shorten(g.left, target, to)
	case g.before(target):
		t.shorten(g.right, target, to)
	default:
		g.to = to
	}
	t.measure(node)
}

func (t *timeline) insert(node, added int32) int32 {
	if node == 0 {
		return added
	}
	g, top := &t.gaps[node], node
	if t.gaps[added].before(*g) {
		g.left = t.insert(g.left, added)
		if heapKey(g.left) > heapKey(node) {
			top = g.left
			g.left, t.gaps[top].right = t.gaps[top].right, node
		}
	} else {
		g.right = t.insert(g.right, added)
		if heapKey(g.right) > heapKey(node) {
			top = g.right
			g.right, t.gaps[top].left = t.gaps[top].left, node
		}
	}
	t.measure(node)
	if top != node {
		t.measure(top)
	}
	return top
}

func (t *timeline) measure(node int32) {
	g := &t.gaps[node]
	longest := g.to - g.from
	// Plain comparisons: the built-in max pays for NaN handling, and this is the hottest code.
	if left := t.gaps[g.left].longest; left > longest {
		longest = left
	}
	if right := t.gaps[g.right].longest; right > longest {
		longest = right
	}
	g.longest = longest
}

// heapKey scrambles a node's number, which balances the treap without a random source.
func heapKey(node int32) uint32 {
	x := uint32(node) * 0x9e3779b1
	return (x ^ x>>15) * 0x85ebca6b
}
