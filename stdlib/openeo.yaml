# The processes of openEO's own that a graph can call.
- id: load_collection
  title: Load a published dataset
  execution: {function: stdlib.openeo.load_collection}
  parameters:
    id: {required: true}
    spatial_extent: &box {type: map, help: "west, south, east and north, or GeoJSON. A cell counts by its centre"}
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

- id: filter_spatial
  title: Keep the cells in some polygons
  execution: {function: stdlib.openeo.filter_spatial}
  parameters: {data: *cube, geometries: &shapes {type: any, required: true, help: "GeoJSON, or the name of a set of districts"}}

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
    period: {required: true, help: "hour, day, week, dekad, month, season or year"}
    reducer: &callback {type: map, required: true, help: A process graph}
    dimension: *only
    context: &context {type: any, help: For the callback}

- id: aggregate_spatial
  title: Reduce each polygon
  description: Each cell counts by the share of it that is covered, and a Point has its cell. The new dimension is geometry.
  execution: {function: stdlib.openeo.aggregate_spatial}
  parameters:
    data: *cube
    geometries: *shapes
    reducer: {type: map, required: true, help: "mean, sum, min, max or count"}
    target_dimension: {type: string, help: Must be null}
    context: *context

- id: reduce_dimension
  title: Reduce along a dimension
  execution: {function: stdlib.openeo.reduce_dimension}
  parameters:
    data: *cube
    dimension: {required: true}
    reducer: *callback
    context: *context

- id: aggregate_temporal
  title: Reduce each of some intervals
  execution: {function: stdlib.openeo.aggregate_temporal}
  parameters:
    data: *cube
    intervals: {type: list, required: true, help: "Pairs of [start, end], each without its end"}
    reducer: *callback
    labels: {type: list, help: By default the starts}
    dimension: *only
    context: *context

- id: apply
  title: Compute each cell anew
  execution: {function: stdlib.openeo.apply_to_cells}
  parameters: {data: *cube, process: *callback, context: *context}

- id: mask
  title: Replace the cells where another cube is not zero
  execution: {function: stdlib.openeo.mask}
  parameters: {data: *cube, mask: *cube, replacement: &replacement {type: float, help: By default no data}}

- id: mask_polygon
  title: Replace the cells outside some polygons
  execution: {function: stdlib.openeo.mask_polygon}
  parameters:
    data: *cube
    mask: {type: map, required: true, help: GeoJSON}
    replacement: *replacement
    inside: {default: false, help: Whether to replace those inside instead}

- id: merge_cubes
  title: Join two cubes
  execution: {function: stdlib.openeo.merge_cubes}
  parameters:
    cube1: *cube
    cube2: *cube
    overlap_resolver: {type: map, help: "A process graph of x and y, for the values that both have"}
    context: *context

- id: resample_cube_spatial
  title: Put a cube on the grid of another
  execution: {function: stdlib.openeo.resample_cube_spatial}
  parameters: {data: *cube, target: *cube, method: {default: near, help: "near, bilinear, average or sum"}}

- id: rename_labels
  title: Rename bands or other labels
  execution: {function: stdlib.openeo.rename_labels}
  parameters: {data: *cube, dimension: {required: true}, target: {type: list, required: true}, source: {type: list}}

- id: save_result
  title: Choose the result's format
  execution: {function: stdlib.openeo.save_result}
  parameters:
    data: {type: any, required: true}
    format: {required: true, help: "netCDF, GTiff, JSON, CSV, Parquet, CHAPCSV or DHIS2JSON"}
    options: {type: map, help: "For DHIS2JSON and CHAPCSV, such as period_type. DHIS2JSON needs data_element_id"}
