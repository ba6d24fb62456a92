- id: wet_days
  title: Count the wet days
  execution: {function: local.wet_days}
  parameters:
    dataset_id: {required: true}
    threshold: {default: 1.0, help: The rain that makes a day wet}
