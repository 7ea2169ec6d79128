package eco

import "slices"

// Constraints keep a VM off hosts, when it is placed and whenever it migrates.
type Constraints struct {
	// AntiAffinity names groups. No two VMs of a group are put on one host.
	AntiAffinity []string `json:"anti_affinity,omitempty"`
	// AvoidHosts names hosts, which need not exist yet.
	AvoidHosts []string `json:"avoid_hosts,omitempty"`
}

func (c *Constraints) clone() *Constraints {
	if c == nil {
		return nil
	}
	return &Constraints{slices.Clone(c.AntiAffinity), slices.Clone(c.AvoidHosts)}
}

func (c *Constraints) allow(h *host) bool {
	return c == nil || !slices.Contains(c.AvoidHosts, h.name) &&
		!slices.ContainsFunc(c.AntiAffinity, func(group string) bool { return h.antiAffinity[group] > 0 })
}

// countGroups adds a guest's groups to those of h, or with sign -1 takes them out.
func (c *Constraints) countGroups(h *host, sign int) {
	if c == nil {
		return
	}
	if h.antiAffinity == nil {
		h.antiAffinity = map[string]int{}
	}
	for _, group := range c.AntiAffinity {
		h.antiAffinity[group] += sign
		if h.antiAffinity[group] == 0 {
			delete(h.antiAffinity, group)
		}
	}
}
