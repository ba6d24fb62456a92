//! An ingestion function. It writes NetCDF files, and rhain does the rest.

fn write_years(request) {
    let lat = field(arange(request.bbox[1] + 0.05, request.bbox[3], 0.1), #{dims: ["lat"]});
    let lon = field(arange(request.bbox[0] + 0.05, request.bbox[2], 0.1), #{dims: ["lon"]});
    let people = 0;
    for town in parse_csv(read_text("census.csv")) {
        let spread = exp(-((lat - town.lat) ** 2 + (lon - town.lon) ** 2) / 0.05);
        people += town.people * spread / spread.sum();
    }
    for year in period_ids(request.start, request.end, "yearly") {
        let map = people.assign_coords(#{lat: lat, lon: lon}).expand_dims(#{time: [year]});
        map.rename("population").to_netcdf(`${request.dirname}/${request.prefix}_${year}.nc`);
    }
}
