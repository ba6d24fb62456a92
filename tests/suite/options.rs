//! The options of script functions: what the check refuses, what it must leave alone, and what `help` says.

use rhain::rhai::Map;
use rhain::{Grants, Runtime};

use crate::support::Desk;

#[test]
fn a_misspelt_option_or_word_is_found_before_the_run() {
    let desk = Desk::new();
    for (code, culprit, help) in [
        (r#"x.resample("1D", #{closd: "left"})"#, "closd", "did you mean `closed`"),
        (r#"resample(x, "1D", #{label: "left", closd: "left"})"#, "closd", "did you mean `closed`"),
        (r#"x.t2m.resample("1D", #{closed: "lft"}).mean()"#, r#""lft"#, "did you mean `left`"),
        ("fn f(y) { [y].map(|z| z.std(#{dof: 1})) }", "dof", "did you mean `ddof`"),
        (r#"x.std("time", #{min_count: 1})"#, "min_count", "dim, skipna, ddof"),
        (r#"x.regrid(x, "bilinar")"#, r#""bilinar"#, "did you mean `bilinear`"),
        (r#"x.zonal("a.json", ["mean", "mx"])"#, r#""mx"#, "did you mean `max`"),
        (r#"x.coarsen(#{lat: 2, boundary: "trm"})"#, r#""trm"#, "did you mean `trim`"),
        ("x.rolling(#{time: 2}, #{centre: true})", "centre", "did you mean `center`"),
        (r#"let label = x.label(#{diagonl: true})"#, "diagonl", "did you mean `diagonal`"),
        (r#"aggregate("a.yaml", (), #{compat: "zag"})"#, r#""zag"#, "did you mean `zagg`"),
        (r#"x.save_dataset("a", x, #{nme: "A"})"#, "nme", "did you mean `name`"),
        (r#"download(x, "a", #{check: false})"#, "check", "the choices are"),
    ] {
        desk.write("a.rhai", format!("let x = write_text(\"ran\", \"\");\n{code}"));
        let place = format!("a.rhai:2:{}", code.find(culprit).unwrap() + 1);
        desk.rhain("check a.rhai").fails(&[&place, help]);
    }
    desk.rhain("run a.rhai").fails(&["there is no option `check`"]);
    assert!(!desk.path("ran").exists());
}

#[test]
fn what_the_check_cannot_see_fails_in_the_run() {
    let desk = Desk::new();
    for (options, help) in [(r#"#{closd: "left"}"#, "did you mean `closed`"), (r#"#{closed: "lft"}"#, "`left`")] {
        desk.write("a.rhai", format!(r#"let given = {options}; sample().resample("1D", given);"#));
        desk.rhain("check a.rhai").ok();
        desk.rhain("run a.rhai").fails(&["resample", help]);
    }
}

#[test]
fn a_call_that_works_is_never_refused() {
    let desk = Desk::new();
    desk.write("own.rhai", "fn sum(a, b) { b.other }\nfn object(f) { #{mean: f} }");
    for (code, expected) in [
        ("x.sel(#{lat: 30, lon: 0}).size", "8"),
        ("x.rolling(#{time: 5, center: true}).mean().size", "96"),
        (r#"x.resample(#{time: "1D"}, #{closed: "LEFT", label: ()}).mean().size"#, "24"),
        (r#"x.coarsen(#{lat: 2, boundary: "trim"}, #{boundary: "unread"}).mean().size"#, "32"),
        ("x.clip(#{max: 280}, 1).max()", "280.0"),
        ("dataset(#{other: x}).variables", r#"["other"]"#),
        ("[min(1, 2), [1, 2].all(|n| n > 0)]", "[1, true]"),
        ("fn sum(a, b) { b.other } sum(1, #{other: 2})", "2"),
        ("fn sum(b) { b.other } x.sum(#{other: 2})", "2"),
        (r#"import "own" as own; own::sum(1, #{other: 2})"#, "2"),
        (r#"import "own" as own; own::object(|given| given.other).mean(#{other: 2})"#, "2"),
        ("let it = #{}; it.mean = |given| given.other; it.mean(#{other: 2})", "2"),
        ("let failed = false; try { x.mean(#{other: 2}); } catch { failed = true; } failed", "true"),
    ] {
        assert_eq!(desk.eval(&format!("let x = sample().t2m; {code}")), expected, "{code}");
    }
}

#[test]
fn a_program_may_give_a_name_of_ours_to_a_function_of_its_own() {
    let mut runtime = Runtime::new(Grants::default(), None).unwrap();
    runtime.engine().register_fn("count", |_: bool, given: Map| given.len() as i64);
    assert_eq!(runtime.eval::<i64>("count(true, #{other: 1})").unwrap(), 1);
}

#[test]
fn help_lists_options_with_their_defaults_and_words() {
    let desk = Desk::new();
    for (query, line) in [
        ("coarsen", r#"`boundary` = "exact": the rule for cells that do not fill a block ("exact", "trim", "pad")"#),
        ("download", "`retries` = 5"),
        ("min_coverage", "resample(data"),
    ] {
        let help = desk.run(&["reference", query]).ok();
        assert!(help.contains(line), "{help}");
    }
}
