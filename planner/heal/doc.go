// Package heal keeps an application running. When a component fails, a
// [Supervisor] stops what depends on it, repairs it the cheapest way, and brings
// everything back in order.
//
// It observes each component through a [Controller], asks package planner for a
// plan, and starts each operation as soon as its predecessors have finished.
// When anything unforeseen happens it plans again, without waiting for the
// operations under way. It stores nothing: a new Supervisor adopts whatever the
// Controllers find running. [Supervisor.Retarget] and [Supervisor.Steer] change
// the target as it runs, for a rolling upgrade or a failover.
//
// Packages process, instance and kube hold Controllers, which one application
// may mix. Package app puts them together from a TOSCA or Compose file, and
// package server offers planning and healing over HTTP. [Monkey] and [Simulate]
// inject faults and measure the recovery.
package heal
