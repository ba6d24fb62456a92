//! GRIB, references, Icechunk repositories, and the settings of AWS.

use std::path::Path;

use super::binary::{case, in_memory, read_group};
use super::fuzz;
use crate::base::Result;
use crate::base::grants::Grants;
use crate::field::{Field, Labelled};
use crate::io::appender::{Content, Cube, Provenance, Request};
use crate::io::storage::settings::sections_in;
use crate::io::{self, OpenOptions, Reach, Uri, grib};

#[test]
fn grib_messages() {
    let names = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases/unusual/grib").read_dir().unwrap();
    let mut seeds: Vec<_> = names.map(|entry| std::fs::read(entry.unwrap().path()).unwrap()).collect();
    seeds.sort();
    seeds.push(seeds[..3].concat());
    fuzz(&seeds, |bytes| {
        let file = grib::File { uri: Path::new("a.grib").into(), bytes: in_memory(bytes) };
        read_group(grib::open(&[file], &grib::Filter::new(), false, &Reach::default())?)
    });
}

#[test]
fn grib_indexes() {
    fuzz(
        &["1:0:d=2023082318:WIND:surface:\n2.1:41723:d=2023082318:UGRD:\n", r#"{"_offset": 7, "_length": 9}"#],
        |bytes| {
            assert!(grib::offsets_in(&String::from_utf8_lossy(bytes)).is_sorted());
            Ok(())
        },
    );
}

/// The variable `v`, with a grant for `folder` alone.
fn read(folder: &Path, name: &str) -> Result<()> {
    let reach = Reach::new(Grants::default().allow_read(&folder.to_string_lossy())?);
    let field = io::open(&folder.join(name).into(), &OpenOptions { reach, ..OpenOptions::default() })?.field("v")?;
    if field.data().cells() < 1 << 20 { field.loaded().map(drop) } else { Ok(()) }
}

/// Changes to compressed bytes would seldom get past zstd. So what follows the header of Icechunk's files is changed
/// unpacked, and `change` packs or unpacks it.
fn with_body(file: &[u8], change: impl Fn(&[u8]) -> std::io::Result<Vec<u8>>) -> Vec<u8> {
    match file.split_at_checked(39).filter(|_| file.starts_with(b"ICE")) {
        Some((header, body)) => [header, &change(body).unwrap()].concat(),
        None => file.to_vec(),
    }
}

/// A snapshot records the length of each manifest, so there is room to spare, in a frame that zstd skips.
fn packed(body: &[u8]) -> std::io::Result<Vec<u8>> {
    Ok([&zstd::bulk::compress(body, 3)?[..], &[0x50, 0x2a, 0x4d, 0x18, 64, 0, 0, 0], &[0; 64]].concat())
}

/// An input is the number of one of the files at `paths`, and what it holds in the meantime.
fn fuzz_files(paths: &[std::path::PathBuf], read: impl Fn() -> Result<()>) {
    let unpacked = |path| with_body(&std::fs::read(path).unwrap(), |body| zstd::decode_all(body));
    let seeds: Vec<_> = paths.iter().zip(0..).map(|(path, nth)| [vec![nth], unpacked(path)].concat()).collect();
    fuzz(&seeds, |bytes| {
        let Some((&nth, content)) = bytes.split_first() else { return Ok(()) };
        let nth = usize::from(nth) % paths.len();
        let put = |content| std::fs::write(&paths[nth], with_body(content, packed));
        put(content)?;
        let outcome = read();
        put(&seeds[nth][1..])?;
        outcome
    });
}

#[test]
fn references() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir_all(folder.path().join("references.parq/v")).unwrap();
    let names = ["classic.nc3", "references.json", "references.parq/.zmetadata", "references.parq/v/refs.0.parq"];
    let paths = names.map(|name| folder.path().join(name));
    names.iter().zip(&paths).for_each(|(name, path)| std::fs::write(path, case(&format!("unusual/{name}"))).unwrap());
    fuzz_files(&paths[1..2], || read(folder.path(), "references.json"));
    fuzz_files(&paths[2..], || read(folder.path(), "references.parq"));
}

#[test]
fn repositories() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("a.icechunk");
    let dataset = Field::from_array(&["x"], ndarray::arr1(&[1.0, 2.0]).into_dyn()).unwrap().to_dataset("v").unwrap();
    let cube = Cube::open(&Uri::from(place.clone()), &Reach::default(), false).unwrap();
    cube.write(&Request::default(), &[Content::of("", dataset, None)], &Provenance::of("test")).unwrap();
    drop(cube);
    let files = walkdir::WalkDir::new(&place).sort_by_file_name().into_iter().map(|entry| entry.unwrap().into_path());
    let paths: Vec<_> = files.filter(|path| path.is_file()).collect();
    fuzz_files(&paths, || read(folder.path(), "a.icechunk"));
}

#[test]
fn aws_settings() {
    fuzz(&["# note\n[profile a]\nregion = x\nservices: b\n[services b]\ns3 =\n  endpoint_url = http://a\n"], |bytes| {
        let sections = sections_in(&String::from_utf8_lossy(bytes)).unwrap_or_default();
        assert!(sections.values().flatten().all(|(_, value)| !value.contains('\n')));
        Ok(())
    });
}
