tosca_definitions_version: tosca_simple_yaml_1_3
imports:
  - base.yaml
node_types:
  Database:
    derived_from: Software
    properties:
      port: {default: 5432}
    capabilities:
      sql: {type: Postgres}
  Web:
    derived_from: Software
    requirements:
      - store: {capability: tosca.capabilities.Endpoint}
