//! Rows with no grid: CSV files of `station,time,rain`, for `--output-format parquet --input-filters '["*.csv"]'`.

const TIME_DIM = "time";

fn read_dataset(item, ctx) {
    let rows = parse_csv(read_text(item), #{text: ["station"]});
    rows.map(|row| #{station: row.station, time: time(row.time), rain: row.rain})
}

fn test_keeps_the_zeros_of_a_station() {
    let file = `${args.scratch}/20200131.csv`;
    [#{station: "007", time: "2020-01-31", rain: 2.5}].to_csv(file);
    assert(read_dataset(file, #{}) == [#{station: "007", time: time("2020-01-31"), rain: 2.5}]);
}
