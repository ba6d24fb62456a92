# From the granules to a catalogue, with no manifest. compare.py copies it beside them.
data_source:
  collections:
    slv: {uris: "slv/slv.{time:%Y%m%d}.nc4", coord_round: 5}
    flx:
      uris: "flx/flx.{time:%Y%m%d}.nc4"
      coord_round: 5
      time_offset: "-30min"
      resample: {freq: 3h, how: sum, scale: 3600}
      derived: {rainfall: PRECCU + PRECLS}
  static_data: {ais_mask: ais_mask.nc, climatology: climatology.nc, cell_areas: auto}
events:
  detect: {collection: slv, expression: TQV > 36, every: 3h, min_area_km2: 200000, min_duration: 12h}
aggregation:
  defaults: {collection: slv, spatial_func: max, temporal_reducer: max, mask: full}
  variables:
    hours: duration_hours
    landfall: landfall_time
    warmest: {variable: T2M, anomaly: true}
    steepest: {variable: SLP, spatial_func: max_gradient}
    mean_vapour: {variable: TQV, spatial_func: weighted_mean, temporal_reducer: weighted_mean}
    rain_on_ice: {collection: flx, variable: rainfall, spatial_func: weighted_sum, temporal_reducer: sum, mask: ais}
