#!/bin/sh
set -eu
cd "$(dirname "$0")"
rhain=${RHAIN:-rhain}

"$rhain" datasets ingest rain --start 2024-01-01 --end 2024-02-15 > /dev/null
"$rhain" datasets ingest people --start 2024 --end 2024 > /dev/null
"$rhain" datasets sync rain --end 2024-12-31 > /dev/null
"$rhain" process run resample --arg source_dataset_id=rain --arg frequency=MS --arg method=sum --arg start=2024 > /dev/null
"$rhain" datasets list
"$rhain" process run wet_days --arg dataset_id=rain --arg threshold=5
"$rhain" process run aggregate_to_chap_csv --arg dataset_id=rain --arg geometries=districts.geojson \
  --arg period_type=month --arg population_dataset_id=people
