$schema: http://json-schema.org/draft-07/schema#
title: A list of events for rhain
definitions:
  event:
    type: object
    required: [event_key, event_mask_uri]
    properties:
      event_key: {type: [string, number]}
      event_mask_uri: {type: string}
      collection_uris:
        description: The granules of each collection
        type: object
        additionalProperties: {type: [string, array], items: {type: string}}
      static_uris: {type: object, additionalProperties: {type: string}}
      s3_credentials: {description: The keys for the granules}
      input_credentials: {description: The keys for the mask and the statics}
  list: {type: array, items: {$ref: "#/definitions/event"}}
anyOf:
  - $ref: "#/definitions/list"
  - $ref: "#/definitions/event"
  - {type: object, required: [events], properties: {events: {$ref: "#/definitions/list"}}}
