$schema: http://json-schema.org/draft-07/schema#
title: An event pipeline of rhain
type: object
required: [aggregation]
definitions:
  texts: &texts {type: [string, array], items: {type: string}}
  km: &km {type: number, exclusiveMinimum: 0}
  km_or_zero: &km_or_zero {type: number, minimum: 0}
  length: &length {type: [integer, string], description: "Steps, or a time such as 6h"}
  function: &function {type: string, pattern: '\.', description: "A script function, such as hooks.p90"}
  params: &params {type: [object, "null"], description: What script functions get as `params`}
  field: &field
    description: A numpy expression, or a script function
    type: [string, object]
    additionalProperties: false
    properties: {expression: {type: string}, function: *function}
  search:
    properties: &search
      collection: {<<: *texts, description: "A collection with `uris`, or several. The first gives the grid"}
      start: {type: [string, integer], description: The first time that is searched}
      end: {type: [string, integer], description: The last time that is searched}
      every: {type: string, description: "Keeps the steps at multiples of this part of a day, such as 6h"}
  fact: &fact
    enum: [start, end, duration_hours, peak_area_km2, mean_area_km2, centroid_lat, centroid_lon, track_length_km, min_lat,
           max_lat, extreme_lat, landfall_time, region, split_from, merged_into, truncated]
  attribute:
    type: object
    properties:
      collection: {type: string}
      variable: {type: string, description: "A variable of the collection, stored or derived"}
      trigger:
        description: Which steps count
        anyOf: [{enum: [first_landfall, first_intersection, null]}, *function]
      trigger_mask: {type: string, description: The static that the trigger waits for}
      transform: {anyOf: [{enum: [monthly_anomaly, null]}, *function]}
      anomaly: {type: [boolean, "null"], description: "Short for `transform: monthly_anomaly`"}
      negate: {type: [boolean, "null"]}
      mask:
        description: Which cells count
        anyOf: [{enum: [full, ais, ocean, null]}, *function]
      spatial_func:
        description: Makes one value of each step
        anyOf: [{enum: [max, min, weighted_sum, weighted_mean, min_over_levels, max_gradient, mean, quantile]}, *function]
      temporal_reducer:
        description: Makes one value of all steps
        anyOf:
          - enum: [max, min, sum, weighted_mean, mean_of_ratios, first_landfall, mean, quantile, time_of_peak, time_of_max,
                   time_of_min, integral]
          - *function
      params: *params
      footprint:
        description: Extends the mask in time or by a distance
        type: [object, "null"]
        additionalProperties: false
        properties: {before: {type: [string, integer]}, after: {type: [string, integer]}, distance_km: *km_or_zero}
      describe: *fact
      static: {type: string, description: The static of `landfall_time` or `region`}
      units: {type: [string, number], description: Labels the column. It converts nothing}
      description: {type: string}
  fleet:
    properties: &fleet
      events_per_unit: {type: integer, minimum: 1}
      concurrency: {type: integer, minimum: 1}
      retries: {type: integer, minimum: 0}
properties:
  pipeline:
    type: [object, "null"]
    properties:
      type: {enum: [temporal, event]}
      compat: {enum: [none, zagg], description: Whose numbers to give where they differ}
  data_source:
    type: object
    properties:
      reader: {anyOf: [{enum: [xarray_s3]}, *function]}
      credentials_provider: {type: string}
      static_data:
        description: "Files of fields without time, by name. `cell_areas` may be `auto`"
        type: [object, "null"]
        additionalProperties: {type: string}
      collections:
        type: [object, array, string]
        items: {type: string}
        additionalProperties:
          type: [object, "null"]
          properties:
            uris: {<<: *texts, description: "A glob, or a template such as slv.{time:%Y%m%d}.nc"}
            group: {type: string}
            filter_by_keys: {type: object, description: Picks GRIB fields}
            coord_round: {type: integer, minimum: 0}
            variables: *texts
            time_offset: {type: string, description: "Added to each time, such as -30min"}
            resample:
              type: object
              required: [freq]
              properties: {freq: {type: string}, how: {enum: [sum, mean]}, scale: {type: number}}
            derived:
              description: New variables, each a numpy expression or a script function
              type: object
              additionalProperties:
                type: [string, number, object]
                required: [function]
                properties: {function: *function, params: *params}
  events:
    description: How the config finds its events
    type: [object, "null"]
    maxProperties: 1
    properties:
      detect:
        description: Connected cells where a condition holds
        type: object
        required: [collection]
        additionalProperties: false
        properties:
          <<: *search
          expression: {type: string, description: "A numpy expression, such as IVT > 250"}
          function: *function
          params: *params
          diagonal: {type: boolean}
          wrap: {type: boolean}
          min_cells: {type: integer, minimum: 0}
          min_area_km2: *km_or_zero
          filter: *function
          min_overlap: {type: number, minimum: 0, maximum: 1}
          max_gap: *length
          min_duration: *length
          follow: {enum: [all, largest]}
      cyclones:
        description: The lows or highs of a field, tracked as points
        type: object
        required: [collection, max_range_km, radius_km]
        additionalProperties: false
        properties:
          <<: *search
          minimum: *field
          maximum: *field
          diagonal: {type: boolean}
          merge_km: {<<: *km_or_zero, description: Drops a point that has a stronger one this near}
          contours:
            type: array
            items:
              type: object
              required: [within_km]
              additionalProperties: false
              properties:
                expression: {type: string}
                function: *function
                rise: *km
                fall: *km
                within_km: *km
                offset_km: *km_or_zero
          values:
            description: What the filters see of each point
            type: object
            additionalProperties:
              type: object
              additionalProperties: false
              properties: {minimum: *field, maximum: *field, within_km: *km_or_zero}
          filter: *function
          max_range_km: {<<: *km, description: The farthest that a track goes from one point to its next}
          max_gap: *length
          min_duration: *length
          track_filter: *function
          radius_km: {<<: *km, description: The mask is the cells this near to the point}
          params: *params
      tracks:
        description: A table of tracks, such as IBTrACS' CSV or the output of TempestExtremes
        type: object
        required: [uris, collection, radius_km]
        additionalProperties: false
        properties:
          <<: *search
          uris: *texts
          radius_km: *km
          columns:
            type: object
            additionalProperties: false
            properties: {key: {type: string}, time: {type: string}, lat: {type: string}, lon: {type: string}}
          time_format: {type: string}
          select: {type: object, description: "Keeps the rows with these values, such as {BASIN: NA}"}
          max_gap: *length
      labels:
        description: A field in which each number above 0 is an event
        type: [string, array, object]
        properties: {uris: *texts, variable: {type: string}}
      masks: {<<: *texts, description: One file for each event}
  aggregation:
    type: object
    required: [variables]
    properties:
      time_step: {type: string}
      defaults: {$ref: "#/definitions/attribute"}
      variables:
        description: The table's columns
        type: object
        additionalProperties: {anyOf: [*fact, {$ref: "#/definitions/attribute"}]}
  products:
    description: The fields that --products writes
    type: [object, "null"]
    additionalProperties:
      type: object
      required: [collection]
      additionalProperties: false
      properties:
        collection: {type: string}
        share: {type: string, description: The variable of which the share under events is wanted}
        composite: {type: string, description: The variable that is averaged round the events' centres}
        radius_km: *km
        spacing_km: *km
        at: {type: string, description: An attribute that gives the one time of each event that counts}
  output:
    type: [object, "null"]
    properties: {store: {type: string}, format: {enum: [csv, parquet, tabular]}}
  output_credentials: {type: object}
  slurm:
    type: [object, "null"]
    properties:
      <<: *fleet
      partition: {type: string}
      time: {type: [string, integer]}
      memory: {type: [string, integer]}
      cpus: {type: integer}
      account: {type: string}
      qos: {type: string}
      constraint: {type: string}
  lambda:
    type: [object, "null"]
    properties: {<<: *fleet, function: {type: string}, region: {type: string}, timeout: {type: [string, integer]}}
