# A config as zagg has it, for storms that a manifest lists. `rhain run make_data.rhai` makes the inputs, and then:
#   rhain run pipeline.yaml --events data/events.json
pipeline: {type: temporal}
data_source:
  collections:
    hourly:
    totals:
      variables: [PRECCU, PRECLS]
      resample: {freq: 3h, how: sum, scale: 3600}
      derived:
        rain: PRECCU + PRECLS
aggregation:
  variables:
    lowest_pressure: {variable: SLP, collection: hourly, spatial_func: min, temporal_reducer: min, mask: full}
    warmest_at_landfall:
      {variable: T2M, collection: hourly, spatial_func: max, temporal_reducer: first_landfall, trigger: first_landfall}
    rain_on_ice_kg: {variable: rain, collection: totals, spatial_func: weighted_sum, temporal_reducer: sum, mask: ais}
    # A dotted name is a function in a script: in hooks.rhai beside this file, or in the standard library.
    wettest_tenth: {variable: rain, collection: totals, spatial_func: hooks.p90, temporal_reducer: max, mask: full}
    wettest_at: {variable: rain, collection: totals, spatial_func: weighted_sum, temporal_reducer: events.time_of_max}
