# storms.yaml with a script in place of every built-in.
pipeline: {type: temporal}
data_source:
  reader: hooks.read
  collections:
    slv:
      coord_round: 5
      variables: [T2M, TQV, SLP]
    flx:
      coord_round: 5
      variables: [VFLXQV, PRECCU, PRECLS, PRECSN]
      time_offset: "-30min"
      resample: {freq: "3h", how: sum, scale: 3600}
      derived:
        rainfall: {function: hooks.rainfall}
aggregation:
  variables:
    t2m_peak: {variable: T2M, collection: slv, spatial_func: hooks.cells_max, temporal_reducer: hooks.steps_max, mask: hooks.ais}
    t2m_anomaly_peak: {variable: T2M, collection: slv, spatial_func: hooks.cells_max, temporal_reducer: hooks.steps_max, mask: hooks.ais, transform: hooks.anomaly}
    t2m_mean: {variable: T2M, collection: slv, spatial_func: hooks.cells_weighted_mean, temporal_reducer: hooks.steps_weighted_mean, mask: hooks.full}
    vapour_peak: {variable: TQV, collection: slv, spatial_func: hooks.cells_max, temporal_reducer: hooks.steps_max, mask: hooks.ais}
    vapour_anomaly_peak: {variable: TQV, collection: slv, spatial_func: hooks.cells_max, temporal_reducer: hooks.steps_max, mask: hooks.ais, transform: hooks.anomaly}
    slp_low: {variable: SLP, collection: slv, spatial_func: hooks.cells_min, temporal_reducer: hooks.steps_min, mask: hooks.ocean}
    slp_at_landfall: {variable: SLP, collection: slv, spatial_func: hooks.cells_min, temporal_reducer: hooks.steps_first_landfall, mask: hooks.ocean, trigger: hooks.first_landfall}
    flux_peak: {variable: VFLXQV, collection: flx, spatial_func: hooks.cells_max, temporal_reducer: hooks.steps_max, mask: hooks.full, transform: hooks.negated}
    flux_peak_ice: {variable: VFLXQV, collection: flx, spatial_func: hooks.cells_max, temporal_reducer: hooks.steps_max, mask: hooks.ais, transform: hooks.negated}
    rain_mean: {variable: rainfall, collection: flx, spatial_func: hooks.cells_weighted_mean, temporal_reducer: hooks.steps_mean_of_ratios, mask: hooks.full}
    rain_total: {variable: rainfall, collection: flx, spatial_func: hooks.cells_weighted_sum, temporal_reducer: hooks.steps_sum, mask: hooks.ais}
    snow_total: {variable: PRECSN, collection: flx, spatial_func: hooks.cells_weighted_sum, temporal_reducer: hooks.steps_sum, mask: hooks.ais}
output: {format: csv, store: storms.csv}
