//! Names the build by its source. A plan means the same only to workers that were built from that source too.

use std::hash::{DefaultHasher, Hasher};
use std::io::Result;
use std::path::{Path, PathBuf};

fn add(path: &Path, hasher: &mut DefaultHasher) -> Result<()> {
    if path.is_dir() {
        let mut below = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<PathBuf>>>()?;
        below.sort();
        return below.iter().try_for_each(|path| add(path, hasher));
    }
    if path.extension().is_some_and(|suffix| suffix == "rs") {
        hasher.write(&std::fs::read(path)?);
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut hasher = DefaultHasher::new();
    add(Path::new("src"), &mut hasher)?;
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rustc-env=RHAIN_SOURCE={:016x}", hasher.finish());
    Ok(())
}
