use std::path::{Path, PathBuf};

use super::{OpenOptions, open};

fn netcdf_cases() -> Vec<PathBuf> {
    let files = walkdir::WalkDir::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/cases"))
        .sort_by_file_name()
        .into_iter();
    let is_sound_netcdf = |path: &PathBuf| {
        path.extension().is_some_and(|suffix| suffix == "nc" || suffix == "nc4") && !path.ends_with("c_broken.nc")
    };
    files.map(|entry| entry.unwrap().into_path()).filter(is_sound_netcdf).collect()
}

#[test]
fn the_fast_path_and_the_netcdf_library_agree() {
    let mut compared = 0;
    for path in netcdf_cases() {
        let read = |library| open(&path.as_path().into(), &OpenOptions { library, ..OpenOptions::default() });
        let (Ok(ours), theirs) = (read(false), read(true)) else {
            assert!(path.components().any(|part| part.as_os_str() == "ingest"), "{} does not open", path.display());
            continue;
        };
        let theirs = theirs.unwrap();
        assert_eq!(ours.attrs, theirs.attrs, "{}", path.display());
        for (own, other) in [(&ours.variables, &theirs.variables), (&ours.coords, &theirs.coords)] {
            assert_eq!(own.len(), other.len(), "{}", path.display());
            for (name, variable) in own.iter() {
                let place = format!("{name} in {}", path.display());
                let other = &other[name];
                assert_eq!(
                    (&variable.dims, variable.dtype(), &variable.attrs),
                    (&other.dims, other.dtype(), &other.attrs),
                    "{place}"
                );
                assert!(variable.same_values(other).unwrap(), "{place}");
                compared += 1;
            }
        }
    }
    assert!(compared > 400, "only {compared} variables were compared");
}

#[test]
fn a_damaged_file_is_an_error_and_never_a_panic() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("damaged.nc");
    for source in netcdf_cases().iter().filter(|path| path.parent().unwrap().ends_with("files")) {
        let whole = std::fs::read(source).unwrap();
        let read_all = |bytes: &[u8]| {
            crate::base::files::write_whole(&path, |draft| Ok(std::io::Write::write_all(&mut draft.file, bytes)?))
                .unwrap();
            let dataset = open(&path.as_path().into(), &OpenOptions::default())?;
            dataset.variables.values().try_for_each(|variable| variable.data.load().map(drop))
        };
        for keep in [0, 7, whole.len() / 3, whole.len() * 9 / 10] {
            let failure = read_all(&whole[..keep]).expect_err("a file that is cut short").to_string();
            assert!(failure.contains("damaged.nc") && !failure.contains("internal error"), "{failure}");
        }
        for at in (0..whole.len()).step_by(whole.len() / 40 + 1) {
            let mut bytes = whole.clone();
            bytes[at] ^= 0xa5;
            let failure = read_all(&bytes).err().map(|failure| failure.to_string()).unwrap_or_default();
            assert!(!failure.contains("internal error"), "{failure} at byte {at} of {}", source.display());
        }
    }
}
