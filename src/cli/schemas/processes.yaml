$schema: http://json-schema.org/draft-07/schema#
title: Processes of rhain's climate service
anyOf:
  - {type: array, items: {$ref: "#/definitions/process"}}
  - $ref: "#/definitions/process"
definitions:
  process:
    type: object
    required: [id, title, execution]
    properties:
      id: {type: string}
      title: {type: string}
      description: {type: string}
      version: {type: [string, number]}
      expose: {type: boolean, description: Whether the server offers it}
      jobControlOptions: {type: array, items: {type: string}}
      execution:
        type: object
        required: [function]
        properties:
          function: {type: string, description: "A script function of `args` and `ctx`, such as local.wet_days"}
      format: {type: string, examples: [CSV], description: "That of its result, where it ends a graph"}
      parameters:
        description: Each is a default value, or a mapping that describes it
        additionalProperties:
          properties:
            type: {enum: [bool, int, float, string, str, list, array, map, dict, any]}
            default: {}
            required: {type: boolean}
            help: {type: string}
