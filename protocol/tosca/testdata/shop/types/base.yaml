tosca_definitions_version: tosca_simple_yaml_1_3
imports:
  - software.yaml # a cycle, which must do no harm
capability_types:
  Postgres: {derived_from: tosca.capabilities.Endpoint}
relationship_types:
  InstalledOn: {derived_from: tosca.relationships.HostedOn}
node_types:
  Software:
    derived_from: tosca.nodes.Root
    properties:
      port: {type: integer}
      user: {type: string, default: app}
    requirements:
      - machine: {relationship: InstalledOn}
    interfaces:
      tosca.interfaces.node.lifecycle.Standard:
        create:
          implementation: install.sh
          inputs:
            USER: {type: string, value: {get_property: [SELF, user]}}
        start: run.sh
