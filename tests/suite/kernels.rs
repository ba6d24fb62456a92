//! `apply` and `reduce`, from outside. `src/script/compile/tests` compares their values with the interpreter's.

use crate::support::{Desk, Finished};

fn run(code: &str, flags: &[&str]) -> Finished {
    let desk = Desk::new();
    desk.write(
        "model.rhai",
        "const K = 2;\nprivate fn scaled(x) { K * x }\nfn rate(x) { scaled(x) + 1 }\nfn each(f, x) { apply(f, x) }",
    );
    desk.write(
        "a.rhai",
        format!("let ds = sample(); let x = field([[1, 4, 2], [3, NAN, 9]], #{{dims: [\"y\", \"t\"]}});\n{code}"),
    );
    desk.run(&[&["run", "a.rhai"], flags].concat())
}

#[track_caller]
fn compiled(code: &str) -> String {
    let finished = run(code, &[]);
    assert_eq!(finished.err, "", "{code}");
    finished.ok().trim_end().to_owned()
}

#[test]
fn a_result_has_the_dimensions_and_the_type_that_the_function_gives() {
    for (code, expected) in [
        (r#"apply(|s| s.count(), x, "t")"#, r#"["y"] int64 [3, 2]"#),
        (r#"apply(|s| s[0] > 2, x, "t")"#, r#"["y"] bool [false, true]"#),
        (r#"apply(|s| if s[0] > 2 { 1 }, x, "t")"#, r#"["y"] float64 [NaN, 1.0]"#),
        (r#"apply(|s| if s[0] > 2 { s }, x, "t")"#, r#"["y", "t"] float64 [[NaN, NaN, NaN], [3.0, NaN, 9.0]]"#),
        (
            r#"apply(|s| s.order(), x, "y", #{dtype: "float32"})"#,
            r#"["y", "t"] float32 [[1.0, 4.0, 2.0], [3.0, NaN, 9.0]]"#,
        ),
        (r#"apply(|s| [s.len(), 0], x, "y", #{dim: "k"})"#, r#"["k", "t"] int64 [[2, 2, 2], [0, 0, 0]]"#),
        (
            r#"apply(|s| if s[0] > 2 { s.extract(1) }, x, "t", #{dim: "k"})"#,
            r#"["y", "k"] float64 [[NaN, NaN], [NaN, 9.0]]"#,
        ),
        (r#"apply(|v| [v, -v], x[0], #{dim: "k"})"#, r#"["k", "t"] float64 [[1.0, 4.0, 2.0], [-1.0, -4.0, -2.0]]"#),
        (
            r#"apply(|s| [[s[0]], [7]], x, "t", #{dim: ["a", "b"]})"#,
            r#"["y", "a", "b"] float64 [[[1.0], [7.0]], [[3.0], [7.0]]]"#,
        ),
        (r#"apply(|m, row| m[1][2] + row[1], [x, x[0]], ["t", "y"])"#, "[] float64 13.0"),
        (r#"apply(|s| #{a: s[0], top: [s.max()]}, x, "t", #{dim: "k"}).top"#, r#"["y", "k"] float64 [[4.0], [9.0]]"#),
        (r#"apply(|t| t[1], ds.time, "time")"#, "[] time 2020-01-01T06:00:00"),
        (r#"apply(|s| s.len(), x.isel(#{t: 0..0}), "t")"#, r#"["y"] int64 [0, 0]"#),
        (r#"apply(|s| s[0], x.isel(#{y: 0..0}), "t")"#, r#"["y"] float64 []"#),
        (r#"(x[0] > 1).rolling(#{t: 2}).reduce(|s| s.filter(|on| on).len())"#, r#"["t"] float64 [NaN, 1.0, 2.0]"#),
        (
            r#"field([0, 1, 1]).coarsen(#{dim_0: 2, boundary: "pad"}).reduce(|s| [5, 6][s[0]] + s[1])"#,
            r#"["dim_0"] float64 [6.0, NaN]"#,
        ),
        (r#"x.reduce(|s| s[-1], "t")"#, r#"["y"] float64 [2.0, 9.0]"#),
        (r#"x.coarsen(#{t: 2}, #{boundary: "pad"}).reduce(|s| s.count())"#, r#"["y", "t"] int64 [[2, 1], [1, 1]]"#),
        (r#"x.coarsen(#{t: 3, y: 2}).reduce(|m| m[1][0])"#, r#"["y", "t"] float64 [[3.0]]"#),
        (
            r#"x.rolling(#{t: 3, center: true, min_periods: 2}).reduce(|s| s.count())"#,
            r#"["y", "t"] float64 [[2.0, 3.0, 2.0], [NaN, 2.0, NaN]]"#,
        ),
        (
            r#"ds.rain.isel(#{lat: 0, lon: 0, time: [0, 7]}).resample("12h").reduce(|s| s.len())"#,
            r#"["time"] float64 [1.0, NaN, NaN, 1.0]"#,
        ),
    ] {
        assert_eq!(
            compiled(&format!("let r = {code}; print(`${{r.dims}} ${{r.dtype}} ${{r.values()}}`);")),
            expected,
            "{code}"
        );
    }
}

#[test]
fn names_mean_what_they_would_in_a_call() {
    let start =
        r#"import "model" as model; const K = 10; fn tenfold(v) { K * v } fn twice(f, v) { f.call(f.call(v)) }"#;
    for (code, expected) in [
        ("apply(|v| model::rate(v) + model::K + K, 1)", 15),
        ("apply(tenfold, 2)", 20),
        ("{ let n = 0; field([1, 2].reduce(|sum| { n += 1; sum + this }, 0) + n) }", 5),
        (r#"{ import "thermo" as thermo; apply(|t| to_int(thermo::potential_temperature(85000, t)), 280) }"#, 293),
        (r#"apply(Fn("abs"), -3)"#, 3),
        ("model::each(|v| v + K, 1)", 11),
        ("{ let step = |v| v + 1; apply(|v| twice(step, v), 1) }", 3),
        ("apply(|v| { let n = 0; let add = |k| n += k; add.call(v); add.call(v); n }, 4)", 8),
        (r#"{ let p = #{k: 2, soil: "sand"}; apply(|v| v * p.k + (p.get("more") ?? 1), 3) }"#, 7),
        ("{ let k = 1; let later = apply(|v| v + k, 1); k = 5; later }", 2),
    ] {
        assert_eq!(compiled(&format!("{start} print(({code}).item());")), expected.to_string(), "{code}");
    }
}

#[test]
fn what_cannot_be_compiled_runs_with_one_warning_that_check_gives_too() {
    for (body, what, sum) in [
        ("print(v); v", "`print`", "3.0"),
        (r#"let word = "abc"; v + word.len()"#, "text", "9.0"),
        ("try { throw 1; } catch { return v; }", "`try`", "3.0"),
        ("let all = [2, 1]; all.sort(|a, b| a - b); all[0]", "`sort` with a function", "2.0"),
    ] {
        let desk = Desk::new();
        desk.write(
            "a.rhai",
            format!("fn f(v) {{\n{body}\n}}\nlet r = apply(|v| f(v), field([1.0, 2.0]));\nprint(r.sum());"),
        );
        let checked = desk.rhain("check a.rhai").exits(0, &[&format!("{what} cannot be compiled"), "a.rhai:2"]);
        let ran = desk.rhain("run a.rhai");
        assert_eq!((&ran.err, ran.err.matches("warning").count()), (&checked.err, 1));
        assert_eq!(ran.ok().lines().last(), Some(sum));
    }
    let captured =
        run("let w = ds.t2m; print(apply(|v| v + w.max(), 1).item());", &[]).exits(0, &["a field cannot be compiled"]);
    assert_eq!(captured.out, "310.0\n");
    assert_eq!(run(r#"print(apply(|s| s.cumsum(), x[0], "t").values());"#, &[]).ok(), "[1.0, 5.0, 7.0]\n");
    run("apply(|v| { let twice = 2 * v; }, x);", &[]).exits(0, &["every cell is missing"]);
}

#[test]
fn a_mistake_names_its_cause_and_its_cell() {
    for (code, words) in [
        (
            r#"apply(|s| s[s.count() - 1 + 2 * (s[0] > 2)], x, "t")"#,
            &["at position 1 of y", "index 3 is out of bounds", "a.rhai:2"][..],
        ),
        (
            "apply(|v| { if v > 308 { throw `${v} K`; } v }, ds.t2m)",
            &["at time 2020-01-02T18:00:00, lat 0.0, lon 180.0: 309.0 K"],
        ),
        ("apply(|v| v, [x, x])", &["takes 1 parameter(s), and is given 2"]),
        ("let all = []; apply(|v| { all.push(v); v }, x)", &["cannot change what it has captured"]),
        (r#"apply(|s| { let all = []; all[0] = 1; all }, x, "t")"#, &["index 0 is out of bounds"]),
        ("apply(|v| v[0], x)", &["has no items", "`dims`"]),
        (r#"apply(|s| s.filter(|v| v > 1), x, "t")"#, &["length 2, where one of 3", "#{dim:"]),
        (r#"apply(|s| s.filter(|v| v > 2), x, "t", #{dim: "k"})"#, &["at position 1 of y", "length 2, where one of 1"]),
        (r#"apply(|s| if s[0] > 2 { s } else { 0 }, x, "t")"#, &["the same kind of value"]),
        (r#"apply(|v| v, x, #{dtype: "int"})"#, &["NaN, which a field of int64 cannot hold"]),
        (r#"apply(|v| "text", x)"#, &["gives text"]),
        (r#"apply(|v| v, x, "time")"#, &["dimension `time`"]),
        (r#"x.rolling(#{t: 2}).reduce(|s| s)"#, &["a group takes one value"]),
        (r#"apply(|v| { open("a.rhai"); v }, x)"#, &["a.rhai:2"]),
        ("fn down(n) { down(n + 1) } apply(down, x)", &["100 levels deep"]),
    ] {
        run(&format!("{code}.load();"), &[]).fails(words);
    }
}

/// Two thousand steps of 8,000 cells do not fit in this memory, so they are streamed or rechunked.
#[test]
fn an_error_in_a_long_series_names_its_cell() {
    let desk = Desk::new();
    desk.eval(
        r#"let cell = field(arange(8000), #{dims: ["cell"]}); let step = field(arange(2000), #{dims: ["step"]});
        (step + 0.0 * cell + 5000 * (cell == 4321)).astype("float32").rename("v").to_zarr("v.zarr", #{chunks: #{step: 1, cell: 8000}})"#,
    );
    for steps in ["s", "s.order()"] {
        let code = format!(
            r#"apply(|s| {{ for v in {steps} {{ if v > 6000 {{ throw v; }} }} 1 }}, open("v.zarr").v, "step").sum()"#
        );
        desk.run(&["eval", &code, "--memory", "64MB"]).fails(&["at position 4321 of cell: 6001.0"]);
    }
}

#[test]
fn time_and_memory_stop_a_kernel_and_a_large_one_gets_fewer_lanes() {
    let limits = ["--timeout", "2s", "--memory", "64MB"];
    for (body, limit) in [
        ("loop {}", "time limit"),
        ("fib(v + 60)", "time limit"),
        ("let all = [v]; loop { all += all; }", "memory limit"),
        ("let all = []; all.pad(4000000000, v); 1", "memory limit"),
        ("let row = []; row.pad(99999, v); let map = []; map.pad(99999, row); map.sum()", "memory limit"),
    ] {
        let code = format!(
            "fn fib(n) {{ if n < 2 {{ n }} else {{ fib(n - 1) + fib(n - 2) }} }} apply(|v| {{ {body} }}, ds.rain).load();"
        );
        run(&code, &limits).fails(&[limit]);
    }
    let large = "print(apply(|v| { let all = []; for i in 0..200000 { all.push(v * i); } all.len() }, ds.rain).min());";
    assert_eq!(run(large, &limits[2..]).ok(), "200000\n");
}

#[test]
fn a_loop_at_the_top_level_leaves_what_the_interpreter_would() {
    for (code, expected) in [
        (
            "let n = 0; let all = []; for i in 0..3 { n += i; all.push(n / 2); } print([n, all]);",
            "[3, [0.0, 0.5, 1.5]]",
        ),
        ("let n = 0; let get = || n; for i in 0..3 { n += 1 + get.call(); } print(n);", "7"),
        (r#"let m = #{a: 0, b: "kept"}; for i in 0..3 { m.a += i; } print([m.a, m.b]);"#, r#"[3, "kept"]"#),
        ("let n = 0; try { for i in 0..9 { n += [1, 2][i]; } } catch {} print(n);", "3"),
        ("for j in 0..2 { for i in 0..3 { if i > j { break; } print(i); } }", "0\n0\n1"),
        ("print(1); for i in 0..3 { if i == 1 { return; } } print(2);", "1"),
        ("fn f(a, b, c) { a.len() + b.len() + c } let s = [1, 2]; print(f(s, s, s.pop()));", "5"),
        (
            "let t = 0.0; for i in 1..200 { t += exp(i / 7) ** 3; } let u = 0.0; for i in 1..200 { type_of(i); u += exp(i / 7) ** 3; } print(t == u);",
            "true",
        ),
    ] {
        assert_eq!(compiled(code), expected, "{code}");
    }
}

#[test]
fn missing_values_sort_last_and_are_no_whole_number() {
    assert_eq!(
        compiled("let a = [3, NAN, 1.5, NAN, 2]; a.sort(); print([a, a.order_desc()]);"),
        "[[1.5, 2, 3, NaN, NaN], [3, 2, 1.5, NaN, NaN]]"
    );
    run("to_int(NAN)", &[]).fails(&["no whole number"]);
}
