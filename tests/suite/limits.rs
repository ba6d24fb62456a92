//! Input past each limit is refused, by a process that is killed if it takes much memory or time.

use std::io::{BufRead, BufReader, Cursor, Write};
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Desk, Finished};

/// Runs rhain after the shell's commands `setup`.
pub fn run_after(desk: &Desk, setup: &str, args: &[&str]) -> Finished {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), env!("CARGO_BIN_EXE_rhain")]).args(args);
    let output = shell.current_dir(desk.path("")).env_clear().output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

fn capped(desk: &Desk, args: &[&str]) -> Finished {
    run_after(desk, "ulimit -v 4000000; ulimit -t 60", &[args, &["--threads", "2", "--memory", "1GB"]].concat())
}

fn eval(desk: &Desk, code: &str) -> Finished {
    capped(desk, &["eval", code])
}

fn with_unusual_files() -> Desk {
    let desk = Desk::new();
    desk.copy("tests/cases/unusual", ".");
    desk
}

/// A file of zeros that takes no room.
fn sparse(desk: &Desk, name: &str, bytes: u64) {
    std::fs::File::create(desk.path(name)).unwrap().set_len(bytes).unwrap();
}

#[test]
fn hdf5_numbers_of_any_layout_are_read_rightly() {
    let desk = with_unusual_files();
    let values = |name: &str| desk.eval(&format!(r#"open("numbers.h5").{name}.values()"#));
    for name in ["shifted", "narrow", "nbit", "nbit_whole"] {
        assert_eq!(values(name), "[-2048, -1, 0, 5, 2047]", "{name}");
    }
    for name in ["short_float", "nbit_float"] {
        assert_eq!(values(name), format!("[-1.5, 0.0, {:?}, 1024.25, inf]", 2f64.powi(-35)), "{name}");
    }
    assert_eq!(values("unsigned"), "[0.0, 1.0, 2.0, 512.0, NaN]");
    assert_eq!(values("scaled"), "[10.25, 10.75, 11.25, 11.75, 12.25]");
    desk.rhain("info numbers.h5").exits(0, &["`half` is left out"]);

    // Bit 6 of a float type's flags asks for VAX's order of bytes.
    let mut file = std::fs::read(desk.path("unchecked.h5")).unwrap();
    let float64 = file.windows(8).position(|bytes| bytes == [0x11, 0x20, 63, 0, 8, 0, 0, 0]).unwrap();
    file[float64 + 1] |= 0x41;
    desk.write("vax.h5", file).rhain("info vax.h5").fails(&["vax.h5", "`v`", "VAX"]);
}

#[test]
fn hdf5_groups_must_have_an_end() {
    let desk = with_unusual_files();
    for (file, words) in [
        ("hard_circle.h5", "`a/b/up` is a link to a group that holds it"),
        ("soft_circle.h5", "`a/b/up` is a link to a group that holds it"),
        ("virtual.h5", "a virtual dataset"),
        ("deep.h5", "more than 32 levels"),
        ("doubling.h5", "more than 250000 groups"),
    ] {
        eval(&desk, &format!("open({file:?})")).fails(&[file, words]);
        capped(&desk, &["info", file]).fails(&[file, words]);
    }
    assert_eq!(desk.eval(r#"groups("shared.h5").len()"#), "6");
}

/// The parser's error is known by its text, which a new version may change.
#[test]
fn a_file_beyond_the_parser_goes_to_the_library_only_outside_the_sandbox() {
    let desk = with_unusual_files();
    let code = r#"open("no_scales.h5").v.sum()"#;
    assert_eq!(desk.eval(code), "15.0");
    desk.write("a.rhai", code).rhain("run a.rhai").fails(&["only the NetCDF library", "convert it first"]);
}

#[test]
fn netcdf_shapes_and_chunks() {
    let desk = with_unusual_files();
    for (group, words) in [
        ("axis", "memory limit"),
        ("crumbs", "at most 10000000 chunks"),
        ("product", "too large to be real"),
        ("strings", "one chunk takes 93.1 GB"),
        ("bomb", "unpacks to more"),
    ] {
        eval(&desk, &format!(r#"open("huge.h5", #{{group: "{group}"}}).v.values()"#)).fails(&["huge.h5", words]);
    }
    let dimensions = [&b"CDF\x01"[..], &[0; 4], &10u32.to_be_bytes(), &i32::MAX.to_be_bytes()].concat();
    eval(desk.write("many.nc", dimensions), r#"open("many.nc")"#).fails(&["many.nc", "damaged"]);
}

#[test]
fn geotiff_shapes() {
    let desk = with_unusual_files();
    let (width, height, tile_width, tile_height) = (256u16, 257, 322, 323);
    for (side, words) in [(1u32 << 30, "pixels along a side"), (1 << 20, "memory limit")] {
        let mut file = std::fs::read(desk.path("tiles.tif")).unwrap();
        for (tag, value) in [(width, 2 * side), (height, 2 * side), (tile_width, side), (tile_height, side)] {
            let entry = file.windows(8).position(|at| at == [&tag.to_le_bytes()[..], &[3, 0, 1, 0, 0, 0]].concat());
            file[entry.unwrap() + 2] = 4;
            file[entry.unwrap() + 8..][..4].copy_from_slice(&value.to_le_bytes());
        }
        let read = r#"open("large.tif").band_data.isel(#{x: 0, y: 0}).item()"#;
        eval(desk.write("large.tif", file), read).fails(&["large.tif", words]);
    }
}

/// A store whose array `v` has four float32 in one chunk, but for `changes`.
fn store(changes: Value, chunk: &[u8]) -> Desk {
    let mut array = json!({
        "zarr_format": 3, "node_type": "array", "shape": [4], "chunks": [4], "data_type": "float32", "fill_value": 0,
        "chunk_key_encoding": {"name": "default"}, "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
    });
    let fields = array.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    let grid = json!({"name": "regular", "configuration": {"chunk_shape": fields.remove("chunks")}});
    fields.insert("chunk_grid".into(), grid);
    let desk = Desk::new();
    desk.write("a.zarr/zarr.json", r#"{"zarr_format": 3, "node_type": "group"}"#);
    desk.write("a.zarr/v/zarr.json", array.to_string()).write("a.zarr/v/c/0", chunk);
    desk
}

const READ_STORE: &str = r#"open("a.zarr").v.values()"#;

/// The message `name`, with `bytes` at an octet of its section 3.
fn grib_with(desk: &Desk, name: &str, changes: &[(usize, &[u8])]) -> Finished {
    let mut message = std::fs::read(desk.path(&format!("grib/{name}.grib"))).unwrap();
    let mut start = 16;
    while message[start + 4] != 3 {
        start += u32::from_be_bytes(*message[start..].first_chunk().unwrap()) as usize;
    }
    changes.iter().for_each(|(octet, bytes)| message[start + octet - 1..][..bytes.len()].copy_from_slice(bytes));
    eval(desk.write("a.grib", message), r#"open("a.grib").t.max()"#)
}

#[test]
fn grib_grids_and_messages() {
    let desk = with_unusual_files();
    let [side, points, too_long] = [40_000u32, 1_600_000_000, 2_000_000].map(u32::to_be_bytes);
    grib_with(&desk, "simple", &[(31, &too_long)]).fails(&["a.grib", "along a side"]);
    grib_with(&desk, "simple", &[(7, &points), (31, &side), (35, &side)]).fails(&["memory"]);
    grib_with(&desk, "reduced2", &[(68, &side)]).fails(&["Gaussian grid", "10000"]);
    let message = std::fs::read(desk.path("grib/simple.grib")).unwrap();
    desk.write("a.grib", message.repeat(400_000));
    run_after(&desk, "ulimit -v 4000000; ulimit -t 60", &["eval", r#"open("a.grib")"#, "--memory", "100MB"])
        .fails(&["memory"]);
}

#[test]
fn references() {
    let desk = with_unusual_files();
    let read = |name: &str| eval(&desk, &format!(r#"open("{name}").v.values()"#));
    assert_eq!(read("references.json").ok(), read("references.parq").ok());
    let text = desk.read("references.json");
    for (old, new, words) in [
        (", 1, 2]", ", 1, 4000000000000]", "cut short"),
        (", 1, 2]", ", 18446744073709551615, 2]", "damaged"),
        (r#""name": "classic""#, &format!(r#""name": "{}""#, "a".repeat(20_000)), "address may have"),
        (r#""v/.zarray""#, r#""/.zgroup": "{\"zarr_format\": 2}", "lost""#, "no variable `v`"),
        ("{{name}}", "{{ range(10 ** 9) }}", "not plain text"),
        (r#""refs""#, r#""gen": [{"dimensions": {"i": {"stop": 1e12}}}], "refs""#, "`gen`"),
    ] {
        desk.write("a.json", text.replace(old, new));
        read("a.json").fails(&[words]);
    }
    desk.write("a.json", "{");
    std::fs::File::options().append(true).open(desk.path("a.json")).unwrap().set_len(2 << 30).unwrap();
    read("a.json").fails(&["a.json", "limit"]);
    let index = "references.parq/.zmetadata";
    desk.write(index, desk.read(index).replace(r#""record_size":3"#, r#""record_size":3000000000"#));
    read("references.parq").fails(&["record_size"]);
}

#[test]
fn zarr_shapes() {
    let wide = json!({"name": "null_terminated_bytes", "configuration": {"length_bytes": 1000}});
    let strings = json!([{"name": "vlen-utf8", "configuration": {}}]);
    for (changes, words) in [
        (json!({"shape": [1u64 << 62, 1u64 << 62], "chunks": [1, 1]}), "too large to be real"),
        (json!({"shape": vec![1; 65], "chunks": vec![1; 65]}), "may have 64 dimensions"),
        (json!({"chunks": [0]}), "cannot be used"),
        (json!({"chunks": [1u64 << 40]}), "one chunk takes 4 TB"),
        (json!({"chunks": [1 << 24], "data_type": wide}), "one chunk takes"),
        (
            json!({"chunks": [1 << 24], "data_type": "string", "fill_value": "x".repeat(999), "codecs": strings}),
            "one chunk takes",
        ),
        (json!({"shape": [1u64 << 40], "chunks": [1 << 20], "dimension_names": ["v"]}), "memory limit"),
        (json!({"shape": [100_000_000], "chunks": [1], "dimension_names": ["v"]}), "at most 10000000 chunks"),
    ] {
        eval(&store(changes, b""), READ_STORE).fails(&["a.zarr", "`v`", words]);
    }
    let crumbs = store(json!({"shape": [100_000, 100_000], "chunks": [1, 1]}), b"");
    crumbs.rhain("verify a.zarr").fails(&["memory limit"]);
}

#[test]
fn zarr_chunks_unpack_to_no_more_than_their_shape() {
    let (zeros, mut compressor) = (vec![0; 1 << 20], libdeflater::Compressor::default());
    let (mut gzip, mut zlib) = (vec![0; 4096], vec![0; 4096]);
    let lengths =
        (compressor.gzip_compress(&zeros, &mut gzip).unwrap(), compressor.zlib_compress(&zeros, &mut zlib).unwrap());
    // 200,000 blocks that each repeat a byte 131,072 times.
    let zstd = [&b"\x28\xb5\x2f\xfd\x00\x58"[..], &[2, 0, 16, 0].repeat(200_000), &[1, 0, 0]].concat();
    let blosc = [&[2, 1, 2, 1][..], &1024u32.to_le_bytes(), &1024u32.to_le_bytes(), &1040u32.to_le_bytes(), &[0; 1024]]
        .concat();
    for (name, chunk) in [
        ("gzip", &gzip[..lengths.0]),
        ("numcodecs.zlib", &zlib[..lengths.1]),
        ("zstd", &zstd),
        ("blosc", &blosc),
        ("numcodecs.lz4", &[0xff; 8]),
    ] {
        let codecs = json!([{"name": "bytes", "configuration": {"endian": "little"}}, {"name": name}]);
        let shards = json!({"chunk_shape": [2], "codecs": codecs, "index_codecs": [codecs[0]]});
        let index = [0, chunk.len() as u64].repeat(2).into_iter().flat_map(u64::to_le_bytes);
        let shard: Vec<u8> = chunk.iter().copied().chain(index).collect();
        eval(&store(json!({"codecs": codecs}), chunk), READ_STORE).fails(&["`v`", "more than the 16 B"]);
        eval(&store(json!({"codecs": [{"name": "sharding_indexed", "configuration": shards}]}), &shard), READ_STORE)
            .fails(&["`v`", "more than the 8 B"]);
    }
    let strings =
        json!({"data_type": "string", "fill_value": "", "codecs": [{"name": "vlen-utf8", "configuration": {}}]});
    eval(&store(strings, &[4u32, 999, 0, 0, 0].map(u32::to_le_bytes).concat()), READ_STORE)
        .fails(&["longer than it is"]);
}

#[test]
fn a_shard_whose_index_overflows_is_damaged() {
    let bytes = json!([{"name": "bytes", "configuration": {"endian": "little"}}]);
    let settings = json!({"chunk_shape": [4], "codecs": bytes, "index_codecs": bytes});
    let codecs = json!({"codecs": [{"name": "sharding_indexed", "configuration": settings}]});
    eval(&store(codecs, &[0, 0, u64::MAX, 16].map(u64::to_le_bytes).concat()), READ_STORE)
        .fails(&["index of its shard"]);
}

#[test]
fn zarr_metadata_and_groups() {
    let desk = store(json!({}), &[0; 16]);
    let deep = format!(r#"sample().to_zarr("b.zarr", #{{group: {:?}}})"#, ["g"; 33].join("/"));
    eval(&desk, &deep).fails(&["32 levels"]);
    for name in ["a.zarr/x", "a.zarr/y"] {
        std::os::unix::fs::symlink(".", desk.path(name)).unwrap();
    }
    eval(&desk, r#"groups("a.zarr")"#).fails(&["a.zarr", "more than 32 levels"]);
    for (text, words) in
        [("[".repeat(100_000), "recursion limit"), (format!("[{}0]", "0,".repeat(5_000_000)), "memory limit")]
    {
        eval(desk.write("a.zarr/zarr.json", text), READ_STORE).fails(&["zarr.json", words]);
    }
    sparse(&desk, "a.zarr/zarr.json", 129 << 20);
    eval(&desk, READ_STORE).fails(&["zarr.json", "limit of 128 MB"]);
}

#[test]
fn an_object_on_a_server_must_fit_in_memory() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let read = format!(r#"open("http://{}/a.zarr")"#, server.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut client in server.incoming().flatten() {
            BufReader::new(&client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
            drop(write!(client, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\nConnection: close\r\n\r\nabc", 1u64 << 40));
        }
    });
    eval(&Desk::new(), &read).fails(&["a.zarr", "1 TB", "memory limit"]);
}

fn hostile_yaml() -> Vec<(String, &'static str)> {
    let tenfold = |level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(10));
    vec![
        (format!("a: {}", "[".repeat(100_000)), "more than 100 levels"),
        (format!("a: {}", "[\"]\", ".repeat(100_000)), "more than 100 levels"),
        ("- ".repeat(100_000), "more than 100 levels"),
        (format!("a0: &a0 x\n{}", (1..20).map(tenfold).collect::<String>()), "aliases repeat too much"),
        (format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a,".repeat(100_000)), "aliases repeat too much"),
        ("a: &a [*a]".to_owned(), "inside the value"),
        ((0..101).map(|nth| format!("%TAG !t{nth}! x\n")).collect(), "%TAG"),
    ]
}

#[test]
fn configs() {
    let desk = Desk::new();
    for (text, words) in hostile_yaml().into_iter().chain([("#".repeat(5 << 20), "limit of 4 MB")]) {
        capped(desk.write("a.yaml", text), &["check", "a.yaml"]).fails(&["a.yaml", words]);
    }
}

/// A config whose one derived variable is `expression`.
fn config(expression: &str) -> String {
    let attribute = json!({"variable": "d", "collection": "c", "spatial_func": "max", "temporal_reducer": "max"});
    let source = json!({"collections": {"c": {"derived": {"d": expression}}}});
    json!({"pipeline": {"type": "temporal"}, "data_source": source, "aggregation": {"variables": {"a": attribute}}})
        .to_string()
}

#[test]
fn manifests() {
    let desk = Desk::new();
    let run = |name| capped(desk.write("a.yaml", config("x")), &["run", "a.yaml", "--events", name]);
    for (text, words) in hostile_yaml() {
        desk.write("events.yaml", text);
        run("events.yaml").fails(&["events.yaml", words]);
    }
    desk.write("events.json", "[".repeat(100_000));
    run("events.json").fails(&["events.json", "recursion limit"]);
    sparse(&desk, "events.json", 2 << 30);
    run("events.json").fails(&["events.json", "limit of 1 GB"]);
}

#[test]
fn numpy_expressions() {
    let desk = Desk::new();
    let check = |expression: String| capped(desk.write("a.yaml", config(&expression)), &["check", "a.yaml"]);
    check(format!("x{}", "+x".repeat(10_000))).fails(&["derived.d", "20000 characters"]);
    for opening in ["(", "-", "[", "np.abs(", "x**"] {
        check(format!("{}x", opening.repeat(101))).fails(&["derived.d", "100 levels"]);
    }
    check("x + (3).lat".to_owned()).fails(&["derived.d", "the constant 3"]);
    check(format!("{}x{}{}", "(".repeat(90), ")".repeat(90), " + x".repeat(1000))).ok();
}

#[test]
fn scripts() {
    let desk = Desk::new();
    for nth in 0..40 {
        desk.write(&format!("m{nth}.rhai"), format!(r#"import "m{}" as next;"#, nth + 1));
    }
    for (code, words) in [
        (" ".repeat(3 << 20), "limit of 2 MB"),
        ("[".repeat(100_000), "128 levels"),
        (format!("1{}", ".abs()".repeat(100_000)), "128 levels"),
        (format!("if false {{}}{}", " else if false {}".repeat(100_000)), "128 levels"),
        ((0..10_001).map(|nth| format!("fn f{nth}() {{}}\n")).collect(), "functions"),
        ((0..20_001).map(|nth| format!("let a{nth};\n")).collect(), "20000 variables"),
        (r#"import "m0" as m;"#.to_owned(), "imports nest more than 32 levels"),
        (r#"sample().to_netcdf("s.nc"); let x = open("s.nc").rain; loop { x += 1 }"#.to_owned(), "4000 lazy steps"),
    ] {
        capped(desk.write("a.rhai", code), &["run", "a.rhai"]).fails(&[words]);
    }
    let functions: String = (0..9_999).map(|nth| format!("fn f{nth}() {{ 2 ** 2 }}\n")).collect();
    assert_eq!(capped(desk.write("a.rhai", functions + "f9998()"), &["run", "a.rhai"]).ok(), "4\n");
}

#[test]
fn json_and_geojson() {
    let desk = Desk::new();
    desk.write("deep.geojson", "[".repeat(100_000)).write("long.json", format!("[{}0]", "0,".repeat(2_000_000)));
    sparse(&desk, "large.geojson", 2 << 30);
    eval(&desk, r#"sample().t2m.zonal("deep.geojson")"#).fails(&["deep.geojson", "recursion limit"]);
    eval(&desk, r#"sample().t2m.zonal("large.geojson")"#).fails(&["large.geojson", "limit of 1 GB"]);
    desk.run(&["eval", "--memory", "100MB", r#"parse_json(read_text("long.json")).len()"#]).fails(&["memory limit"]);
}

#[test]
fn zips() {
    let desk = Desk::new();
    desk.copy("examples/plugins", ".");
    // Each of `members` holds 100 bytes, and claims to hold `claimed`.
    let ingest = |members: usize, claimed: u32| {
        let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for nth in 0..members {
            let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
            writer.start_file(format!("obs_{nth}.nc"), stored).unwrap();
            writer.write_all(&[0; 100]).unwrap();
        }
        let mut bytes = writer.finish().unwrap().into_inner();
        for at in 0..bytes.len() {
            if claimed != 100 && bytes[at..].starts_with(b"PK\x01\x02") {
                bytes[at + 24..][..4].copy_from_slice(&claimed.to_le_bytes());
            }
        }
        capped(desk.write("in/a.zip", bytes), &["ingest", "zipped.rhai", "-i", "in", "-t", "a.zarr"])
    };
    ingest(100_001, 100).fails(&["a.zip", "more than 100000 members"]);
    ingest(20, 4_000_000_000).fails(&["a.zip", "limit of 64 GB"]);
    ingest(1, 1_000_000).fails(&["a.zip", "1100 times its size"]);
    ingest(1, 10).fails(&["a.zip", "obs_0.nc"]);
}
