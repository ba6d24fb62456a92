# The processes of openEO's own that a graph can call.
- id: load_collection
  title: Load a published dataset
  execution: {function: stdlib.openeo.load_collection}
  parameters:
    id: {required: true}
    spatial_extent: &box {type: map, help: "west, south, east and north. A cell counts by its centre"}
    temporal_extent: &interval {type: list, help: "[start, end], without the end. Either may be null"}
    bands: {type: list, help: Variables}
    properties: {type: map, help: Must be empty}

- id: filter_temporal
  title: Keep the steps in an interval
  execution: {function: stdlib.openeo.filter_temporal}
  parameters:
    data: &cube {type: any, required: true, help: A data cube}
    extent: {<<: *interval, required: true}
    dimension: &only {type: string, help: There is only one dimension of time}

- id: filter_bbox
  title: Keep the cells in a box
  execution: {function: stdlib.openeo.filter_bbox}
  parameters: {data: *cube, extent: {<<: *box, required: true}}

- id: filter_bands
  title: Keep some variables
  execution: {function: stdlib.openeo.filter_bands}
  parameters: {data: *cube, bands: {type: list, required: true}}

- id: aggregate_temporal_period
  title: Reduce each whole period
  description: A period is labelled by its start. A first or last one that the data does not span is dropped.
  execution: {function: stdlib.openeo.aggregate_temporal_period}
  parameters:
    data: *cube
    period: {required: true, help: "hour, day, week, month, season or year"}
    reducer: {type: map, required: true, help: "mean, sum, min, max, median or count"}
    dimension: *only
    context: &unused {type: any, help: Not used}

- id: aggregate_spatial
  title: Reduce each polygon
  description: Each cell counts by the share of it that is covered, and a Point has its cell. The new dimension is geometry.
  execution: {function: stdlib.openeo.aggregate_spatial}
  parameters:
    data: *cube
    geometries: {type: map, required: true, help: GeoJSON}
    reducer: {type: map, required: true, help: "mean, sum, min or max"}
    target_dimension: {type: string, help: Must be null}
    context: *unused

- id: reduce_dimension
  title: Reduce along a dimension
  execution: {function: stdlib.openeo.reduce_dimension}
  parameters:
    data: *cube
    dimension: {required: true}
    reducer: {type: map, required: true, help: "mean, sum, min, max, median, count or sd"}
    context: *unused

- id: save_result
  title: Choose the result's format
  execution: {function: stdlib.openeo.save_result}
  parameters:
    data: {type: any, required: true}
    format: {required: true, help: "netCDF, JSON, CSV, Parquet, CHAPCSV or DHIS2JSON"}
    options: {type: map, help: "For DHIS2JSON and CHAPCSV, such as period_type. DHIS2JSON needs data_element_id"}
