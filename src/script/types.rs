//! The types in an editor's definitions. A parameter's name says what it takes, and `?` stands for several types.

const ANY: &str = "?";
/// The parameter that takes a field or a dataset. Most functions give back the same.
const DATA: &str = "data";

/// A type, and the names that have it.
type Names = [(&'static str, &'static str)];

/// In the core library and in the standard modules.
const PARAMETERS: &Names = &[("Map", "options ctx args spec statics"), ("Dataset", "ds")];

const CORE_PARAMETERS: &Names = &[
    ("Field", "field matrix mask flags weights coefficients"),
    ("Dataset", "dataset"),
    ("String", "uri url path pattern separator format freq type role how unit calendar id message words text"),
    ("Map", "attrs coords fields positions window widths datasets"),
    ("Array", "items rows"),
    ("FnPtr", "function work make"),
    ("int", "count decimals degree modes months done total"),
    ("bool", "ascending"),
    ("Grouped", "windows"),
];

/// Functions that are not here give one of several types, as `sum` gives a field or a number.
const RESULTS: &Names = &[
    ("Field", "field date_range arange linspace full_like cell_areas grid_angle label histogram broadcast_like"),
    ("Field", "run_lengths buffered polyval"),
    ("Dataset", "open sample dataset to_dataset assign set_coords aggregate open_dataset open_published"),
    ("Grouped", "resample groupby groupby_bins groupby_cells rolling coarsen weighted"),
    ("Slice", "slice"),
    ("Time", "period_start period_end"),
    ("String", "read_text to_json csv_text join period_id plain_decimal file_name axis"),
    ("Array", "parse_csv glob groups period_ids"),
    ("Map", "load_event describe_dataset save_dataset test_context"),
    ("bool", "exists contains is_current"),
    ("()", "assert assert_close write_text to_netcdf to_raster to_csv to_parquet progress note help"),
];

/// These give a field for a field, and a dataset for a dataset.
const KEEP_THEIR_TYPE: &str = "sel isel rename assign_coords assign_attrs drop_vars swap_dims expand_dims squeeze \
    transpose drop_duplicates sortby stack unstack roll pad reindex convert_calendar shift diff cumsum differentiate \
    ffill bfill interpolate_na rank regrid reproject write_crs detrend load";

const PROPERTIES: &Names =
    &[("Array", "dims shape"), ("Map", "sizes attrs"), ("int", "size ndim"), ("String", "dtype")];

fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|own| own == name)
}

fn type_in(table: &Names, name: &str) -> Option<&'static str> {
    table.iter().find(|(_, names)| lists(names, name)).map(|(kind, _)| *kind)
}

/// Each owner of a property, with the property's type.
pub fn of_property(name: &str) -> Vec<[&'static str; 2]> {
    match type_in(PROPERTIES, name) {
        Some(kind) => vec![["Field", kind], ["Dataset", kind]],
        None => vec![[ANY, ANY]],
    }
}

/// Such as `(data: Field, dims: ?) -> Field`. A function of `data` has one for fields and one for datasets.
pub fn signatures(function: &str, parameters: &[&str], is_core: bool) -> Vec<String> {
    let keeps_type = is_core && parameters.first() == Some(&DATA) && lists(KEEP_THEIR_TYPE, function);
    let signature = |data: &'static str| {
        let typed = |parameter: &&str| {
            let name = parameter.trim_end_matches('?');
            let of_core = type_in(CORE_PARAMETERS, name).filter(|_| is_core);
            let kind = type_in(PARAMETERS, name).or(of_core).unwrap_or(if name == DATA { data } else { ANY });
            format!("{name}: {kind}")
        };
        let result = type_in(RESULTS, function).filter(|_| is_core).unwrap_or(data);
        format!("({}) -> {result}", parameters.iter().map(typed).collect::<Vec<_>>().join(", "))
    };
    if keeps_type { ["Field", "Dataset"].map(signature).into() } else { vec![signature(ANY)] }
}
