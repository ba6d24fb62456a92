# An instance that needs no network. ./run.sh takes it through ingest, sync, resample and district totals.
id: example
name: Example climate service
data_dir: ${DATA_DIR:-data}
plugins_dir: plugins
extent: {name: Example Land, bbox: [33, -16, 35, -14], country_code: MWI}
permissions:
  read: [census.csv]
