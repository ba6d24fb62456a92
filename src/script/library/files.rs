//! Reading and writing.

use rhai::{Dynamic, Map};

use crate::base::grants::Access;
use crate::base::{Result, Span, bail, error};
use crate::convert::FromScript;
use crate::field::{Field, Scalar, Values};
use crate::function::{Call, Topic, define, give};
use crate::io::appender;
use crate::io::outputs::Kind;
use crate::io::table::{self, Table, TableFormat};
use crate::io::{self, OpenOptions, netcdf, plot};
use crate::{Data, Host};

pub const TOPIC: Topic = Topic {
    title: "Read and write",
    functions: &[
        define(
            "open(uris, options?)",
            "A lazy dataset from NetCDF, Zarr or GeoTIFF. A glob or an array of URIs is joined along time, and files \
             that are split by variable are merged. Options: `group`; `credentials`, which are keys or \"unsigned\".",
            r#"sample().to_netcdf("a.nc"); open("a.nc").t2m.shape => [8, 3, 4]"#,
            open,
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
            "Writes CF NetCDF-4, block by block. The file appears whole or not at all. Option: `compression`, a \
             deflate level from 1 to 9; the default is none.",
            r#"sample().rain.to_netcdf("rain.nc"); open("rain.nc").rain.units => "mm""#,
            |call| {
                let level = call.options(2, &["compression"])?.get("compression")?.unwrap_or(0);
                give(netcdf::write(
                    &call.get::<Data>(0)?.into_dataset()?,
                    &call.output(1, Kind::Netcdf)?,
                    &Host::current().reach,
                    level,
                )?)
            },
        )
        .aka("save write copy"),
        define(
            "to_zarr(data, uri, options?)",
            "Writes a Zarr v3 store. One that exists is refused, unless `mode` is \"w\" to replace it, or \
             `append_dim` names the dimension to add to. Other options: `group`; `chunks`, by dimension.",
            r#"sample().to_zarr("a.zarr", #{chunks: #{time: 4}}); open("a.zarr").rain.sum() => 144.0"#,
            to_zarr,
        ),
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
        define(
            "plot(field, uri?, options?)",
            "Draws a series or a map: in the terminal, or as a PNG file with axes, units and a colour bar. Options: \
             `title`, `vmin`, `vmax`.",
            r#"sample().t2m.mean("time").plot("map.png"); exists("map.png") => true"#,
            draw,
        )
        .aka("imshow pcolormesh shaded graph"),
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
        define("exists(uri)", "Whether there is a file or folder.", r#"exists("nothing.nc") => false"#, |call| {
            let (uri, reach) = (call.uri(0)?, Host::current().reach.clone());
            reach.check(Access::Read, &uri)?;
            give(
                uri.as_path()
                    .map_or_else(|| reach.stat(&uri).map(|found| found.is_some()), |path| Ok(path.exists()))?,
            )
        }),
    ],
};

fn open(call: &Call) -> Result<Dynamic> {
    let (host, options) = (Host::current(), call.options(1, &["group", "credentials"])?);
    let uris: Vec<_> = call.get::<Vec<String>>(0)?.iter().map(|text| host.locate(text)).collect::<Result<_>>()?;
    let reach = match options.get("credentials")? {
        Some(given) => host.reach.signed(io::storage::Credentials::from_json(&given)?),
        None => host.reach.clone(),
    };
    give(io::open_all(&uris, &OpenOptions { group: options.get("group")?, reach, ..OpenOptions::default() })?)
}

fn to_zarr(call: &Call) -> Result<Dynamic> {
    let options = call.options(2, &["mode", "append_dim", "group", "chunks"])?;
    let (append_dim, replaces) =
        (options.get::<String>("append_dim")?, [("w", Some(true)), ("w-", Some(false)), ("a", None)]);
    let mode = match (options.choice("mode", &replaces)?, &append_dim) {
        (None | Some(Some(false)), None) => appender::Mode::Create,
        (Some(Some(true)), None) => appender::Mode::Overwrite,
        (None | Some(None), Some(_)) => appender::Mode::Append,
        _ => bail!("mode \"a\" and `append_dim` go together"),
    };
    let chunks = options.get::<Map>("chunks")?.unwrap_or_default();
    let chunks =
        chunks.iter().map(|(dim, len)| Ok((dim.to_string(), usize::from_script(len)?))).collect::<Result<_>>()?;
    let request = appender::Request {
        mode,
        layout: appender::Layout { chunks, ..appender::Layout::default() },
        ..appender::Request::default()
    };
    let group = options.get::<String>("group")?.unwrap_or_default();
    let content = appender::Content::of(&group, call.get::<Data>(0)?.into_dataset()?, append_dim);
    let (uri, host) = (call.output(1, Kind::Store)?, Host::current());
    let provenance = provenance_of(&uri, mode, &host)?;
    give(appender::Cube::open(&uri, &host.reach, false)?.write(&request, &[content], &provenance).map(drop)?)
}

/// A rerun is the same call in the same script, with the same arguments.
fn provenance_of(target: &io::Uri, mode: appender::Mode, host: &Host) -> Result<appender::Provenance> {
    let mut provenance = appender::Provenance::of("to_zarr");
    let Some(call) = Span::running() else { return Ok(provenance) };
    let mut command = format!("{} {:?} {:?}", call.source().text(), call.range(), host.globals.get("args"));
    if let Some(readings) =
        host.reach.readings.as_ref().filter(|it| mode == appender::Mode::Overwrite && it.has(target))
    {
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
    let (uri, host) = (call.output(1, kind)?, Host::current());
    let rows = call.get::<Vec<Map>>(0).ok();
    let Some(rows) = rows else {
        return give(table::write_dataset(&call.get::<Data>(0)?.into_dataset()?, &uri, &host.reach, format)?);
    };
    give(table_of(&rows, None)?.write(&uri, &host.reach, format)?)
}

fn csv_text(call: &Call) -> Result<Dynamic> {
    give(table_of(&call.get::<Vec<Map>>(0)?, call.optional(1)?)?.to_csv()?)
}

/// Without `names`, every key is a column.
fn table_of(rows: &[Map], names: Option<Vec<String>>) -> Result<Table> {
    let keys = || rows.iter().flat_map(Map::keys).map(|key| key.to_string()).collect::<indexmap::IndexSet<_>>();
    let column = |name: String| {
        let cell =
            |row: &Map| row.get(&*name).filter(|cell| !cell.is_unit()).map_or(Ok(Scalar::MISSING), Scalar::from_script);
        let cells = rows.iter().map(cell).collect::<Result<Vec<_>>>();
        let values = cells.and_then(|cells| Values::from_scalars(&[cells.len()], &cells));
        Ok((name.clone(), values.map_err(|cause| cause.within(format_args!("column `{name}`")))?))
    };
    Ok(Table {
        columns: names
            .unwrap_or_else(|| keys().into_iter().collect())
            .into_iter()
            .map(column)
            .collect::<Result<_>>()?,
    })
}

fn draw(call: &Call) -> Result<Dynamic> {
    let (host, options) = (Host::current(), call.last_options(1, &["title", "vmin", "vmax"])?);
    let style = plot::Style { title: options.get("title")?, low: options.get("vmin")?, high: options.get("vmax")? };
    let figure = plot::Figure::of(&call.get::<Field>(0)?, style)?;
    if call.unless_options::<String>(1)?.is_none() {
        host.printer.print_trusted(&figure.to_text(host.printer.is_terminal()));
        return give(());
    }
    match call.uri(1)? {
        uri if uri.suffix() == "png" => give(figure.write_png(&call.output(1, Kind::Picture)?, &host.reach)?),
        uri => Err(error!("cannot draw {uri}").help("a picture's name ends in .png")),
    }
}
