# From raw fields to a catalogue of atmospheric rivers. README.md says how to run it.
data_source:
  collections:
    slv: {uris: "data/slv.{time:%Y%m%d}.nc"}
    flx:
      uris: "data/flx.{time:%Y%m%d}.nc"
      time_offset: -30min
      resample: {freq: 3h, how: sum, scale: 3600}
      derived: {rain: PRECCU + PRECLS}
  static_data: {ais_mask: data/ice.nc, sectors: data/sectors.nc, cell_areas: auto}
events:
  # A dotted name is a function in a script: `hooks.moist` is `fn moist` in hooks.rhai.
  detect: {collection: slv, function: hooks.moist, filter: hooks.is_river, min_duration: 12h, follow: largest}
products:
  rain_share: {share: rain, collection: flx}
  ivt_at_landfall: {composite: IVT, collection: slv, radius_km: 2000, at: landfall}
aggregation:
  defaults: {collection: flx, variable: rain, mask: full, spatial_func: weighted_sum, temporal_reducer: sum}
  variables:
    hours: duration_hours
    truncated: truncated
    peak_km2: peak_area_km2
    landfall: landfall_time
    sector: {describe: region, static: sectors}
    peak_ivt: {collection: slv, variable: IVT, spatial_func: max, temporal_reducer: max}
    rain_kg: {}
    rain_on_ice_kg: {mask: ais, footprint: {after: 24h}}
