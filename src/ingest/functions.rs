//! The script functions that ingest plugins need.

use std::io::Write;
use std::path::PathBuf;

use rhai::{Dynamic, Map};

use super::{discover, pattern, unzip};
use crate::base::grants::Access;
use crate::base::{Result, Within, budget, error};
use crate::io::Uri;
use crate::script::Host;
use crate::script::convert::{FromScript, map_of};
use crate::script::function::{Call, Topic, define, give};

const DOWNLOAD_PIECE: u64 = 16 << 20;

pub const TOPIC: Topic = Topic {
    title: "Ingest plugins",
    functions: &[
        define(
            "parse_pattern(pattern, name)",
            "The fields of a file's name, as a map. `{a}` is text, `{a:3s}` has a width, `{n:d}`, `{n:04d}` and \
             `{n:x}` are whole numbers, `{v:f}` is a float, and `{t:%Y%m%dT%H%M}` a time. If the pattern has no `/`, \
             a path's folders are left aside. A name that does not match is an error.",
            r#"parse_pattern("{site}_{day:%Y%m%d}.nc", "in/oslo_20200131.nc").day => 2020-01-31T00:00:00"#,
            |call| give(map_of(pattern::parse_path(&call.get::<String>(0)?, &call.get::<String>(1)?)?)),
        ),
        define(
            "file_name(path)",
            "The last part of a path or URI.",
            r#"file_name("s3://bucket/in/a.nc") => "a.nc""#,
            |call| give(base_name(&call.get::<String>(0)?)),
        )
        .aka("basename"),
        define(
            "option(ctx, key, fallback?)",
            "The value of an option of this run, or `fallback` if it has none.",
            r#"#{options: #{scale: 2}}.option("scale", 1) => 2"#,
            |call| {
                let options = call.get::<Map>(0)?.get("options").map(Map::from_script).transpose()?.unwrap_or_default();
                give(
                    options
                        .get(call.get::<String>(1)?.as_str())
                        .filter(|value| !value.is_unit())
                        .cloned()
                        .or(call.optional(2)?),
                )
            },
        ),
        define(
            "materialize(ctx, item)",
            "A local path for an item, which is downloaded if it is remote. `open` needs none: it reads remote \
             files by the chunk.",
            r#"write_text("a.txt", "x"); read_text(#{temp_root: "."}.materialize("a.txt")) => "x""#,
            |call| give(materialize(call)?.display().to_string()),
        ),
        define(
            "unzip(ctx, item, globs?)",
            "Unpacks a zip into the run's scratch folder, and gives the paths of its members: those that match \
             `globs`, or else those that end in .nc, .nc4, .h5, .hdf or .he5.",
            r#"let found = []; try { found = #{temp_root: "."}.unzip("absent.zip"); } catch {} found => []"#,
            unzip,
        )
        .aka("zipfile extract"),
    ],
};

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A new folder in `ctx.temp_root`, which goes when that does.
fn scratch(call: &Call) -> Result<PathBuf> {
    let host = Host::current();
    let root = call.get::<Map>(0)?.get("temp_root").map(String::from_script).transpose()?;
    let root = host.locate(&root.ok_or_else(|| error!("the first argument must be the plugin's `ctx`"))?)?;
    host.reach.check(Access::Write, &root)?;
    Ok(tempfile::TempDir::with_prefix_in(
        "item-",
        root.as_path().ok_or_else(|| error!("{root} is not a local folder"))?,
    )?
    .keep())
}

fn materialize(call: &Call) -> Result<PathBuf> {
    let item: Uri = call.uri(1)?;
    let host = Host::current();
    let download = |file: std::sync::Arc<dyn crate::io::storage::ByteSource>| {
        let path = scratch(call)?
            .join(Some(base_name(item.name())).filter(|name| !["", ".", ".."].contains(name)).unwrap_or("item"));
        let mut copy = std::fs::File::create_new(&path)?;
        for start in (0..file.size()).step_by(DOWNLOAD_PIECE as usize) {
            budget::checkpoint()?;
            let mut piece = vec![0; DOWNLOAD_PIECE.min(file.size() - start) as usize];
            file.read_at(start, &mut piece)?;
            copy.write_all(&piece)?;
        }
        Ok(path)
    };
    let local = host
        .reach
        .open_file(&item)
        .and_then(|file| item.as_path().map_or_else(|| download(file), |path| Ok(std::path::absolute(path)?)));
    local.within(|| &item)
}

fn unzip(call: &Call) -> Result<Dynamic> {
    let globs = call
        .optional::<Vec<String>>(2)?
        .map(|globs| globs.iter().map(|text| discover::glob(text)).collect::<Result<Vec<_>>>())
        .transpose()?;
    let wanted = |name: &str| {
        globs.as_ref().map_or(discover::has_data_suffix(name), |globs| {
            globs.iter().any(|glob| glob.matches(name) || glob.matches(base_name(name)))
        })
    };
    let item = call.uri(1)?;
    let members =
        unzip::extract(&materialize(call)?, &std::path::absolute(scratch(call)?)?, wanted).within(|| &item)?;
    give(members.iter().map(|path| path.display().to_string()).collect::<Vec<_>>())
}
