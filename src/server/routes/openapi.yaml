openapi: 3.1.0
info:
  title: rhain
  description: Managed climate datasets and their processes. A server that has a token needs it on all but /, /health, /conformance, /.well-known/openeo and /ui.
security: [{}, {bearer: []}, {basic: []}]

components:
  securitySchemes:
    bearer: {type: http, scheme: bearer}
    basic: {type: http, scheme: basic, description: "Any user, with the token as the password"}
  parameters:
    id: {name: id, in: path, required: true, schema: {type: string, minLength: 1}}
    prefer: {name: Prefer, in: header, description: Asks for a job, schema: {type: string, examples: [respond-async]}}
  responses:
    Failure:
      description: >-
        400 a bad argument, or a process that failed; 401 no token; 403 another origin; 404 nothing of that name;
        409 no data, a busy store, or a source that failed; 413 too large a body; 415 or 422 a body that is not the JSON
        expected; 429 a full queue; 500 a script that does not load, or a job that aborted; 503 shutting down
      content: {application/json: {schema: {$ref: "#/components/schemas/Failure"}}}
    Accepted:
      description: The job
      headers: {Location: {description: Where to ask for it, schema: {type: string}}}
      content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
  schemas:
    Failure:
      type: object
      required: [detail, code, message]
      properties:
        detail: &text {type: string}
        code: *text
        message: *text
        file: {type: [string, "null"], description: The script that failed}
        line: {type: [integer, "null"]}
    Period: {type: [string, integer], description: A period's id or a date, examples: ["2024-01-31"]}
    Links:
      type: array
      items: {type: object, required: [rel, href], properties: {rel: *text, href: *text}}
    Dataset:
      type: object
      required: [dataset_id, source_dataset_id, dataset_name, variable, period_type, extent, links, publication]
      properties:
        dataset_id: *text
        source_dataset_id: *text
        dataset_name: &optional {type: [string, "null"]}
        variable: *optional
        period_type: *optional
        units: *optional
        periods: {type: integer}
        missing_periods: {type: integer}
        last_updated: *optional
        gaps: &gaps {type: array, items: {type: object, required: [start, end]}, description: The periods that it lacks}
        stale: {type: boolean, description: Whether a source of this derived dataset has changed}
        extent:
          type: object
          properties:
            spatial: &box {type: object, required: [xmin, ymin, xmax, ymax], additionalProperties: {type: number}}
            spatial_wgs84: *box
            temporal: {type: object, properties: {start: *optional, end: *optional}}
        publication: {type: object, properties: {status: {enum: [published, unpublished]}, published_at: *optional}}
        versions: {type: array, items: {type: object, required: [created_at, format, coverage, request_scope]}}
        links: &links {$ref: "#/components/schemas/Links"}
    Ingestion:
      type: object
      required: [ingestion_id, status, dataset]
      properties: {ingestion_id: *text, status: {const: completed}, dataset: &dataset {$ref: "#/components/schemas/Dataset"}}
    Plan:
      type: object
      required: [source_dataset_id, sync_kind, action, reason, message, current_start, current_end, target_end]
      properties:
        action: {enum: [not_syncable, no_op, append, rematerialize]}
        reason: *text
        target_end_source: *text
        delta_start: *optional
        delta_end: *optional
        gaps: *gaps
        changed: {type: array, items: *text, description: The scripts and settings that differ from those that made it}
        overdue: {<<: *optional, description: Says how far the source has fallen behind}
    Job:
      type: object
      required: [jobID, processID, status, createdAt, attempt, progress, cancelRequested, links]
      properties:
        jobID: *text
        processID: *text
        datasetID: *optional
        subject: {<<: *optional, description: The dataset that a process was given}
        title: *optional
        outcome: {<<: *optional, description: "What it did, in a sentence"}
        status: {enum: [created, accepted, running, retrying, successful, failed, cancelled]}
        createdAt: *text
        startedAt: *optional
        finishedAt: *optional
        attempt: {type: integer}
        request: {type: [object, "null"]}
        progress: {type: object, required: [done, total, percent, message]}
        result: {}
        error: {type: [object, "null"], required: [type, message]}
        notes: {type: array, items: *text, description: "About the result, such as what an export leaves out"}
        cancelRequested: {type: boolean}
        links: *links
    Process:
      type: object
      required: [id, title, description, parameters, jobControlOptions, links]
      properties: {id: *text, parameters: {type: array, items: {type: object, required: [name, schema]}}}
    Collection:
      type: object
      required: [id, stac_version, extent, "cube:dimensions", "cube:variables", "proj:code", assets, links]

x-shared:
  id: &id {$ref: "#/components/parameters/id"}
  prefer: &prefer {$ref: "#/components/parameters/prefer"}
  period: &period {$ref: "#/components/schemas/Period"}
  end: &end {anyOf: [*period, {type: "null"}]}
  accept: &accept {type: [boolean, "null"], description: "Adds to the store, though the template or its scripts have changed"}
  publish: &publish {type: [boolean, "null"], description: "Without it, a new dataset is published and another stays as it is"}
  fails: &fails {default: {$ref: "#/components/responses/Failure"}}
  queued: &queued {"202": {$ref: "#/components/responses/Accepted"}, <<: *fails}
  object: &object {"200": {description: An object, content: {application/json: {schema: {type: object}}}}, <<: *fails}
  list: &list
    "200": {description: A list, content: {application/json: {schema: {type: object, required: [kind, items]}}}}
    <<: *fails
  empty: &empty {"204": {description: Done}, <<: *fails}
  name: &name {name: name, in: path, required: true, schema: {type: string, minLength: 1}}
  bytes: &bytes {schema: {type: string, format: binary}}

paths:
  /: {get: {summary: openEO capabilities, responses: *object}}
  /.well-known/openeo: {get: {summary: openEO versions, responses: *object}}
  /conformance: {get: {summary: The standards that it follows, responses: *object}}
  /credentials/basic: {get: {summary: "openEO's login, with the token as the password", responses: *object}}
  /process_graphs: {get: {summary: The workflows, responses: *object}}
  /process_graphs/{id}: {get: {summary: One workflow, parameters: [*id], responses: *object}}
  /overview:
    get:
      summary: "Every dataset's state, the schedule, and the jobs"
      parameters: [{name: jobs, in: query, description: How many that are over, schema: {type: integer, minimum: 0}}]
      responses: *object
  /leftovers: {get: {summary: "What is left to port, and the keys that do nothing", responses: *object}}
  /check: {post: {summary: Look for mistakes in the config and its scripts, responses: *object}}
  /file_formats: {get: {summary: The formats of save_result, responses: *object}}
  /health: {get: {summary: Whether the server is up, responses: *object}}
  /extent: {get: {summary: The instance's area, responses: *object}}
  /openapi.json: {get: {summary: This document, responses: *object}}
  /ui: {get: {summary: The operator's page, responses: {"200": {description: The page, content: {text/html: {}}}, <<: *fails}}}

  /processes: {get: {summary: The processes, responses: *object}}
  /processes/{id}:
    get:
      summary: One process
      parameters: [*id]
      responses: {"200": {description: The process, content: {application/json: {schema: {$ref: "#/components/schemas/Process"}}}}, <<: *fails}
  /processes/{id}/execution:
    post:
      summary: Run a process
      parameters: [*id, *prefer]
      requestBody: {description: "Its arguments by name, bare or under `inputs`", content: {application/json: {schema: {type: object}}}}
      responses:
        "200": {description: Its result, content: {application/json: {schema: {}}}}
        "201": {description: "The job, for a body with `inputs`", content: {application/json: {schema: {type: object}}}}
        <<: *queued
  /result:
    post:
      summary: Run an openEO process graph
      requestBody: &graph
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [process]
              properties:
                process:
                  type: object
                  required: [process_graph]
                  properties:
                    process_graph:
                      type: object
                      additionalProperties:
                        type: object
                        required: [process_id, arguments]
                        properties: {process_id: *text, arguments: {type: object}, result: {type: boolean}}
      responses:
        "200": &file
          description: The result, in the format of its save_result or else as JSON
          content: {application/json: {schema: {}}, application/x-netcdf: *bytes, image/tiff: *bytes, text/csv: {}, application/vnd.apache.parquet: *bytes}
        <<: *fails
  /jobs:
    get: {summary: openEO's batch jobs, responses: *object}
    post: {summary: "Make a batch job, which waits to be started", requestBody: *graph, responses: {"201": {description: Its id is in OpenEO-Identifier}, <<: *fails}}
  /jobs/{id}:
    get: {summary: "A job, as openEO or OGC API Processes shows it", parameters: [*id], responses: *object}
    delete: {summary: Cancel and delete a job, parameters: [*id], responses: {"204": {description: A graph's job is gone}, <<: *object}}
  /jobs/{id}/logs: {get: {summary: A job's notes and failure, parameters: [*id], responses: *object}}
  /jobs/{id}/results:
    get: {summary: A job's result, parameters: [*id], responses: *object}
    post: {summary: Start a batch job, parameters: [*id], responses: {"202": {description: It is queued}, <<: *fails}}
    delete: {summary: Cancel a job, parameters: [*id], responses: *empty}
  /jobs/{id}/results/{name}: {get: {summary: A job's result as a file, parameters: [*id, *name], responses: {"200": *file, <<: *fails}}}

  /districts: {get: {summary: The named sets of districts, responses: *list}}
  /districts/{id}:
    get: {summary: One set, parameters: [*id], responses: {"200": {description: GeoJSON, content: {application/geo+json: {}}}, <<: *fails}}
    put:
      summary: "Keep a set: from a file in base64, or from DHIS2 by level"
      parameters: [*id]
      requestBody:
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties: {file_name: *text, content: *text, id_property: *text, layer: *text, crs: *text, connection: *text, level: {type: integer}, replace: {type: boolean}}
      responses: *object
    delete: {summary: Delete a set, parameters: [*id], responses: *empty}

  /ingestions:
    get: {summary: The ingestions that came through the server, responses: *list}
    post:
      summary: Fetch the periods of a range that a dataset lacks
      parameters: [*prefer]
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [dataset_id]
              additionalProperties: false
              properties: {dataset_id: *text, start: *period, end: *end, overwrite: {type: [boolean, "null"]}, publish: *publish, accept_changes: *accept}
      responses:
        "200": &ingestion {description: The ingestion, content: {application/json: {schema: {$ref: "#/components/schemas/Ingestion"}}}}
        <<: *queued
  /ingestions/{id}: {get: {summary: One ingestion, parameters: [*id], responses: {"200": *ingestion, <<: *fails}}}
  /sync/{id}/plan:
    get:
      summary: What a sync would do
      parameters: [*id, {name: end, in: query, schema: *text}]
      responses: {"200": {description: The plan, content: {application/json: {schema: &plan {$ref: "#/components/schemas/Plan"}}}}, <<: *fails}
  /sync/{id}:
    post:
      summary: Fetch what is new, or make a derived dataset again
      parameters: [*id, *prefer]
      requestBody:
        content: {application/json: {schema: {type: object, additionalProperties: false, properties: {end: *end, publish: *publish, accept_changes: *accept}}}}
      responses:
        "200":
          description: What was done
          content:
            application/json:
              schema:
                type: object
                required: [sync_id, status, message, dataset, sync_detail]
                properties: {sync_id: *optional, status: {enum: [completed, up_to_date, incomplete, not_syncable]}, dataset: *dataset, sync_detail: *plan}
        <<: *queued

  /internal/jobs: {get: {summary: "The jobs, newest first, without their requests and results", responses: *list}}
  /internal/jobs/{id}: &job
    get:
      summary: One job
      parameters: [*id]
      responses: {"200": &record {description: The job, content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}}, <<: *fails}
    delete: {summary: Cancel a job, parameters: [*id], responses: {"202": *record, <<: *fails}}
  /ingestions/jobs/{id}: *job

  /dataset-templates: {get: {summary: The templates, responses: *list}}
  /dataset-templates/{id}: {get: {summary: "A template with its coverage, and without its params", parameters: [*id], responses: *object}}
  /datasets: {get: {summary: "The datasets that have data, and those that are `unreadable`", responses: *list}}
  /datasets/{id}:
    get:
      summary: One dataset, with its versions
      parameters: [*id]
      responses: {"200": {description: The dataset, content: {application/json: {schema: *dataset}}}, <<: *fails}
    delete: {summary: Delete a dataset's data, parameters: [*id, *prefer], responses: &done {<<: [*object, *queued]}}
  /datasets/{id}/verify: {post: {summary: "Read all of a store, and compare its checksums", parameters: [*id, *prefer], responses: *done}}
  /datasets/{id}/publication:
    put:
      summary: Publish or withhold a dataset
      parameters: [*id]
      requestBody: {content: {application/json: {schema: {type: object, required: [publish], properties: {publish: {type: boolean}}}}}}
      responses: *object
  /datasets/{id}/map: {get: {summary: "The grid, scale and lines of the page's map", parameters: [*id], responses: *object}}
  /datasets/{id}/map/cells:
    get:
      summary: The values of the page's map
      parameters: [*id, {name: period, in: query, schema: *text}, {name: layer, in: query, schema: {type: integer, minimum: 0}}]
      responses: *object
  /datasets/{id}/map/districts/{name}:
    get:
      summary: A set of districts on the page's map
      parameters: [*id, *name]
      responses: {"200": {description: Their outlines, content: {application/json: {schema: {type: array}}}}, <<: *fails}
  /datasets/{id}/periods: {get: {summary: The ids of a published dataset's periods, parameters: [*id], responses: *list}}
  /datasets/{id}/map.png:
    get:
      summary: A map of one period
      parameters: [*id, {name: period, in: query, description: The default is the last, schema: *text}]
      responses: {"200": {description: The map, content: {image/png: *bytes}}, <<: *fails}
  /datasets/{id}/download:
    get:
      summary: A published dataset as NetCDF
      parameters: [*id]
      responses: {"200": {description: The file, content: {application/x-netcdf: *bytes}}, <<: *fails}

  /zarr/{id}/{key}:
    get:
      summary: An object of a published Zarr v3 store
      parameters:
        - *id
        - {name: key, in: path, required: true, description: May hold slashes, schema: {type: string, examples: [zarr.json]}}
        - {name: Range, in: header, schema: {type: string, examples: [bytes=0-99]}}
      responses:
        "200": {description: All of it, content: {application/json: {schema: {type: object}}, application/octet-stream: *bytes}}
        "206": {description: The range, content: {"*/*": {}}}
        <<: *fails

  /stac/catalog.json: {get: {summary: The STAC catalog of published datasets, responses: *object}}
  /stac/collections/{id}:
    get:
      summary: A STAC collection
      parameters: [*id]
      responses: &collection
        "200": {description: The collection, content: {application/json: {schema: {$ref: "#/components/schemas/Collection"}}}}
        <<: *fails
  /collections: {get: {summary: openEO's collections, responses: *object}}
  /collections/{id}: {get: {summary: "One of them, with its variables as bands", parameters: [*id], responses: *collection}}
