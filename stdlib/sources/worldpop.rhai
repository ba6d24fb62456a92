//! WorldPop's people per 100 m cell, for the instance's `extent.country_code`. Params: `base_url`.

import "sources/extent" as extent;

const COMMIT_BATCH_SIZE = 1;

fn probe() { #{crs: 4326, dtype: "float32", nodata: -99999} }

fn periods(start, end) { period_ids(start, end, "yearly") }

// The server ignores ranges, so each year costs one download of the whole country.
fn fetch_period(year, bbox, params) {
    if (params.get("version") ?? "global2") != "global2" || (params.get("product") ?? "total") != "total" {
        throw "the built-in WorldPop has only the version global2 and the product total";
    }
    let code = params.get("country_code") ?? throw "WorldPop needs extent.country_code in the instance's config";
    let file = `${code.to_lower()}_pop_${year}_CN_100m_R2025A_v1.tif`;
    let people = open(`${params.base_url}/${year}/${code.to_upper()}/v1/100m/constrained/${file}`).band_data;
    extent::covering(people, bbox)
}
