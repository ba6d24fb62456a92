//! What each operation costs, in chunks that are decoded. Memory is small, so that no cache can hide a second pass.

use std::sync::atomic::Ordering;

use tempfile::TempDir;

use crate::base::budget::Limits;
use crate::base::context::Context;
use crate::base::grants::Grants;
use crate::convert::FromScript;
use crate::exec::Journal;
use crate::field::{Field, Labelled};
use crate::io::{self, Reach};
use crate::plan::Graph;
use crate::{Data, Host, Session, Setup};

const STEPS: usize = 384;

/// The same 6 MB as `maps.zarr`, with a chunk for each step, and as `series.zarr`, with 16 chunks that span all steps.
struct Archive(TempDir);

impl Archive {
    fn new() -> Self {
        let archive = Self(TempDir::new().unwrap());
        archive.run::<()>(&format!(
            r#"let along = |dim, labels| field(labels, #{{dims: [dim]}});
            let lat = along.call("lat", arange(-63.0, 64, 2).values());
            let lon = along.call("lon", arange(0.0, 128, 2).values());
            let day = along.call("time", arange(0.0, {STEPS}, 1).values());
            let coords = #{{time: date_range("2001-01-01", {STEPS}, "1D").values(), lat: lat.values(), lon: lon.values()}};
            let t = (sin(day * 0.3 + lat * lon) * 9 + 280).astype("float32").assign_coords(coords).rename("t");
            t.to_zarr("maps.zarr", #{{chunks: #{{time: 1, lat: 64, lon: 64}}}});
            t.to_zarr("series.zarr", #{{chunks: #{{time: {STEPS}, lat: 16, lon: 16}}}});
            t.to_netcdf("a.nc", #{{compression: 1}});"#
        ));
        archive
    }

    /// The value of `code`, and the chunks that it has decoded.
    fn run<T: rhai::Variant + Clone>(&self, code: &str) -> (T, usize) {
        let host = Host { folder: self.0.path().into(), ..Host::confined(Grants::everything()) };
        let decoded = host.reach.chunks_decoded.clone();
        let setup = Setup { grants: Grants::everything(), ..Setup::default() };
        let mut session = Session::new(setup, host, Limits::run(None)).unwrap();
        let value = session.run_next("test", code, |value| Ok(value.cast::<T>()));
        (value.unwrap_or_else(|error| panic!("{code}: {error}")), decoded.load(Ordering::Relaxed))
    }

    fn data(&self, code: &str) -> Data {
        Data::from_script(&self.run(code).0).unwrap()
    }

    /// How many times `code` decodes each of the `chunks` of `t` in `store`.
    fn passes(&self, store: &str, chunks: usize, code: &str) -> f64 {
        self.passes_on(3, store, chunks, code)
    }

    fn passes_on(&self, threads: usize, store: &str, chunks: usize, code: &str) -> f64 {
        let opening = format!(r#"let t = open("{store}").t;"#);
        let ((), labels) = self.run(&opening);
        let ((), all) =
            Context::new(Some(threads), Some(16 << 20)).enter(|| self.run(&format!("{opening} {code}; ()")));
        (all - labels) as f64 / chunks as f64
    }
}

const BOX: &str = r#"#{type: "Polygon", coordinates: [[[-1, -64], [127, -64], [127, 64], [-1, 64], [-1, -64]]]}"#;
const FOUR: &str = r#"dataset(#{a: t.min("time"), b: t.max("time"), c: t.mean("time"), d: t.std("time")})"#;

#[test]
fn an_operation_decodes_each_chunk_once() {
    let archive = Archive::new();
    let zonal = format!(r#"t.zonal({BOX}, ["mean", "std", "max", "coverage"]).load()"#);
    let writes = ["load()", r#"to_netcdf("o.nc")"#, r#"to_zarr("o.zarr", #{mode: "w"})"#, r#"to_csv("o.csv")"#];
    let writes = writes.map(|write| format!("{FOUR}.{write}"));
    let others = [
        "t.sum()",
        "(t * t + t).where(t > 280).max()",
        r#"t.quantile([0.1, 0.5, 0.9], "time").load()"#,
        r#"dataset(#{a: t.median("time"), b: t.mean("time")}).load()"#,
        r#"t.idxmax("time").rename("when").to_netcdf("o.nc")"#,
        r#"t.first("time").load()"#,
        "t.trend().load()",
        r#"t.where(t > 275).interpolate_na().to_netcdf("o.nc")"#,
        r#"t.rank().mean(["lat", "lon"]).load()"#,
        r#"t.polyfit("time", 2, #{full: true}).load()"#,
        r#"cov(t, t * t, "time").load()"#,
        r#"t.resample("MS").idxmax().load()"#,
        r#"t.groupby("time.month").reduce(|x| x.std()).sel(#{month: t.time.month}).to_netcdf("o.nc")"#,
        "t.histogram([270, 280, 290]).load()",
        "t.groupby_bins(t * 2, [540, 560, 570, 580]).mean().load()",
        "t.groupby_cells(#{lat: [-45, 45], lon: [0, 180]}).mean().load()",
        r#"t.stack(#{cell: ["lat", "lon"]}).mean("time").unstack().load()"#,
        r#"t.stack(#{cell: ["lat", "lon"]}).rfft("time").real.max()"#,
        r#"let n = field(arange(0, 900).values(), #{dims: ["station"]}); t.isel(#{lat: n * 7 % 64, lon: n * n % 61}).load()"#,
        r#"corr(t, t * t, "time").load()"#,
        "t.area_mean().load()",
        r#"t.weighted(t.cell_areas()).std(["lat", "lon"]).load()"#,
        r#"t.cumsum("time").to_netcdf("o.nc")"#,
        r#"t.cumsum("time").sum()"#,
        r#"t.astype("float64").cumsum("time").mean(["lat", "lon"]).max()"#,
        r#"apply(|x| x.order(), t, "time").mean(["lat", "lon"]).max()"#,
        r#"(t > 280).resample("MS").run_lengths().max().load()"#,
        "(t > 280).run_lengths().mean()",
        "t.coarsen(#{time: 3, lat: 2}).mean().load()",
        "t.isin([280, 281]).any()",
        r#"t.regrid(#{lat: arange(-62, 64, 4), lon: arange(1, 128, 4)}, "conservative").mean()"#,
        r#"dataset(#{a: t.min(["lat", "lon"]), b: t.area_mean(), c: t.mean("time")}).to_netcdf("o.nc")"#,
        r#"concat([t.mean("lon"), t.std("lon")], "statistic").rename("t").to_netcdf("o.nc")"#,
        r#"t.transpose(["lon", "lat", "time"]).to_netcdf("o.nc")"#,
        r#"t.to_zarr("o.zarr", #{mode: "w", chunks: #{time: 384, lat: 8, lon: 8}})"#,
        r#"t.to_zarr("o.zarr", #{mode: "w", chunks: #{time: 1, lat: 64, lon: 64}})"#,
        r#"dataset(#{a: t.groupby("time.month").mean(), b: t.resample("YS").max().rename(#{time: "year"})}).load()"#,
        r#"dataset(#{a: t, b: t - 273.15, c: t.mean("time"), d: t.mean("lon")}).to_netcdf("o.nc")"#,
        r#"dataset(#{a: t, b: t - 273.15, c: t.area_mean()}).to_zarr("o.zarr", #{mode: "w", chunks: #{time: 16}})"#,
    ];
    let mut wrong = Vec::new();
    for code in others.into_iter().chain(writes.iter().chain([&zonal]).map(String::as_str)) {
        for (store, chunks) in [("maps.zarr", STEPS), ("series.zarr", 16)] {
            let passes = archive.passes(store, chunks, code);
            wrong.extend((passes != 1.0).then(|| format!("{passes} passes over {store}: {code}")));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

const BUCKET: &str = "let level = 0; let all = []; for v in x { level = max(level + v - 281, 0); all.push(level); }";

/// Each is a function of the series `x`, of the cell's `first` value and of the `day`, and whether it can be streamed.
fn series_functions() -> Vec<(String, bool)> {
    let streamed = [
        format!("{BUCKET} all"),
        format!("{BUCKET} #{{all: all, level: level}}"),
        format!("if x[0] > 285 {{ return; }} {BUCKET} return all;"),
        "let a = []; let b = []; let s = [0.0, first]; for i in 0..x.len { s[i % 2] += x[i]; a.push(s[0]); b.push(day[i].month); } #{a: a, b: b}".into(),
        "let n = 0; for (v, i) in x { if v < 275 { continue; } if v > 288.9 { break; } if i > first { return -i; } n += 1; } n".into(),
    ];
    let others = [
        format!("{BUCKET} all.reverse(); all"),
        format!("{BUCKET} all.max()"),
        "let all = []; for i in 0..x.len() { all.push(x[i] - x[i - 1]); } all".into(),
        "let all = []; for i in 0..x.len() { i = 0; all.push(x[i]); } all".into(),
        "let n = 0; for i in 1..x.len() { n += x[i]; } n".into(),
        "let wet = []; for v in x { if v > 280 { wet.push(v); } } wet.median()".into(),
    ];
    streamed.map(|code| (code, true)).into_iter().chain(others.map(|code| (code, false))).collect()
}

fn applied(function: &str) -> String {
    format!(r#"apply(|x, first, day| {{ {function} }}, [t, t.isel(#{{time: 0}}).load(), t.time], "time")"#)
}

#[test]
fn a_function_of_series_decodes_each_chunk_once_for_all_that_it_gives() {
    let archive = Archive::new();
    let grouped = [r#"t.resample("MS")"#, r#"t.groupby("time.month")"#, "t.coarsen(#{time: 3, lat: 2})"];
    let grouped = grouped.map(|groups| format!("{groups}.reduce(|x| #{{low: x.min(), high: x.max()}})"));
    let of_cells = "apply(|x| #{twice: 2 * x, is_warm: x > 280}, t)".to_owned();
    for code in series_functions().iter().map(|(function, _)| applied(function)).chain(grouped).chain([of_cells]) {
        for ending in [r#".max("lon").load()"#, r#".to_netcdf("o.nc")"#] {
            let passes = archive.passes("maps.zarr", STEPS, &format!("{code}{ending}"));
            assert!((1.0..1.01).contains(&passes), "{code}{ending}: {passes}");
        }
    }
    let corner = r#"apply(|x| x.median(), t, "time").isel(#{lat: 0..16, lon: 3}).load()"#;
    assert_eq!(archive.passes("series.zarr", 16, corner), 1.0 / 16.0);
}

#[test]
fn a_streamed_function_gives_the_bits_of_one_that_has_whole_series() {
    let archive = Archive::new();
    let uses = ["r", "r.isel(#{lat: [40, 3, 3], lon: 5..60})", r#"r - r.max("lon")"#];
    let along_time = [
        "r.isel(#{time: 300..310})",
        "r.isel(#{time: [380, 5, 6, 200]})",
        "r.rolling(#{time: 90}).max()",
        r#"r.sortby("time", false)"#,
        r#"r - r.max("time")"#,
    ];
    for (function, is_streamed) in series_functions() {
        let start = |store: &str| format!(r#"let t = open("{store}").t; let r = {};"#, applied(&function));
        let small = Context::new(Some(3), Some(32 << 20));
        let explained =
            small.enter(|| archive.data(&format!("{} r", start("maps.zarr"))).explained().unwrap().to_string());
        assert_eq!(explained.contains("(streamed)"), is_streamed, "{function}\n{explained}");
        for code in uses.iter().chain(along_time.iter().filter(|_| function.ends_with(" all"))).filter(|_| is_streamed)
        {
            let values = |store: &str| {
                let data = archive.data(&format!("{} ({code}).load()", start(store)));
                Vec::from_iter(data.data_plans().iter().map(|plan| plan.load().unwrap()))
            };
            let streamed = small.enter(|| values("maps.zarr"));
            let are_same = streamed.iter().zip(values("series.zarr")).all(|(ours, theirs)| ours.same_as(&theirs));
            assert!(are_same, "{function}: {code}");
        }
    }
}

/// Too high a weight makes blocks of a few cells, each of which reads a scratch file thousands of times.
#[test]
fn a_function_that_reshapes_a_series_holds_no_more_than_it_gives() {
    let code = r#"apply(|x| [x, x], open("maps.zarr").t, "time", #{dim: ["copy", "step"]})"#;
    let (copies, _) = Archive::new().run::<crate::field::Field>(code);
    assert_eq!(copies.data().layout().weight, 1.0);
}

#[test]
fn a_halo_costs_a_small_share_and_an_anomaly_one_more_pass() {
    let archive = Archive::new();
    for (code, most) in [
        ("t.rolling(#{time: 5}).mean().max()", 1.15),
        ("t.rolling(#{lat: 3, lon: 3}).mean().max()", 1.0),
        (r#"t.rolling(#{time: 5}).construct("window").dot(field([1, 2, 3, 2, 1], #{dims: ["window"]})).max()"#, 1.3),
        ("t.diff().max()", 1.15),
        ("t.differentiate().max()", 1.15),
        (
            r#"dataset(#{a: t.diff().mean("time"), b: t.isel(#{time: 7..300}).mean("time"), c: t.mean("time")}).load()"#,
            1.15,
        ),
        ("for round in 0..30 { t = (t.shift(#{lat: 1}) + t.shift(#{lon: -1}) + t) / 3; } t.max()", 1.0),
        (r#"let by = t.groupby("time.month"); (by - by.mean()).max()"#, 2.0),
        (r#"dataset(#{a: t - t.mean("time"), b: t * 2, c: t.std("time")}).to_netcdf("o.nc")"#, 2.0),
        ("t.quantile([0.1, 0.5, 0.9])", 4.0),
        (r#"t.isel(#{time: 0..96}).mean("time").load()"#, 0.25),
        (r#"t.where(t.time < "2001-02").max()"#, 0.1),
        (r#"(t * (t.time < "2001-02") * 2).sum()"#, 0.1),
        ("t.rolling(#{time: 5}).reduce(|x| x[0]).max()", 1.15),
    ] {
        let passes = archive.passes("maps.zarr", STEPS, code);
        assert!(passes > 0.0 && passes <= most, "{code}: {passes}");
    }
}

/// They share a chunk through the cache, from which a second thread could push it while the first waits for a core.
#[test]
fn many_points_share_each_chunk() {
    let code = r#"let all = [];
        for nth in 0..40 { all.push(t.isel(#{lat: nth, lon: nth * 7 % 64}).drop_vars(["lat", "lon"])) }
        concat(all, "station").to_netcdf("o.nc")"#;
    assert_eq!(Archive::new().passes_on(1, "maps.zarr", STEPS, code), 1.0);
}

#[test]
fn a_file_that_is_opened_twice_is_read_once_unless_it_has_changed() {
    let archive = Archive::new();
    assert_eq!(archive.passes("a.nc", 6, "t.max()"), 1.0);
    let both = r#"let u = open("a.nc").t; dataset(#{a: t.max("time"), b: u.min("time")}).load()"#;
    assert_eq!(archive.passes("a.nc", 6, both) - archive.passes("a.nc", 6, r#"open("a.nc")"#), 1.0);

    let rewritten = r#"let old = open("a.nc").t; (old.load() + 1).to_netcdf("a.nc");
        try { (open("a.nc").t - old).max() } catch (failure) { return failure.message; }"#;
    assert!(archive.run::<String>(rewritten).0.contains("has changed"));
}

#[test]
fn an_explanation_counts_what_the_run_decodes() {
    let archive = Archive::new();
    let code = r#"(t.rolling(#{time: 9}).max() - t.mean("time")).to_netcdf("explained.nc")"#;
    let context = Context::new(Some(3), Some(16 << 20));
    let explaining = || Journal::keep(|| archive.run::<()>(&format!(r#"let t = open("maps.zarr").t; {code}"#)));
    let (_, entries) = context.enter(explaining);
    assert!(!archive.0.path().join("explained.nc").exists());

    let [(_, explanation)] = &entries[..] else { panic!("expected one entry") };
    let chunks: usize = explanation.reading().map(|pass| pass.chunks).sum();
    assert_eq!((explanation.stages.len(), explanation.reading().count()), (3, 2));
    assert_eq!(chunks as f64 / STEPS as f64, archive.passes("maps.zarr", STEPS, code));
}

#[test]
fn a_plan_on_files_comes_back_from_json_unless_they_have_changed() {
    let archive = Archive::new();
    let both = r#"apply(|a, b| if a > 280 { a * b } else { NAN }, [open("a.nc").t, open("series.zarr").t])"#;
    let (field, _) = archive.run::<Field>(&format!(r#"{both}.resample("MS").std()"#));
    let json = serde_json::to_string(&Graph::of(std::slice::from_ref(field.data())).0).unwrap();
    let reach = Reach::new(Grants::everything());
    let receive = || serde_json::from_str::<Graph>(&json).unwrap().plans(&[], |address| io::reopen(address, &reach));

    assert!(receive().unwrap()[0].load().unwrap().same_as(&field.values().unwrap()));
    archive.run::<()>(r#"open("maps.zarr").t.isel(#{time: 0..9}).to_netcdf("a.nc")"#);
    assert!(receive().unwrap_err().to_string().ends_with("the file has changed since the work was planned"));
}
