# The built-in dataset templates. One with the same id in plugins_dir/datasets/ takes its place.
- &chirps
  id: chirps3_precipitation_daily
  name: Total precipitation (CHIRPS3)
  variable: precip
  period_type: daily
  units: mm
  cell_methods: "time: sum"
  resolution: 0.05 degrees
  source: CHIRPS v3, Climate Hazards Center
  source_url: https://www.chc.ucsb.edu/data/chirps3
  extents: {spatial: {bbox: [-180, -60, 180, 60]}, temporal: {begin: "1981-01-01", resolution: P1D}}
  sync:
    kind: temporal
    execution: append
    availability: {latest_available_function: chirps3_daily_latest_available}
  ingestion:
    plugin: sources.chirps3
    default_params: {stage: final, flavor: rnl, base_url: "https://data.chc.ucsb.edu/products/CHIRPS/v3.0/daily"}

- <<: *chirps
  id: chirps3_precipitation_monthly
  name: Precipitation per day, as a monthly mean (CHIRPS3)
  period_type: monthly
  units: mm/d
  cell_methods: "time: mean"
  extents: {spatial: {bbox: [-180, -60, 180, 60]}, temporal: {begin: "1981-01", resolution: P1M}}
  ingestion:
    plugin: sources.chirps3
    default_params: {period: monthly, base_url: "https://data.chc.ucsb.edu/products/CHIRPS/v3.0/monthly"}

- &era5
  id: era5land_temperature_hourly
  name: 2 m temperature (ERA5-Land)
  variable: t2m
  period_type: hourly
  resolution: 0.1 degrees
  source: ERA5-Land, Copernicus Climate Change Service, through the Earth Data Hub
  source_url: https://earthdatahub.destine.eu
  extents: {temporal: {begin: "1950-01-02"}}
  sync: {kind: temporal, execution: append, expected_lag_days: 45}
  transforms: [kelvin_to_celsius]
  ingestion:
    plugin: sources.era5_land
    default_params:
      variable: t2m
      period: hourly
      url: &hub https://api.earthdatahub.destine.eu/era5/era5-land-v0.zarr

- &era5_rain
  <<: *era5
  id: era5land_precipitation_hourly
  name: Precipitation in the hour that follows (ERA5-Land)
  variable: tp
  units: mm
  cell_methods: "time: sum"
  transforms: [metres_to_mm]
  ingestion: {plugin: sources.era5_land, default_params: {variable: tp, period: hourly, url: *hub}}

- <<: *era5_rain
  id: era5land_precipitation_daily
  name: Precipitation in the UTC day (ERA5-Land)
  period_type: daily
  ingestion: {plugin: sources.era5_land, default_params: {variable: tp, period: daily, url: *hub}}

- <<: *era5_rain
  id: era5land_precipitation_monthly
  name: Precipitation per day, as a monthly mean (ERA5-Land)
  period_type: monthly
  units: mm/d
  cell_methods: "time: mean"
  extents: {temporal: {begin: "1950-02"}}
  ingestion: {plugin: sources.era5_land, default_params: {variable: tp, period: monthly, url: *hub}}

- &era5_mean
  <<: *era5
  id: era5land_temperature_daily
  name: Mean 2 m temperature in the UTC day (ERA5-Land)
  period_type: daily
  cell_methods: "time: mean"
  ingestion: {plugin: sources.era5_land, default_params: {variable: t2m, period: daily, url: *hub}}

- <<: *era5_mean
  id: era5land_temperature_daily_from_hourly
  name: Mean 2 m temperature in the local day (ERA5-Land)
  extents: {temporal: {begin: "1950-01-03"}}
  ingestion: {plugin: sources.era5_land, default_params: {variable: t2m, period: daily, local_time: true, url: *hub}}

- <<: *era5_mean
  id: era5land_temperature_monthly
  name: Monthly mean 2 m temperature (ERA5-Land)
  period_type: monthly
  extents: {temporal: {begin: "1950-02"}}
  ingestion: {plugin: sources.era5_land, default_params: {variable: t2m, period: monthly, url: *hub}}

- id: worldpop_population_yearly
  name: Population (WorldPop)
  variable: pop_total
  period_type: yearly
  units: people
  resolution: 100 m
  source: WorldPop Global 2015-2030, R2025A
  source_url: https://www.worldpop.org
  extents: {temporal: {begin: "2015", end: "2030", resolution: P1Y}}
  sync:
    kind: release
    availability: {latest_available_function: worldpop_release_latest_available, allow_future: true}
  ingestion:
    plugin: sources.worldpop
    default_params: {base_url: "https://data.worldpop.org/GIS/Population/Global_2015_2030/R2025A"}

# Normals, each made from one of the datasets above.
- &normal
  period_type: climatology
  produced_by: climate_normal
  id: chirps3_precipitation_daily_normal_1991_2020
  name: Normal precipitation (CHIRPS3) for each day, 1991 to 2020
  variable: precip
  arguments: {dataset_id: chirps3_precipitation_daily, frequency: dayofyear, temporal_extent: &base ["1991", "2020"]}
- <<: *normal
  id: chirps3_precipitation_monthly_normal_1991_2020
  name: Normal precipitation (CHIRPS3) for each month, 1991 to 2020
  variable: precip
  arguments: {dataset_id: chirps3_precipitation_monthly, frequency: month, temporal_extent: *base}
- <<: *normal
  id: era5land_precipitation_daily_normal_1991_2020
  name: Normal precipitation (ERA5-Land) for each day, 1991 to 2020
  variable: tp
  arguments: {dataset_id: era5land_precipitation_daily, frequency: dayofyear, temporal_extent: *base}
- <<: *normal
  id: era5land_precipitation_monthly_normal_1991_2020
  name: Normal precipitation (ERA5-Land) for each month, 1991 to 2020
  variable: tp
  arguments: {dataset_id: era5land_precipitation_monthly, frequency: month, temporal_extent: *base}
- <<: *normal
  id: era5land_temperature_daily_normal_1991_2020
  name: Normal temperature (ERA5-Land) for each day, 1991 to 2020
  variable: t2m
  arguments: {dataset_id: era5land_temperature_daily, frequency: dayofyear, temporal_extent: *base}
- <<: *normal
  id: era5land_temperature_monthly_normal_1991_2020
  name: Normal temperature (ERA5-Land) for each month, 1991 to 2020
  variable: t2m
  arguments: {dataset_id: era5land_temperature_monthly, frequency: month, temporal_extent: *base}
