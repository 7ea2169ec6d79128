tosca_definitions_version: tosca_simple_yaml_1_3
metadata:
  template_name: shop
imports:
  - file: types/software.yaml
    namespace_prefix: sw
  - https://types.example/remote.yaml
topology_template:
  inputs:
    port: {type: integer, default: 8080}
    release: {type: string, default: stable}
    token: {type: string}
  node_templates:
    vm:
      type: tosca.nodes.Compute
    db:
      type: sw:Database
      requirements:
        - machine: vm
    web:
      type: sw:Web
      properties:
        port: {get_input: port}
        url: {concat: ["http://db:", {get_property: [db, port]}, /, {get_input: release}]}
        token: {get_input: token}
        limits: {cpus: 1, memory: 1GiB}
      artifacts:
        launcher: bin/web.sh
      interfaces:
        Standard:
          inputs: {MODE: live}
          operations:
            start:
              implementation: {primary: launcher}
              inputs: {PORT: {get_property: [SELF, port]}}
      requirements:
        - machine: vm
        - store: db
        - metrics: {node: canary, relationship: optional}
        - mail: tosca.nodes.Root
    canary:
      copy: db
      properties: {port: 1}
  relationship_templates:
    optional:
      type: tosca.relationships.ConnectsTo
      properties: {cascade: false}
  groups:
    data:
      members: [db, canary]
  policies:
    - near:
        type: tosca.policies.Placement
        targets: [data]
        properties: {location: "local://"}
    - web_protocol:
        type: tosker.policies.Protocol
        targets: [web]
        properties:
          initial_state: deleted
          states:
            deleted:
            created:
            running: {requires: [machine, store], offers: [feature]}
          transitions:
            - {source: deleted, target: created, interface: Standard, operation: create, requires: [machine], cost: 20}
            - {source: created, target: running, interface: Standard, operation: start}
          faults:
            - {source: running, target: created}
