- id: rain
  name: Made-up daily rain
  variable: precip
  period_type: daily
  cell_methods: "time: sum"
  ingestion:
    plugin: sources.showers
    default_params: {resolution: 0.25}
  transforms:
    - {function: local.calibrate, params: {factor: 1.1}}
    - open_climate_service.transforms.metres_to_mm
  sync:
    kind: temporal
    execution: append
    provisional_periods: 3
    availability: {latest_available_function: local.published, last_month: 2024-03}

- id: people
  name: Made-up census
  variable: population
  period_type: yearly
  units: people
  ingestion: {function: sources.census.write_years}
  sync: {kind: static}
