//! Reading and writing.

use rhai::{Dynamic, Map};

use crate::base::grants::Access;
use crate::base::{Result, Span, bail};
use crate::convert::{FromScript, table_of};
use crate::field::Scalar;
use crate::function::{Call, Options, Topic, define, give};
use crate::io::appender::{self, Mode};
use crate::io::cf::Encodings;
use crate::io::geotiff::write::{Driver, Image};
use crate::io::outputs::Kind;
use crate::io::repository::Revision;
use crate::io::table::{self, TableFormat};
use crate::io::{self, Choices, OpenOptions, netcdf};
use crate::options::Literal::{Flag, Text, Whole};
use crate::options::option;
use crate::plan::Decoding;
use crate::{Data, Host};

const MODES: [(&str, Mode); 3] = [("w-", Mode::Create), ("w", Mode::Overwrite), ("a", Mode::Append)];

const DRIVERS: [(&str, Driver); 2] = [("GTiff", Driver::Tiled), ("COG", Driver::CloudOptimised)];

pub const TOPIC: Topic = Topic {
    title: "Read and write",
    functions: &[
        define(
            "open(uris, options?)",
            "A lazy dataset from NetCDF, GRIB, GeoTIFF, Zarr, Icechunk or kerchunk references. A glob or an array of URIs is joined along time, and files \
             that are split by variable are merged.",
            r#"sample().to_netcdf("a.nc"); open("a.nc").t2m.shape => [8, 3, 4]"#,
            open,
        )
        .options(
            1..=1,
            &[
                option("group", "the path of a group in the file"),
                option("valid_range", "whether values outside a variable's valid range are missing").or(Flag(true)),
                option("mask_and_scale", "false gives the stored numbers: none is missing, and none unpacked")
                    .or(Flag(true)),
                option("credentials", "a map of keys, or \"unsigned\""),
                option("drop_variables", "names to leave out of each file"),
                option("filter_by_keys", "for GRIB, a map from ecCodes' keys to the value or values that a field must have"),
                option("time_dims", "for GRIB, [\"time\", \"step\"] or [\"valid_time\"]"),
                option("branch", "for Icechunk, the branch to read in place of `main`"),
                option("tag", "for Icechunk, the tag to read"),
                option("snapshot", "for Icechunk, the id of the snapshot to read"),
            ],
        )
        .aka("open_dataset open_mfdataset open_zarr load_dataset mergetime read"),
        define(
            "groups(uri)",
            "The paths of the groups in a file or store.",
            r#"sample().to_netcdf("a.nc"); groups("a.nc") => []"#,
            |call| give(io::groups(&call.uri(0)?, &Host::current().reach)?),
        ),
        define(
            "to_netcdf(data, uri, options?)",
            "Writes CF NetCDF-4, block by block. The file appears whole or not at all.",
            r#"sample().rain.to_netcdf("rain.nc"); open("rain.nc").rain.units => "mm""#,
            to_netcdf,
        )
        .options(
            2..=2,
            &[
                option("compression", "a deflate level from 1 to 9, or 0 for none").or(Whole(0)),
                option(
                    "encoding",
                    "by variable, a map of `dtype`, `scale_factor`, `add_offset`, `_FillValue`, `chunksizes`, `zlib`, \
                     `complevel` and `shuffle`, and for times `units` and `calendar`",
                ),
                option("unlimited_dims", "the dimensions along which other programs may add to the file"),
            ],
        )
        .aka("save write copy"),
        define(
            "to_zarr(data, uri, options?)",
            "Writes a Zarr v3 store, or commits to an Icechunk repository if one is there or the name ends in `.icechunk`. \
             One that holds data is refused, unless the options say to replace it or add to it.",
            r#"sample().to_zarr("a.zarr", #{chunks: #{time: 4}}); open("a.zarr").rain.sum() => 144.0"#,
            to_zarr,
        )
        .options(
            2..=2,
            &[
                option("mode", "whether to create, replace or append").one_of(&MODES),
                option("append_dim", "the dimension to add to"),
                option("group", "the path of a group in the store"),
                option("chunks", "a map of chunk lengths, by dimension"),
                option("encoding", "as in `to_netcdf`, with `chunks` in place of `chunksizes` and compression"),
            ],
        ),
        define(
            "to_raster(field, uri, options?)",
            "Writes a GeoTIFF, north up and with its CRS. One dimension beside the map's becomes the bands.",
            r#"sample().rain.sum("time").to_raster("a.tif"); open("a.tif").band_data.sum() => 144.0"#,
            to_raster,
        )
        .options(2..=2, &[option("driver", "a tiled file, or a cloud-optimised one with overviews").one_of(&DRIVERS).or(Text("GTiff"))])
        .aka("geotiff tif cog gdal_translate"),
        define(
            "to_csv | to_parquet(data, uri)",
            "Writes a table with one row for each cell: dimensions, coordinates, then variables. An array of maps \
             gives one row for each map.",
            r#"[#{a: 1, b: 0.5}].to_csv("t.csv"); read_text("t.csv") => "a,b\n1,0.5\n""#,
            to_table,
        )
        .aka("to_dataframe outputtab table"),
        define(
            "csv_text(rows, columns?)",
            "An array of maps as the text of a CSV table. `columns` gives their order.",
            r#"[#{a: 1, b: "x,y"}].csv_text(["b", "a"]) => "b,a\n\"x,y\",1\n""#,
            csv_text,
        ),
        super::plot::PLOT,
        define(
            "glob(pattern)",
            "The paths or URIs that match, sorted. None at all is an error.",
            r#"write_text("a.txt", ""); glob("*.txt").len() => 1"#,
            |call| {
                let reach = &Host::current().reach;
                let found = io::expand(&call.uri(0)?, reach)?;
                found.iter().for_each(|uri| reach.note(uri));
                give(found.iter().map(|uri| Ok(uri.absolute()?.unredacted())).collect::<Result<Vec<_>>>()?)
            },
        )
        .aka("files ls list"),
        define("exists(uri)", "Whether there is a file, a folder or a store.", r#"exists("nothing.nc") => false"#, |call| {
            let uri = call.uri(0)?;
            let reach = Host::current().reach.clone();
            reach.check(Access::Read, &uri)?;
            match uri.as_path() {
                // A store's first writer has made its folder, and nothing can be opened there yet.
                Some(path) if path.join(io::zarr::control::CONTROL).is_dir() => {
                    give(path.read_dir()?.flatten().any(|entry| entry.file_name() != io::zarr::control::CONTROL))
                }
                Some(path) => give(path.exists()),
                None if uri.is_named_as_store() => give(io::hierarchy_at(&uri, &reach)?.is_some()),
                None => give(reach.stat(&uri)?.is_some()),
            }
        }),
    ],
};

fn open(call: &Call) -> Result<Dynamic> {
    let host = Host::current();
    let options = call.options()?;
    let uris: Vec<_> = call.get::<Vec<String>>(0)?.iter().map(|text| host.locate(text)).collect::<Result<_>>()?;
    let reach = match options.get("credentials")? {
        Some(given) => host.reach.signed(io::storage::Credentials::from_json(&given)?),
        None => host.reach.clone(),
    };
    if let Some(outputs) = &host.outputs {
        uris.iter().try_for_each(|uri| outputs.check_in_step(uri, &reach))?;
    }
    let decoding = match (options.value("mask_and_scale")?, options.value("valid_range")?) {
        (false, _) => Decoding::Raw,
        (true, false) => Decoding::WithoutRange,
        (true, true) => Decoding::All,
    };
    let (group, dropped) = (options.get("group")?, options.get("drop_variables")?.unwrap_or_default());
    let choices = choices_in(&options)?;
    give(io::open_all(&uris, &OpenOptions { group, decoding, dropped, choices, reach, library: false })?)
}

fn choices_in(options: &Options) -> Result<Choices> {
    let wanted = |(key, values): (&str, &Dynamic)| {
        Ok((key.to_owned(), Vec::<Scalar>::from_script(values)?.iter().map(Scalar::to_string).collect()))
    };
    let keys = options.get::<Map>("filter_by_keys")?.unwrap_or_default();
    let filter = keys.iter().map(|(key, values)| wanted((key, values))).collect::<Result<_>>()?;
    let by_valid_time = match options.get::<Vec<String>>("time_dims")?.map(|dims| dims.join(" ")).as_deref() {
        None | Some("time step") => false,
        Some("valid_time") => true,
        Some(_) => bail!("`time_dims` is [\"time\", \"step\"] or [\"valid_time\"]"),
    };
    let revision = match (options.get("branch")?, options.get("tag")?, options.get("snapshot")?) {
        (branch, None, None) => Option::map(branch, Revision::Branch),
        (None, Some(tag), None) => Some(Revision::Tag(tag)),
        (None, None, Some(id)) => Some(Revision::Snapshot(id)),
        _ => bail!("give only one of `branch`, `tag` and `snapshot`"),
    };
    Ok(Choices { filter, by_valid_time, revision })
}

fn to_netcdf(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let settings = netcdf::Settings {
        compression: options.value("compression")?,
        encodings: Encodings::new(options.get("encoding")?.unwrap_or_default(), true)?,
        unlimited_dims: options.get("unlimited_dims")?.unwrap_or_default(),
    };
    let dataset = call.get::<Data>(0)?.into_dataset()?;
    if call.only_explains(1, || netcdf::outputs(&dataset, &settings))? {
        return give(());
    }
    let uri = call.output(1, Kind::Netcdf)?;
    give(netcdf::write(&dataset, &uri, &Host::current().reach, &settings)?)
}

fn to_raster(call: &Call) -> Result<Dynamic> {
    let driver = call.options()?.chosen("driver", &DRIVERS)?;
    let image = Image::of(&call.get(0)?)?;
    if call.only_explains(1, || Ok(image.outputs()))? {
        return give(());
    }
    give(image.write(&call.output(1, Kind::Raster)?, &Host::current().reach, driver)?)
}

fn to_zarr(call: &Call) -> Result<Dynamic> {
    let options = call.options()?;
    let append_dim = options.get::<String>("append_dim")?;
    let mode = match (options.choice("mode", &MODES)?, &append_dim) {
        (None | Some(Mode::Create), None) => Mode::Create,
        (Some(Mode::Overwrite), None) => Mode::Overwrite,
        (None | Some(Mode::Append), Some(_)) => Mode::Append,
        _ => bail!("mode \"a\" and `append_dim` go together"),
    };
    let chunks = options.get::<Map>("chunks")?.unwrap_or_default();
    let chunks =
        chunks.iter().map(|(dim, len)| Ok((dim.to_string(), usize::from_script(len)?))).collect::<Result<_>>()?;
    let encodings = Encodings::new(options.get("encoding")?.unwrap_or_default(), false)?;
    let request = appender::Request {
        mode,
        layout: appender::StoreLayout { chunks, encodings, ..appender::StoreLayout::default() },
        ..appender::Request::default()
    };
    let group = options.get::<String>("group")?.unwrap_or_default();
    let content = appender::Content::of(&group, call.get::<Data>(0)?.into_dataset()?, append_dim);
    let host = Host::current();
    if call.only_explains(1, || appender::Cube::open(&call.uri(1)?, &host.reach, true)?.outputs(&request, &content))? {
        return give(());
    }
    let uri = call.output(1, if mode == Mode::Overwrite { Kind::ReplacingStore } else { Kind::Store })?;
    let provenance = provenance_of(&uri, mode, &host)?;
    let outcomes = appender::Cube::open(&uri, &host.reach, false)?.write(&request, &[content], &provenance)?;
    host.outputs.iter().for_each(|outputs| outputs.note_store(&uri, &outcomes));
    give(())
}

/// A rerun is the same call in the same script, with the same arguments.
fn provenance_of(target: &io::Uri, mode: Mode, host: &Host) -> Result<appender::Provenance> {
    let mut provenance = appender::Provenance::of("to_zarr");
    let Some(call) = Span::running() else { return Ok(provenance) };
    let mut command = format!("{} {:?} {:?}", call.source().text(), call.range(), host.globals.get("args"));
    if let Some(readings) = host.reach.readings.as_ref().filter(|it| mode == Mode::Overwrite && it.has(target)) {
        // Its result cannot be compared with that of the killed run, so its other inputs must be the same.
        command += &format!("{:?}", readings.fingerprints(&host.reach, |uri| *uri != target.real())?);
        provenance.reads_target = true;
    }
    provenance.run.command = Some(command);
    Ok(provenance)
}

fn to_table(call: &Call) -> Result<Dynamic> {
    let (format, kind) =
        if call.name == "to_csv" { (TableFormat::Csv, Kind::Csv) } else { (TableFormat::Parquet, Kind::Parquet) };
    let rows = call.get::<Vec<Map>>(0).ok();
    let dataset = || call.get::<Data>(0)?.into_dataset();
    if call.only_explains(1, || if rows.is_some() { Ok(Vec::new()) } else { Ok(table::columns(&dataset()?)?.1) })? {
        return give(());
    }
    let uri = call.output(1, kind)?;
    let host = Host::current();
    let Some(rows) = rows else { return give(table::write_dataset(&dataset()?, &uri, &host.reach, format)?) };
    give(table_of(&rows, None)?.write(&uri, &host.reach, format)?)
}

fn csv_text(call: &Call) -> Result<Dynamic> {
    give(table_of(&call.get::<Vec<Map>>(0)?, call.optional(1)?)?.to_csv()?)
}
