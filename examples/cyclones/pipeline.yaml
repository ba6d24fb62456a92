# From raw fields to a catalogue of cyclones with a warm core. README.md says how to run it.
data_source:
  collections:
    era: {uris: "data/era.{time:%Y%m%d}.nc"}
  static_data: {cell_areas: auto}
events:
  cyclones:
    collection: era
    minimum: msl
    merge_km: 660
    contours:
      # Pressure rises by 2 hPa on every side.
      - {expression: msl, rise: 200, within_km: 610}
      # A warm core: the layer is thickest near the centre.
      - {expression: z300 - z500, fall: 58.8, within_km: 720, offset_km: 170}
    values:
      wind: {maximum: wind10, within_km: 330}
    max_range_km: 890
    max_gap: 12h
    min_duration: 60h
    track_filter: hooks.is_strong
    params: {wind: 17, steps: 4}
    radius_km: 500
aggregation:
  defaults: {collection: era, spatial_func: max, temporal_reducer: max}
  variables:
    hours: duration_hours
    track_km: track_length_km
    truncated: truncated
    least_msl: {variable: msl, spatial_func: min, temporal_reducer: min}
    deepest_at: {variable: msl, spatial_func: min, temporal_reducer: time_of_min}
    peak_wind: {variable: wind10}
    rain: {variable: pr, spatial_func: weighted_sum, temporal_reducer: integral}
products:
  rain_share: {share: pr, collection: era}
  msl_when_deepest: {composite: msl, collection: era, radius_km: 1000, at: deepest_at}
