$schema: http://json-schema.org/draft-07/schema#
title: An instance of rhain's climate service
type: object
required: [data_dir]
definitions:
  texts: &texts {type: [string, array, "null"], items: {type: string}}
properties:
  id: {type: string}
  name: {type: string}
  data_dir: {type: string, description: The folder of its stores}
  plugins_dir: {type: string, description: "The folder of its templates, processes and scripts"}
  extent:
    type: [object, "null"]
    properties:
      name: {type: string}
      description: {type: string}
      country_code: {type: string}
      bbox:
        description: West, south, east and north, in degrees
        type: array
        minItems: 4
        maxItems: 4
        items: {type: [number, string]}
  crs: {type: [string, integer]}
  utc_offset_hours: {type: [number, string]}
  permissions:
    description: What its scripts may reach
    type: [object, "null"]
    properties: {read: *texts, write: *texts, net: *texts, env: *texts}
  read_only: {type: [boolean, string], description: Whether the server's clients may only read}
  store_format: {enum: [zarr, icechunk]}
  scheduler:
    description: When the server syncs which dataset
    type: [object, "null"]
    properties:
      enabled: {type: [boolean, string]}
      timezone: {type: string, examples: [UTC, Africa/Blantyre]}
      dataset_sync:
        type: [array, "null"]
        items:
          type: object
          required: [dataset_id, cron]
          properties:
            dataset_id: {type: string}
            cron: {type: string, examples: ["0 6 * * *"]}
            publish: {type: [boolean, string]}
            max_attempts: {type: integer, minimum: 1}
  dhis2_connections:
    type: [array, "null"]
    items:
      type: object
      required: [id, url, token_env]
      properties:
        id: {type: string}
        url: {type: string}
        token_env: {type: string, description: The environment variable that holds a personal access token}
        retries: {type: integer, minimum: 0}
  allowed_origins: {type: [array, "null"], items: {type: string}, description: The web pages that may read what is published}
