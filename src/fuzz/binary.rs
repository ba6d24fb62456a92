//! Chunks, and whole files.

use std::path::Path;
use std::sync::Arc;

use hdf5_reader::messages::filter_pipeline::FilterDescription;
use serde_json::{Value, json};

use super::fuzz;
use crate::array::index::{Index, cells};
use crate::base::grants::Access;
use crate::base::{Result, bail, error};
use crate::io::cf::Encoded;
use crate::io::chunks::ChunkedArray;
use crate::io::raw::{Chunk, RawGroup, RawVariable, Stored, with_stored};
use crate::io::storage::{ByteSource, check_within};
use crate::io::{Reach, geotiff, netcdf, zarr};

struct InMemory(Vec<u8>);

impl ByteSource for InMemory {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_at(&self, offset: u64, into: &mut [u8]) -> Result<()> {
        check_within(self.size(), offset, into.len() as u64)?;
        into.copy_from_slice(&self.0[offset as usize..][..into.len()]);
        Ok(())
    }

    fn with_path(&self, _: &mut dyn FnMut(&Path) -> Result<()>) -> Result<()> {
        bail!("the NetCDF library is not under test")
    }
}

pub fn in_memory(bytes: &[u8]) -> Arc<dyn ByteSource> {
    Arc::new(InMemory(bytes.to_vec()))
}

pub fn case(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cases").join(name)).unwrap()
}

/// Reads some cells at each end. Large chunks are only slow.
fn read_corners(raw: &RawVariable) -> Result<()> {
    let array = ChunkedArray::new(raw, Arc::default())?;
    if cells(&raw.chunk_shape) > 1 << 20 || raw.shape.len() > 4 {
        return Ok(());
    }
    for from_end in [false, true] {
        let corner = |&len: &usize| Index::Span(if from_end { len.saturating_sub(4)..len } else { 0..len.min(4) });
        let window: Vec<Index> = raw.shape.iter().map(corner).collect();
        let count = match raw.stored {
            Stored::Text => array.texts(&window)?.len(),
            stored => with_stored!(stored, T => array.numbers::<T>(&window)?.len()),
        };
        assert_eq!(count, window.iter().map(Index::len).product::<usize>());
    }
    Ok(())
}

pub fn read_group(group: RawGroup) -> Result<()> {
    group.variables.iter().map(read_corners).fold(Ok(()), Result::and)
}

#[test]
fn netcdf_files() {
    let names = ["unusual/numbers.h5", "unusual/classic.nc3", "unusual/unchecked.h5", "files/fletcher32.nc"];
    fuzz(&names.map(case), |bytes| read_group(netcdf::open(&in_memory(bytes), "", false)?));
}

#[test]
fn geotiffs() {
    let names = ["unusual/tiles.tif", "unusual/strips.tif", "unusual/bands.tif"];
    fuzz(&names.map(case), |bytes| read_group(geotiff::open(&in_memory(bytes), None)?));
}

#[test]
fn geotiff_keys() {
    let directory: [u16; 16] = [1, 1, 0, 3, 1024, 0, 1, 2, 1025, 0, 1, 1, 2048, 0, 1, 4326];
    let numbers: [f64; 9] = [0.25, 0.5, 0.0, 0.0, 0.0, 0.0, 30.0, -10.0, 0.0];
    let metadata = br#"<Item name="SCALE" sample="0" role="scale">0.1</Item>"#;
    let seed = [bytemuck::cast_slice(&directory), bytemuck::cast_slice(&numbers), &metadata[..]].concat();
    fuzz(&[seed], |bytes| {
        let (directory, rest) = bytes.split_at(32);
        let (numbers, metadata) = rest.split_at(72);
        let directory = bytemuck::pod_collect_to_vec(directory);
        let numbers = bytemuck::pod_collect_to_vec(numbers);
        let placed = geotiff::keys::placement(&directory, &numbers[..3], &numbers[3..], &[])?;
        assert!(placed.axes.iter().all(|(start, step)| start.is_finite() && step.is_normal()));
        let scale = geotiff::keys::band_number(&String::from_utf8_lossy(metadata), "scale", 1)?;
        assert!(scale.is_none_or(f64::is_finite));
        Ok(())
    });
}

/// An input is two filters, a setting for them, a mask of those to skip, and the stored chunk.
#[test]
fn hdf5_filters() {
    const FILTERS: [u16; 10] = [1, 2, 3, 4, 5, 32004, 32015, 307, 32000, 32001];
    let plain: Vec<u8> = (0..64).map(|nth| nth / 5).collect();
    let mut deflated = vec![0; 128];
    let length = libdeflater::Compressor::default().zlib_compress(&plain, &mut deflated).unwrap();
    let block = lz4_flex::compress(&plain);
    let arrays = Arrays::new();
    let blosc = arrays.sound_chunk(&zarr_documents()[6]);
    let seeds = [
        [&[1, 7, 4, 1], &case("unusual/codecs.zarr/bz2/0")[..]].concat(),
        [&[1, 8, 4, 1][..], &[1, 7, 7, 0xe0, 53, 0]].concat(),
        [&[1, 9, 4, 1], &blosc[..]].concat(),
        [&[1, 0, 4, 0], &deflated[..length]].concat(),
        [&[1, 6, 3, 0], &zstd::bulk::compress(&plain, 1).unwrap()[..]].concat(),
        [&[2, 5, 4, 1], &64u64.to_be_bytes()[..], &64u32.to_be_bytes(), &(block.len() as u32).to_be_bytes(), &block]
            .concat(),
    ];
    fuzz(&seeds, |bytes| {
        let (&[first, second, setting, skipped], stored) = bytes.split_first_chunk().ok_or_else(|| error!("short"))?;
        let filters = [first, second].map(|nth| {
            let id = FILTERS[usize::from(nth) % FILTERS.len()];
            let client_data = match id {
                4 => vec![169, setting.into(), 32, 16],
                5 => vec![8, 0, 16, 1, 4, 0, setting.into(), 3],
                _ => vec![setting.into()],
            };
            FilterDescription { id, name: None, client_data }
        });
        if let Chunk::Plain(bytes) = netcdf::filters::decode(stored, &filters, skipped.into(), 4, 64)? {
            assert!(bytes.len() <= stored.len().max(80));
        }
        Ok(())
    });
}

fn zarr_documents() -> Vec<Value> {
    let bytes = json!({"name": "bytes", "configuration": {"endian": "little"}});
    let gzip = json!({"name": "gzip", "configuration": {"level": 1}});
    let zstd = json!({"name": "zstd", "configuration": {"level": 1, "checksum": false}});
    let shards = |codecs: Value| {
        let settings = json!({"chunk_shape": [2, 2], "codecs": codecs, "index_codecs": [bytes]});
        json!({"name": "sharding_indexed", "configuration": settings})
    };
    let v3 = |dtype: &str, fill: Value, codecs: Value| {
        json!({
            "zarr_format": 3, "node_type": "array", "shape": [4, 4], "data_type": dtype, "fill_value": fill,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [4, 4]}},
            "chunk_key_encoding": {"name": "default"}, "codecs": codecs,
        })
    };
    let v2 = |compressor: Value| {
        json!({
            "zarr_format": 2, "shape": [4, 4], "chunks": [4, 4], "dtype": ">i2", "fill_value": 7, "order": "F",
            "filters": null, "compressor": compressor,
        })
    };
    let strings = json!({"name": "vlen-utf8", "configuration": {}});
    vec![
        v3("int16", json!(0), json!([bytes, gzip, zstd])),
        v3("int16", json!(0), json!([shards(json!([bytes]))])),
        v3("int16", json!(0), json!([shards(json!([bytes, zstd])), gzip])),
        v3("string", json!(""), json!([strings])),
        v3("string", json!(""), json!([shards(json!([strings]))])),
        v2(json!({"id": "zlib", "level": 1})),
        v2(json!({"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1, "blocksize": 0})),
    ]
}

/// A store with room for one array.
struct Arrays {
    _folder: tempfile::TempDir,
    store: Arc<dyn crate::io::storage::Store>,
}

impl Arrays {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { store: Reach::default().store(&folder.path().into(), Access::Write).unwrap(), _folder: folder }
    }

    fn array(&self, document: Value) -> Result<Arc<zarr::Array>> {
        zarr::Array::new(self.store.clone(), "v", zarr::Metadata(document)).map(Arc::new)
    }

    fn sound_chunk(&self, document: &Value) -> Vec<u8> {
        let array = self.array(document.clone()).unwrap();
        let (cells, expected) = match array.stored() {
            Stored::Text => {
                let texts: Vec<Arc<str>> = (0..16).map(|nth| "é".repeat(nth % 3).into()).collect();
                (Encoded::Texts(texts.clone()), Chunk::Texts(texts))
            }
            _ => (Encoded::Bytes((0..32).collect()), Chunk::Plain((0..32).collect())),
        };
        let stored = array.encode(cells, true).unwrap().unwrap();
        assert_eq!(array.decode_object(&stored).unwrap(), expected);
        stored
    }

    fn read(&self, document: Value, stored: &[u8]) -> Result<()> {
        let array = self.array(document)?;
        if cells(&array.object_shape) > 1 << 20 {
            return Ok(());
        }
        self.store.put(&array.key(&vec![0; array.object_shape.len()]), stored.to_vec().into())?;
        self.store.put(&array.metadata.key("v"), array.metadata.0.to_string().into())?;
        let snapshot = zarr::Hierarchy { store: self.store.clone(), version: zarr::Version::V3 }.snapshot()?;
        array.decode_object(stored).and(read_corners(&Arc::new(snapshot.array("v", &array.metadata)?).raw("v")?))
    }
}

/// An input is the number of a document, and a chunk.
#[test]
fn zarr_chunks() {
    let arrays = Arrays::new();
    let documents = zarr_documents();
    let seeds: Vec<_> =
        documents.iter().zip(0..).map(|(each, nth)| [vec![nth], arrays.sound_chunk(each)].concat()).collect();
    fuzz(&seeds, |bytes| arrays.read(documents[usize::from(bytes[0]) % documents.len()].clone(), &bytes[1..]));
}

/// The same, for codecs that rhain does not write.
#[test]
fn zarr_chunks_of_numcodecs() {
    let arrays = Arrays::new();
    let names = ["bz2", "xz", "lzma", "delta"];
    let file = |name: &str, key: &str| case(&format!("unusual/codecs.zarr/{name}/{key}"));
    let seeds: Vec<_> = names.iter().zip(0..).map(|(name, nth)| [vec![nth], file(name, "0")].concat()).collect();
    fuzz(&seeds, |bytes| {
        let document = zarr::json::parse(&file(names[usize::from(bytes[0]) % names.len()], ".zarray"))?;
        arrays.array(document)?.decode_object(&bytes[1..]).map(drop)
    });
}

/// An input is the number of a chunk, and a document.
#[test]
fn zarr_metadata() {
    let arrays = Arrays::new();
    let documents = zarr_documents();
    let chunks: Vec<_> = documents.iter().map(|document| arrays.sound_chunk(document)).collect();
    let seeds: Vec<_> =
        documents.iter().zip(0..).map(|(each, nth)| [vec![nth], each.to_string().into()].concat()).collect();
    fuzz(&seeds, |bytes| {
        let document = zarr::json::parse(&bytes[1..])?;
        let version = if document["zarr_format"] == 2 { zarr::Version::V2 } else { zarr::Version::V3 };
        let found = zarr::Metadata::read(version, "v", |_| Ok(Some(document.clone())))?;
        arrays.read(found.unwrap().0, &chunks[usize::from(bytes[0]) % chunks.len()])
    });
}
