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
  scheduler: {description: When datasets are synced}
  districts: {description: The districts that values are made for}
  dhis2: {description: The DHIS2 server that it works with}
  allowed_origins: {<<: *texts, description: The web pages that may call the server}
