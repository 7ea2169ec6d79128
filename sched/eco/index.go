package eco

import "slices"

// fanOut is the most entries in a node. Wide nodes keep a search to a few cache lines.
const fanOut = 16

// A key orders the hosts of a class from fullest to emptiest.
type key struct {
	freeCPU int64
	// tie puts running hosts before sleeping ones, and then goes by position in the fleet.
	tie int64
}

func (k key) less(o key) bool {
	return k.freeCPU < o.freeCPU || k.freeCPU == o.freeCPU && k.tie < o.tie
}

// An entry is a host in a leaf. In an inner node it stands for a subtree: key is
// an upper bound on its keys and room the most of each resource on any one host.
type entry struct {
	key   key
	room  Resources
	child *node
}

type node struct {
	size    int
	entries [fanOut]entry
}

// An index is a B+tree of hosts. The order finds enough CPU and the subtree
// maxima find enough memory, so a search that is short of either is logarithmic.
// Nodes are dropped when empty and never merged, which keeps the height
// logarithmic in the number of insertions.
type index struct {
	root  *node
	spare []*node
}

func (x *index) newNode() *node {
	if last := len(x.spare) - 1; last >= 0 {
		n := x.spare[last]
		x.spare = x.spare[:last]
		return n
	}
	return new(node)
}

func (n *node) live() []entry { return n.entries[:n.size] }

// search returns the position of the first entry whose key is at least k.
func (n *node) search(k key) int {
	i := 0
	for i < n.size && n.entries[i].key.less(k) {
		i++
	}
	return i
}

func (n *node) room() Resources {
	var room Resources
	for i := range n.live() {
		room = room.max(n.entries[i].room)
	}
	return room
}

func (n *node) asEntry() entry { return entry{n.entries[n.size-1].key, n.room(), n} }

func (n *node) put(i int, e entry) {
	copy(n.entries[i+1:n.size+1], n.entries[i:n.size])
	n.entries[i] = e
	n.size++
}

func (x *index) insert(k key, room Resources) {
	if x.root == nil {
		x.root = x.newNode()
	}
	if x.root.size == fanOut {
		old := x.root.asEntry()
		x.root = x.newNode()
		x.root.put(0, old)
	}
	n := x.root
	for n.size > 0 && n.entries[0].child != nil {
		i := min(n.search(k), n.size-1)
		if n.entries[i].child.size == fanOut {
			x.split(n, i)
			if n.entries[i].key.less(k) {
				i++
			}
		}
		e := &n.entries[i]
		if e.key.less(k) {
			e.key = k
		}
		e.room, n = e.room.max(room), e.child
	}
	n.put(n.search(k), entry{key: k, room: room})
}

// split halves the full child at i of a parent that has space for one more.
func (x *index) split(parent *node, i int) {
	left, right := parent.entries[i].child, x.newNode()
	left.size, right.size = fanOut/2, copy(right.entries[:], left.entries[fanOut/2:])
	parent.put(i, left.asEntry())
	parent.entries[i+1].child, parent.entries[i+1].room = right, right.room()
}

// remove takes out a key that is present.
func (x *index) remove(k key) {
	x.removeBelow(x.root, k)
	for x.root.size == 1 && x.root.entries[0].child != nil {
		old := x.root
		x.root, old.size = old.entries[0].child, 0
		x.spare = append(x.spare, old)
	}
}

// removeBelow reports whether the maxima of n may have fallen.
func (x *index) removeBelow(n *node, k key) bool {
	i := n.search(k)
	e := &n.entries[i]
	if e.child != nil {
		if !x.removeBelow(e.child, k) {
			return false
		}
		if e.child.size > 0 {
			before := e.room
			e.room = e.child.room()
			return e.room != before
		}
		x.spare = append(x.spare, e.child)
	}
	n.size = len(slices.Delete(n.live(), i, i+1))
	return true
}

// first returns the lowest key with at least freeCPU whose room covers need.
func (n *node) first(freeCPU int64, need *Resources) (key, bool) {
	for i := range n.live() {
		e := &n.entries[i]
		if e.key.freeCPU < freeCPU || !e.room.Covers(*need) {
			continue
		}
		if e.child == nil {
			return e.key, true
		}
		if k, ok := e.child.first(freeCPU, need); ok {
			return k, true
		}
	}
	return key{}, false
}

// last returns the highest key whose room covers need.
func (n *node) last(need *Resources) (key, bool) {
	for i := n.size - 1; i >= 0; i-- {
		e := &n.entries[i]
		if !e.room.Covers(*need) {
			continue
		}
		if e.child == nil {
			return e.key, true
		}
		if k, ok := e.child.last(need); ok {
			return k, true
		}
	}
	return key{}, false
}
