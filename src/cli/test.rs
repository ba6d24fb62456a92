//! `rhain test`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rhai::Map;

use super::check::{files_in, is_script};
use super::{Global, counted, print};
use crate::base::grants::Access;
use crate::base::{Result, bail, budget, files, log};
use crate::script::{Hook, Host, LARGEST_SCRIPT, Printer, Scripts, Setup};

const PREFIX: &str = "test_";

pub fn run(paths: &[PathBuf], global: &Global) -> Result<()> {
    let mut passed = 0;
    let mut failed = 0;
    let mut tell = |name: String, outcome: Result<()>| {
        budget::checkpoint()?;
        print(format_args!("{} {name}", if outcome.is_ok() { "ok    " } else { "FAILED" }))?;
        *(if outcome.inspect_err(log::report).is_ok() { &mut passed } else { &mut failed }) += 1;
        Ok::<_, crate::base::Error>(())
    };
    for file in files_in(paths, is_script)? {
        match tests_in(&file, global) {
            Ok(tests) => tests.iter().try_for_each(|test| {
                tell(format!("{}: {}", file.display(), test.name()), run_one(test, &file, global))
            })?,
            Err(mistake) => tell(file.display().to_string(), Err(mistake))?,
        }
    }
    match (passed, failed) {
        (0, 0) => bail!("found no function whose name starts with {PREFIX}"),
        (_, 0) => print(format_args!("{} passed", counted(passed, "test"))),
        _ => bail!("{failed} of {} failed", counted(passed + failed, "test")),
    }
}

/// Loading a module runs its top level, so one without tests is left alone.
fn tests_in(file: &Path, global: &Global) -> Result<Vec<Hook>> {
    let text = files::read_text(file, LARGEST_SCRIPT)?;
    if !text
        .split_whitespace()
        .zip(text.split_whitespace().skip(1))
        .any(|(word, next)| word == "fn" && next.starts_with(PREFIX))
    {
        return Ok(Vec::new());
    }
    let setup =
        Setup { roots: vec![files::folder_of(file).to_owned()], hook_limits: global.test_limits()?, ..global.setup()? };
    let module = Arc::new(Scripts::new(setup)?).plugin(&file.file_name().unwrap_or_default().to_string_lossy())?;
    let mut names: Vec<&str> = module.functions().filter(|name| name.starts_with(PREFIX)).collect();
    names.sort_by_key(|name| text.find(&format!("{name}(")));
    names.into_iter().map(|name| module.require(name, &[])).collect()
}

/// A test reads its own folder, and has an empty one, `args.scratch`, to write in.
fn run_one(test: &Hook, file: &Path, global: &Global) -> Result<()> {
    let scratch = crate::base::workspace::Workspace::new()?;
    let folder = files::folder_of(file);
    let place = scratch.path().display().to_string();
    let grants = global.grants()?.allow_visible(Access::Read, folder)?.allow_read(&place)?.allow_write(&place)?;
    let globals = Map::from([("args".into(), Map::from([("scratch".into(), place.into())]).into())]);
    let host = Host { folder: folder.into(), globals, printer: Printer::Stdout, clock: true, ..Host::confined(grants) };
    test.call(
        &Arc::new(host),
        Vec::new(),
        |result| if result.as_bool() == Ok(false) { bail!("it is false") } else { Ok(()) },
    )
}
