$schema: http://json-schema.org/draft-07/schema#
title: Dataset templates of rhain's climate service
anyOf:
  - {type: array, items: {$ref: "#/definitions/template"}}
  - $ref: "#/definitions/template"
definitions:
  template:
    type: object
    required: [id]
    properties:
      id: {type: string}
      name: {type: string}
      short_name: {type: string}
      variable: {type: string}
      period_type: {type: string, examples: [hourly, daily, dekadal, weekly, monthly, quarterly, yearly, climatology]}
      temporal_direction: {enum: [past, historical, future, spanning]}
      produced_by: {type: string, description: The process that makes it}
      arguments: {type: object, description: Those of that process}
      units: {type: [string, number]}
      standard_name: {type: string}
      cell_methods: {type: string, examples: ["time: sum", "time: mean"]}
      resolution: {}
      source: {type: string}
      source_url: {type: string}
      source_crs: {type: [string, integer]}
      reprojection: {type: string, description: How values get onto the instance's grid from another system}
      display: {type: [object, "null"]}
      ingestion:
        description: Where its values come from
        type: [object, "null"]
        properties:
          plugin: {type: string, description: "A script, such as sources.showers"}
          function: {type: string}
          default_params: {type: [object, "null"]}
          params: {type: [object, "null"]}
      transforms:
        type: [array, string, "null"]
        items:
          type: [string, object]
          required: [function]
          properties: {function: {type: string}, params: {type: [object, "null"]}}
      sync:
        description: How it is kept current
        type: object
        properties:
          kind: {type: string, examples: [temporal, release, static]}
          execution: {type: string, examples: [append, rematerialize]}
          provisional_periods: {type: integer, minimum: 0, description: How many of the last periods are fetched again}
          expected_lag_days: {type: integer, minimum: 0}
          availability: {type: [object, "null"], properties: {latest_available_function: {type: string}}}
      extents:
        type: [object, "null"]
        properties:
          spatial: {type: object, properties: {bbox: {type: array, minItems: 4, maxItems: 4}}}
          temporal: {type: object, properties: {begin: {}, end: {}}}
