# The built-in processes. One with the same id in plugins_dir/processes/ takes its place.
- id: resample
  title: Resample in time
  description: Makes a dataset of longer periods, such as months from days. A first or last period that the data does not span is left out.
  jobControlOptions: [sync-execute, async-execute]
  execution: {function: resample_dataset}
  parameters:
    source_dataset_id: {required: true}
    frequency: {required: true, help: "MS for months, QS for quarters, YS for years, W-MON or W-SUN for weeks from that day, or some days, as in 10D"}
    method: {required: true, help: "mean, sum, min or max"}
    start: {required: true, help: "The first day, month or year"}
    end: {type: string, help: "The period that holds this is the last. The default is today"}
    min_coverage: {type: float, help: "The share of the source's periods that must have a value: 1 for sums, else 0"}
    overwrite: false
    publish: &publish {type: bool, help: "Whether the server shows the result. A new dataset is published if its source is"}

- id: aggregate_to_chap_csv
  title: Aggregate to districts and periods, as CSV for Chap
  jobControlOptions: [sync-execute, async-execute]
  execution: {function: aggregate_to_chap_csv}
  format: CSV
  parameters: &districts
    dataset_id: {required: true}
    geometries: {type: any, required: true, help: "The name of a set of districts, GeoJSON, or the path of a file of boundaries"}
    temporal_extent: {type: list, help: "[start, end], with both days. The default is all"}
    method: {default: mean, help: "Over each district: mean, sum, min or max"}
    period_type: {type: string, help: "day, week, month, quarter or year. The default is the dataset's own"}
    temporal_method: {type: string, help: "Over each period: mean, sum, min or max. By default amounts add up, and states average"}
    week_start: {type: string, help: "monday or sunday. The default is monday, or that of a dataset of weeks"}
    min_coverage: {type: float, help: "The share of the dataset's own periods that a period needs. The default is all"}
    min_district_coverage: {type: float, help: "The share of a district that must have values: 0.99 for sums, else 0.5"}
    population_dataset_id: {type: string, help: "Weighs a mean by people, not by area"}
    id_property: {type: string, help: "The property that names a district, in place of the feature's id"}

- id: aggregate_to_dhis2_json
  title: Aggregate to districts and periods, as data values for DHIS2
  jobControlOptions: [sync-execute, async-execute]
  execution: {function: aggregate_to_dhis2_json}
  parameters: &values
    <<: *districts
    data_element_id: {required: true}
    category_option_combo: {type: string, help: "The id that each value is filed under"}

- id: send_to_dhis2
  title: Aggregate to districts and periods, and send the values to DHIS2
  jobControlOptions: [sync-execute, async-execute]
  execution: {function: send_to_dhis2}
  parameters:
    <<: *values
    connection: {type: string, help: "One of the config's dhis2_connections, where there are several"}
    dry_run: {default: true, help: "Whether DHIS2 only says what it would import"}

- id: climate_normal
  title: Make normals
  description: Derives the mean of each month, or each day of the year, over some years. A cell needs values in 80% of them.
  jobControlOptions: [sync-execute, async-execute]
  execution: {function: climate_normal}
  parameters:
    dataset_id: {required: true}
    temporal_extent: {default: ["1991", "2020"], help: "The first and last year, or day"}
    frequency: {type: string, help: "month or dayofyear. The default is dayofyear for a dataset of days or hours"}
    smoothing_window: {default: 31, help: "For dayofyear: the days in a running mean, or 0"}
    output_dataset_id: &output {type: string, help: "The new dataset's id, in place of one that is made up"}
    variable: &variable {type: string, help: "The name of its variable"}
    publish: *publish

- id: climate_anomaly
  title: Compare with normals
  description: Derives how far each day or month is from its normal.
  jobControlOptions: [sync-execute, async-execute]
  execution: {function: climate_anomaly}
  parameters:
    observed_dataset_id: {required: true}
    normal_dataset_id: {required: true}
    method: {default: absolute, help: "absolute, or relative for a percentage of the normal"}
    temporal_extent: {type: list, help: "[start, end], with both days. The default is all"}
    output_dataset_id: *output
    variable: *variable
    publish: *publish
