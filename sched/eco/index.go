package eco

import (
	"math"
	"slices"
)

// fanOut is the most entries in a node. Wide nodes keep a search to a few cache lines.
const fanOut = 16

// A space is what a host has free: room if its guests are cut to their floors, and spareCPU if they are not.
type space struct {
	room     Resources
	spareCPU int64
	// both is the lesser of spare CPU and memory, in 2³² parts of the host. Its maximum rules out
	// a subtree in which some hosts have only CPU left and the others only memory.
	both int64
}

// space describes what a host of the class has, or what a VM needs of it.
func (c *Class) space(room Resources, spareCPU int64) space {
	both := min(float64(spareCPU)/float64(c.capacity.MilliCPU), float64(room.Memory)/float64(c.capacity.Memory))
	return space{room, spareCPU, int64(max(both, 0) * (1 << 32))}
}

var noSpace = space{spareCPU: math.MinInt64}

func (s space) max(o space) space {
	return space{s.room.max(o.room), max(s.spareCPU, o.spareCPU), max(s.both, o.both)}
}

func (s *space) covers(need *space) bool {
	return s.both >= need.both && s.spareCPU >= need.spareCPU && s.room.Covers(need.room)
}

// An entry is a host in a leaf. In an inner node it stands for a subtree: key is
// an upper bound on its keys and space the most of each resource on any one host.
type entry struct {
	key int64
	space
	host  *host
	child *node
}

type node struct {
	size    int
	entries [fanOut]entry
}

// An index is a B+tree of hosts. The subtree maxima find a host with enough of
// any one resource in logarithmic time. Nodes are dropped when empty and never
// merged, which keeps the height logarithmic in the number of insertions.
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

func (n *node) live() []entry {
	if n == nil {
		return nil
	}
	return n.entries[:n.size]
}

// search returns the position of the first entry whose key is at least key.
func (n *node) search(key int64) int {
	i := 0
	for i < n.size && n.entries[i].key < key {
		i++
	}
	return i
}

func (n *node) space() space {
	most := noSpace
	for i := range n.live() {
		most = most.max(n.entries[i].space)
	}
	return most
}

func (n *node) asEntry() entry {
	return entry{key: n.entries[n.size-1].key, space: n.space(), child: n}
}

func (n *node) put(i int, e entry) {
	copy(n.entries[i+1:n.size+1], n.entries[i:n.size])
	n.entries[i] = e
	n.size++
}

func (x *index) insert(added entry) {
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
		i := min(n.search(added.key), n.size-1)
		if n.entries[i].child.size == fanOut {
			x.split(n, i)
			if n.entries[i].key < added.key {
				i++
			}
		}
		e := &n.entries[i]
		e.key, e.space, n = max(e.key, added.key), e.max(added.space), e.child
	}
	n.put(n.search(added.key), added)
}

// split halves the full child at i of a parent that has space for one more.
func (x *index) split(parent *node, i int) {
	left, right := parent.entries[i].child, x.newNode()
	left.size, right.size = fanOut/2, copy(right.entries[:], left.entries[fanOut/2:])
	parent.put(i, left.asEntry())
	parent.entries[i+1].child, parent.entries[i+1].space = right, right.space()
}

// remove takes out a key that is present.
func (x *index) remove(key int64) {
	x.removeBelow(x.root, key)
	for x.root.size == 1 && x.root.entries[0].child != nil {
		old := x.root
		x.root, old.size = old.entries[0].child, 0
		x.spare = append(x.spare, old)
	}
}

// removeBelow reports whether the maxima of n may have fallen.
func (x *index) removeBelow(n *node, key int64) bool {
	i := n.search(key)
	e := &n.entries[i]
	if e.child != nil {
		if !x.removeBelow(e.child, key) {
			return false
		}
		if e.child.size > 0 {
			before := e.space
			e.space = e.child.space()
			return e.space != before
		}
		x.spare = append(x.spare, e.child)
	}
	n.size = len(slices.Delete(n.live(), i, i+1))
	return true
}

// visit yields the hosts whose space covers need, by rising key, until yield
// returns false. yield may raise need.
func (n *node) visit(need *space, yield func(*host) bool) bool {
	for i := range n.live() {
		e := &n.entries[i]
		if !e.covers(need) {
			continue
		}
		if e.child == nil && !yield(e.host) || !e.child.visit(need, yield) {
			return false
		}
	}
	return true
}
