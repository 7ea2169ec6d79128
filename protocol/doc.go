// Package protocol models how an application's components are managed.
//
// A [Protocol] is one component's life cycle: a state machine whose states need
// requirements and offer capabilities. A [Topology] binds each requirement to
// another node, and so composes the protocols into one transition system, which
// [Topology.Enabled] and [Topology.Apply] explore a step at a time. Its rules:
//
//   - An operation runs only while the requirements of the operation and of the
//     state it leads to are satisfied, and the node's host has left its initial state.
//   - A fault is pending while a node's state needs a requirement whose capability
//     is not offered. Faults are handled, providers first, before any operation runs.
//   - The handler is the target of a [Fault] transition that needs none of the lost
//     requirements and keeps most of the others. With no such target the node is
//     [Crashed], and only a reset leaves that state.
//   - A node whose host is in its initial state is reset to its own initial state.
//   - A quorum, made with [Requirement.AtLeast], is satisfied by any k of its providers.
//   - No operation takes the number of nodes that count towards an [Exclusion] above its limit.
//
// Of equally good Fault transitions the first declared counts. Each must shrink the requirements
// and add no capability. Every Protocol has Crashed and its reset without declaring them.
//
// Package planner finds paths through this system. Packages tosca and compose
// read topologies from files.
package protocol
