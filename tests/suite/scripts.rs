use serde_json::{Value, json};

use crate::support::{Desk, in_project};

#[test]
fn plain_numbers_follow_python() {
    let code = "[9 / 5, 4 ** (1 / 2), 2 ** -1, -7 % 3, 1e-20 > 0.0, NAN != NAN, INF > 1.0, log(100.0), round(2.5), \
                sqrt(4), 1 / 0]";
    assert_eq!(Desk::new().eval(code), "[1.8, 2.0, 0.5, 2, true, true, true, 4.605170185988092, 2.0, 2.0, inf]");
}

#[test]
fn the_language_works_as_people_write_it() {
    let desk = Desk::new();
    desk.write("lib/units.rhai", "/// Freezing.\nconst ZERO = 273.15;\nfn celsius(t) { t - ZERO }");
    for (code, expected) in [
        (r#"import "lib/units" as u; [u::celsius(273.15), u::ZERO]"#, "[0.0, 273.15]"),
        ("const K = 2; fn f(x) { [1, 2].map(|y| x * y * K) } f(3)", "[6, 12]"),
        (r#"let ds = sample(); ds.c = ds.t2m - 270; ds["d"] = ds.c; ds.d.min()"#, "0.0"),
        (r#"let ds = sample(); ds.t2m.attrs.units = "kelvin"; ds.t2m.units"#, "kelvin"),
        ("const DS = sample(); DS.t2m.sel(#{lat: 30}).max()", "299.0"),
        (r#"let r = ""; try { sample().nope; } catch (e) { r = e.message; } r.contains("nope")"#, "true"),
        (r#"sample().rename(#{lat: "lon", lon: "lat"}).t2m.dims"#, r#"["time", "lon", "lat"]"#),
        ("let total = 0; for x in field([1, 2]) { total += x; } total", "3"),
        ("sample().sel(#{lon: slice(-90, 0)}).lon.values()", "[-90.0, 0.0]"),
        ("sample().rain.where(sample().rain > 99).sum()", "NaN"),
    ] {
        assert_eq!(desk.eval(code), expected, "{code}");
    }
}

#[test]
fn a_module_calls_its_own_functions_whatever_other_scripts_call_theirs() {
    let opening = r#"import "a" as a; import "b" as b; import "c" as c;
        fn own(x) { 7 } fn sqrt(x) { 100 } fn max() { 100 }"#;
    let desk = Desk::new();
    desk.write("c.rhai", r#"import "a" as a; private fn own(x) { 3 } fn f(x) { a::twice(|y| y + 1, x) + own(x) }"#);
    // Text keeps a function from being compiled.
    for zero in ["0", "`${x}`.len * 0"] {
        for (name, value) in [("a", 1), ("b", 2)] {
            let own = format!("private fn own(x) {{ {value} + {zero} }} fn f(x) {{ own(x) }}");
            let root = format!("fn root(x) {{ sqrt(x) + [x].max() + {zero} }}");
            let twice = "fn twice(g, x) { g.call(own(x)) + g.call(x) }";
            desk.write(&format!("{name}.rhai"), format!("{own} {root} {twice}"));
        }
        for (code, expected) in [
            ("[a::f(0), b::f(0), own(0), a::f(0), b::f(0), own(0), a::f(0)]", "[1, 2, 7, 1, 2, 7, 1]"),
            ("[sqrt(4), a::root(4), sqrt(4), a::root(4), sqrt(4)]", "[100, 6.0, 100, 6.0, 100]"),
            ("apply(|x| a::root(x) + b::f(x) + c::a::f(x) + sqrt(x), field([4, 9])).values()", "[109.0, 115.0]"),
            ("fn ten(x) { 10 * x } [a::twice(|y| ten(y), 5), b::twice(Fn(\"ten\"), 5), c::f(5)]", "[60, 70, 11]"),
        ] {
            assert_eq!(desk.eval(&format!("{opening} {code}")), expected, "{zero}: {code}");
        }
    }
    desk.run(&["eval", &format!("{opening} a::twice(|y| own(y), 5)")]).fails(&["give your `own` another name"]);
}

#[test]
fn odd_axes_and_differences_give_the_right_numbers() {
    let desk = Desk::new();
    let ones = |lat: &str, lon: &str| {
        format!(
            r#"(0 * field({lat}, #{{coords: #{{lat: {lat}}}}}) + 0 * field({lon}, #{{coords: #{{lon: {lon}}}}}) + 1)"#
        )
    };
    let globes = |grid: String| format!("round({grid}.cell_areas().sum() / (4 * PI * 6371000.0 ** 2), 6)");
    for (code, expected) in [
        (globes(ones("[-75, -45, 45, 75]", "[0, 120, 240]")), "0.5"),
        (globes(ones("[-45, 45]", "[0, 90, 180, 270, 360]")), "1.0"),
        (globes(ones("[-45, 45]", "[0, 10, 20, 340, 350]")), "0.138889"),
        ("field([1, 2, 3], #{coords: #{x: [1, 1, 2]}}).sel(#{x: 1}).values()".into(), "[1, 2]"),
        ("field([1, 2], #{coords: #{p: [500.0, 850.0]}}).sel(#{p: slice(503, 847)}).size".into(), "0"),
        (r#"let t = sample().t2m; (t - t.mean("time")).convert_units("degF").max().round(6)"#.into(), "6.3"),
        (r#"let t = sample().t2m; (t + (t - t)).convert_units("degC").min().round(6)"#.into(), "-3.15"),
        (r#"sample().t2m.isel(#{time: [0, 2]}).std("time").convert_units("degC").max()"#.into(), "1.0"),
        (
            r#"let ds = sample(); ds.h = ds.t2m.mean("time"); [ds.count("time").h.max(), ds.std("time").h.max()]"#
                .into(),
            "[1, 0.0]",
        ),
        ("field([1, NAN]).sum(#{skipna: false, min_count: 0})".into(), "NaN"),
    ] {
        assert_eq!(desk.eval(&code), expected, "{code}");
    }
}

#[test]
fn what_would_be_a_silent_wrong_number_is_an_error() {
    let desk = Desk::new();
    for (code, words) in [
        ("let x = 3; -x ** 2", "ambiguous"),
        ("let x = 3; 1 < x < 5", "do not chain"),
        ("if sample().rain > 1 { 1 }", "any()"),
        ("sample().t2m + sample().t2m.isel(#{lat: 0..2})", "grids differ"),
        ("field([9223372036854775807]) + 1", "64"),
        ("sample().t2m.fldmean()", "area_mean"),
        ("sample().t2mm", "did you mean `t2m`"),
        ("np.sqrt(4)", "no prefix"),
        (r#"import "indices" as i; i::frost_days(sample().t2m)"#, "daily"),
    ] {
        desk.run(&["eval", code]).fails(&[words, "<eval>:1"]);
    }
}

/// These are known by their text, which a new Rhai may change.
#[test]
fn rhais_own_errors_get_our_advice() {
    let desk = Desk::new();
    for (code, advice) in [
        ("if sample().rain > 1 { 1 }", "not a field"),
        ("[1, 2][2 / 2]", "floor_divide"),
        ("sample().sel(lat = 50)", "keyword arguments are a map"),
    ] {
        desk.run(&["eval", code]).fails(&[advice]);
    }
}

/// serde_json keeps its error codes private, so this one is known by its text too.
#[test]
fn json_in_another_encoding_gets_advice() {
    let desk = Desk::new();
    desk.copy("examples/zagg", ".").write("a.json", b"[{\"event_key\": \"S\xe8te\"}]");
    desk.run(&["eval", r#"aggregate("pipeline.yaml", "a.json")"#]).fails(&["a.json", "save it as UTF-8"]);
}

#[test]
fn a_lazy_failure_shows_the_line_that_made_the_step() {
    let desk = Desk::new();
    desk.eval(r#"field([1, 2, 9000000000000000000]).rename("n").to_netcdf("n.nc")"#);
    desk.write(
        "s.rhai",
        "let n = open(\"n.nc\").n;\nlet twice = n * 2;\nprint(\"lazy\");\ntwice.to_netcdf(\"out.nc\");",
    );
    assert_eq!(desk.rhain("run s.rhai").fails(&["s.rhai:2", "let twice = n * 2;"]).out, "lazy\n");
    assert_eq!(desk.files(".").keys().filter(|file| !file.starts_with(".local/state")).count(), 2);
}

#[test]
fn csv_as_people_save_it_is_read_or_refused_by_line() {
    let (desk, read) = (Desk::new(), r#"parse_csv(read_text("a.csv"))"#);
    for table in [
        "id,mm\na,-2.5\nb,\n",
        "\u{feff}id;mm;\r\n  \r\na;\u{2212}2.5;\r\nb;NA;\r\n;;\r\n",
        "\nid\tmm\na\t-2.5\nb\tn/a",
        "id;mm\na;-2,5\nb;",
        "id|mm\na|-2.5\nb|",
        "id,mm\na,\"-2,5\"\nb,",
    ] {
        assert_eq!(desk.write("a.csv", table).eval(read), r#"[#{id: "a", mm: -2.5}, #{id: "b", mm: ()}]"#, "{table}");
    }
    for (table, words) in [
        ("id;mm\na;2,5\nb;2.5\nc;3.5", "line 2: `2,5`"),
        ("id;people\na;52.000", "decimals or thousands"),
        ("id,people\na,\"52,000\"", "decimals or thousands"),
        ("town;rain, mm\na;1,5", "the delimiter could be"),
        ("id,mm\na,(14.3)", "`(14.3)`"),
        ("id,mm\na,14.3-", "`14.3-`"),
        ("id\n12345678901234567890", "as text"),
        ("mm,id\n1,\"a\n2,b\n3,c", "line 2: a quote is not closed"),
        ("mm,id\n1,\"a\n2,\"b\n3,c", "line 2: a quote is not closed"),
        ("id,id\n1,2", "column 2"),
        ("id,mm\n-,mm/day\na,1", "`mm/day`"),
        ("Rain,\nid,mm\na,1", "skip"),
        ("Rain\nid,mm", "skip"),
    ] {
        desk.write("a.csv", table).run(&["eval", read]).fails(&[words]);
    }
    for (table, options, cells) in [
        ("a;b\n52.000;1.234,5", "", "[52000, 1234.5]"),
        ("a;b\n52.000;0.500", "", "[52.0, 0.5]"),
        ("a;b\n52.000;1", "decimal: \",\"", "[52000, 1]"),
        ("a,b\n52.000,52 000", "", "[52.0, 52000]"),
        ("a;b, mm\n1;2.5", "", "[1, 2.5]"),
        ("a,b\r\n\"x\r\n\"\"y\"\"\",01.02.2020\r\nNan,", "", r#"["x\r\n\"y\"", "01.02.2020"]"#),
    ] {
        let read = format!(r#"parse_csv(read_text("a.csv"), #{{{options}}})[0].values()"#);
        assert_eq!(desk.write("a.csv", table).eval(&read), cells, "{table}");
    }
    desk.run(&["eval", r#"parse_csv("id\n007", #{text: ["ID"]})"#]).fails(&["did you mean `id`"]);
    desk.write("a.csv", b"id\nS\xe8te").run(&["eval", read]).fails(&["a.csv", "save it as UTF-8"]);
}

#[test]
fn arguments_go_in_and_json_comes_out() {
    let code = r#"print("aside"); [args.a, args.b[0] + 1, NAN, time("2020-02-30T06", #{calendar: "360_day"})]"#;
    let printed = Desk::new().run(&["eval", "--json", "--arg", "a=x=1", "--arg-json", "b=[1]", code]).json();
    assert_eq!(printed, json!(["x=1", 2, null, "2020-02-30T06:00:00"]));
}

#[test]
fn check_and_test_report_by_file_and_line() {
    let desk = Desk::new();
    desk.write(
        "a/good.rhai",
        "fn test_one() { assert_close(1, 1.0); }\nfn test_two() { assert_close([1, 2], [1, 3]); }",
    );
    let run = desk.rhain("test").fails(&["good.rhai:2", "1 of 2 tests failed"]);
    assert!(
        run.out.contains("ok     ./a/good.rhai: test_one") && run.out.contains("FAILED ./a/good.rhai: test_two"),
        "{}",
        run.out
    );
    desk.rhain("check .").ok();
    desk.write("bad.rhai", "write_text(\"ran\", \"\");\nlet x = sampel();")
        .rhain("check .")
        .fails(&["bad.rhai:2", "did you mean `sample`"]);
    desk.rhain("run bad.rhai").fails(&["bad.rhai:2"]);
    assert!(!desk.path("ran").exists());
}

#[test]
fn the_projects_own_scripts_are_sound() {
    let (desk, path) = (Desk::new(), |folder| in_project(folder).display().to_string());
    desk.run(&["check", &path("examples"), &path("scripts"), &path("stdlib"), &path("benches")]).ok();
    assert!(desk.run(&["test", &path("examples")]).ok().contains("8 tests passed"));
}

#[test]
fn the_ready_scripts_convert_subset_and_average() {
    let desk = Desk::new();
    desk.copy("scripts", "scripts").eval(r#"sample().to_netcdf("a.nc")"#);
    desk.rhain("run scripts/convert.rhai --arg input=a.nc --arg output=b.zarr").ok();
    desk.rhain(
        "run scripts/subset.rhai --arg input=b.zarr --arg output=c.nc --arg variables=t2m --arg start=2020-01-02 \
         --arg box=80,50,100,70",
    )
    .ok();
    desk.rhain("run scripts/climatology.rhai --arg input=c.nc --arg output=d.csv").ok();
    assert_eq!(desk.read("d.csv"), "month,lat,lon,t2m\n1,60.0,90.0,276.5\n");
}

#[test]
fn odd_files_are_read_as_their_makers_meant() {
    let desk = Desk::new();
    let entries: Vec<Value> = serde_json::from_str(&desk.copy("tests/cases/files", ".").read("expected.json")).unwrap();
    for entry in entries {
        let code = format!(
            "let v = open({})[{}]; [v.dims, v.shape, v.count(), v.min(), v.mean()]",
            entry["file"], entry["variable"]
        );
        let found = desk.run(&["eval", "--json", &code]).json();
        assert_eq!([&found[0], &found[1], &found[2]], [&entry["dims"], &entry["shape"], &entry["count"]], "{entry}");
        let close = |found: &Value, key: &str| {
            (found.as_f64().unwrap() - entry[key].as_f64().unwrap()).abs()
                <= 1e-6 * entry["max"].as_f64().unwrap().abs()
        };
        assert!(close(&found[3], "min") && close(&found[4], "mean"), "{found} for {entry}");
    }
}

#[test]
fn a_zarr_store_is_replaced_or_extended_only_on_request() {
    let desk = Desk::new();
    desk.eval(r#"sample().isel(#{time: 0..5}).to_zarr("a.zarr")"#);
    desk.run(&["eval", r#"sample().to_zarr("a.zarr")"#]).fails(&["holds data", "append_dim"]);
    desk.run(&["eval", r#"sample().to_zarr("a.zarr", #{append_dim: "time"})"#]).fails(&["stored already"]);
    desk.eval(r#"sample().isel(#{time: 5..8}).to_zarr("a.zarr", #{append_dim: "time"}); assert_close(open("a.zarr").t2m, sample().t2m)"#);
    assert_eq!(
        desk.eval(r#"(open("a.zarr")[["rain"]] * 2).to_zarr("a.zarr", #{mode: "w"}); let ds = open("a.zarr"); [ds.variables, ds.rain.sum()]"#),
        r#"[["rain"], 288.0]"#
    );
    desk.write("mine/notes.txt", "keep")
        .run(&["eval", r#"sample().to_zarr("mine", #{mode: "w"})"#])
        .fails(&["not a Zarr store"]);
}

#[test]
fn a_program_can_embed_the_engine_and_add_a_function() {
    let mut runtime = rhain::Runtime::new(rhain::Grants::default(), Some(std::time::Duration::from_secs(1))).unwrap();
    runtime.engine().register_fn("rank", |field: rhain::Field| field.dims().len() as i64);
    runtime.set("offset", 10_i64);
    runtime.eval::<()>("let t = sample().t2m;").unwrap();
    assert_eq!(runtime.eval::<i64>("t.rank() + offset").unwrap(), 13);
    assert_eq!(runtime.eval::<()>("loop {}").unwrap_err().kind(), rhain::ErrorKind::Stopped);
    assert_eq!(runtime.eval::<()>(r#"open("a.nc")"#).unwrap_err().kind(), rhain::ErrorKind::Denied);
}

#[test]
fn units_are_not_mixed_in_silence() {
    let desk = Desk::new();
    for spread in [r#"rolling(#{time: 2}).std()"#, r#"weighted(1 + 0 * sample().t2m).std("time")"#] {
        assert_eq!(
            desk.eval(&format!(r#"let s = sample().t2m.{spread}; s.convert_units("degC").max() == s.max()"#)),
            "true"
        );
    }
    let daily = r#"import "indices" as i; let mean = field(sample().t2m.resample("1D").mean(), #{attrs: #{}});"#;
    for index in ["frost_days", "growing_degree_days"] {
        desk.run(&["eval", &format!("{daily} i::{index}(mean)")]).fails(&["no units"]);
    }
    assert_eq!(
        desk.eval(r#"import "wind" as w; round(w::components(10, field(PI, #{attrs: #{units: "rad"}})).v).item()"#),
        "10.0"
    );
}

#[test]
fn a_store_that_is_open_outlasts_an_append_and_notices_a_replacement() {
    let desk = Desk::new();
    let opened =
        r#"let t = sample().t2m; t.isel(#{time: 0..4}).to_zarr("s.zarr", #{mode: "w"}); let old = open("s.zarr").t2m;"#;
    let appended =
        r#"t.isel(#{time: 4..8}).to_zarr("s.zarr", #{append_dim: "time"}); old.sum() == t.isel(#{time: 0..4}).sum()"#;
    assert_eq!(desk.eval(&format!("{opened} {appended}")), "true");
    desk.run(&["eval", &format!(r#"{opened} (t + 1).rename("t2m").to_zarr("s.zarr", #{{mode: "w"}}); old.sum()"#)])
        .fails(&["replaced", "open it again"]);
    desk.run(&["eval", r#"sample().to_zarr("s.zarr/inner")"#]).fails(&["inside another Zarr store", "group"]);
}

#[test]
fn an_argument_that_only_looks_like_a_folder_does_not_lift_the_sandbox() {
    let (desk, elsewhere) = (Desk::new(), Desk::new());
    let outside = elsewhere.write("private.txt", "x").path("private.txt");
    desk.write(".env", "x")
        .write("far.rhai", format!("read_text({outside:?})"))
        .write("near.rhai", r#"read_text(".env")"#);
    desk.rhain("run far.rhai --arg separator=/").fails(&["--allow-read"]);
    desk.rhain("run near.rhai --arg decimal=.").fails(&["--allow-read"]);
}
