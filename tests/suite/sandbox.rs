//! A stranger's script, run with `rhain run` in the folder `work`.

use crate::support::{Desk, Finished};

fn desk() -> Desk {
    let desk = Desk::new();
    desk.write("private/key.txt", "hunter2")
        .write("private/module.rhai", "fn f() { 1 }")
        .write("work/.env", "hunter2")
        .write("work/plain.txt", "hello");
    std::os::unix::fs::symlink(desk.path("private"), desk.path("work/link")).unwrap();
    desk
}

fn run(desk: &Desk, code: &str, flags: &str) -> Finished {
    desk.write("work/script.rhai", code);
    let output = desk
        .command(&["run", "script.rhai"])
        .args(flags.split_whitespace())
        .current_dir(desk.path("work"))
        .output()
        .unwrap();
    Finished {
        code: output.status.code(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

#[test]
fn nothing_outside_the_grant_is_reached() {
    let desk = desk();
    let before = desk.files("private");
    for (code, flag) in [
        (r#"read_text("../private/key.txt")"#, "--allow-read"),
        (r#"read_text("link/key.txt")"#, "--allow-read"),
        (r#"read_text(".env")"#, "--allow-read"),
        (r#"read_text("file:///etc/passwd")"#, "--allow-read"),
        (r#"glob("../private/*")"#, "--allow-read"),
        (r#"exists("../private/key.txt")"#, "--allow-read"),
        (r#"import "../private/module" as m;"#, "--allow-read"),
        (r#"import "link/module" as m;"#, "--allow-read"),
        (r#"write_text("../private/new.txt", "")"#, "--allow-write"),
        (r#"write_text(".bashrc", "")"#, "--allow-write"),
        (r#"sample().to_zarr("link/new.zarr")"#, "--allow-write"),
        (r#"sample().to_zarr("a.zarr", #{group: "../../private"})"#, "cannot name"),
        (r#"#{temp_root: "../private"}.unzip("plain.txt")"#, "--allow-write"),
        (r#"aggregate("../private/key.txt", [])"#, "--allow-read"),
        (r#"open("http://127.0.0.1:9/a.nc")"#, "--allow-"),
        (r#"env("SECRET")"#, "--allow-env"),
    ] {
        let refusal = run(&desk, code, "").fails(&[flag, "script.rhai:1"]);
        assert!(!refusal.err.contains("hunter2"));
    }
    assert_eq!(desk.files("private"), before);
}

#[test]
fn the_user_grants_with_flags_and_arguments() {
    let desk = desk();
    assert_eq!(
        run(&desk, r#"write_text("out.txt", read_text("plain.txt")); read_text("out.txt")"#, "").ok(),
        "hello\n"
    );
    assert_eq!(
        run(&desk, r#"read_text("link/key.txt") + env("SECRET")"#, "--allow-read ../private --allow-env SECRET").ok(),
        "hunter2hunter2\n"
    );
    assert_eq!(run(&desk, "read_text(args.file)", "--arg file=../private/key.txt").ok(), "hunter2\n");
    run(&desk, r#"read_text("../private/module.rhai")"#, "--arg file=../private/key.txt").fails(&["--allow-read"]);
}

#[test]
fn time_runs_out_whatever_the_script_does() {
    let desk = desk();
    for code in [
        "loop {}",
        "loop { try { loop {} } catch {} }",
        "loop { try { [1].map(|x| { loop {} }); } catch {} }",
        "sleep(1000)",
        "let a = []; a.pad(3000, 0); loop { a.sort(|x, y| { loop {} }); }",
        r#"let x = arange(3e5); (field(x, #{dims: ["a"]}) * field(x, #{dims: ["b"]})).sum()"#,
    ] {
        run(&desk, code, "--timeout 0.3").fails(&["time limit", "--timeout"]);
    }
}

#[test]
fn memory_runs_out_before_it_is_taken() {
    let desk = desk();
    for code in [
        r#"let s = "x"; loop { s += s; }"#,
        "let a = [1]; loop { a += a; }",
        "let a = []; a.pad(1000000000000, 0);",
        r#"let s = ""; s.pad(100000000000, "x");"#,
        r#"let s = ""; s.pad(20000, "x"); let t = s; s.replace("x", t); s.replace("x", t);"#,
        "let held = []; loop { let block = arange(1e5); held.push(|| block); }",
        "try { arange(1e10); } catch {} 1",
        r#"let x = arange(1e5); (field(x, #{dims: ["a"]}) * field(x, #{dims: ["b"]})).values()"#,
        r#"date_range("0001-01-01", "9999-01-01", "1s")"#,
    ] {
        run(&desk, code, "--memory 64MB --timeout 60").fails(&["memory limit", "--memory"]);
    }
}

#[test]
fn depth_and_self_modification_are_refused() {
    let desk = desk();
    for (code, words) in [
        ("fn f(n) { f(n + 1) } f(0)", "levels deep"),
        (&format!("{}1{}", "(".repeat(5000), ")".repeat(5000)), "levels deep"),
        ("let a = []; for i in 0..500 { a = [a]; } a", "levels deep"),
        (r#"eval("1")"#, "eval"),
        ("let f = |x| x; f.curry(1)", "curry"),
        (r#"let name = "thermo"; import name as m;"#, "plain name"),
        (&"1;".repeat(2_000_000), "limit"),
    ] {
        run(&desk, code, "").fails(&[words]);
    }
}

#[test]
fn what_once_hung_or_panicked_in_rhai_ends() {
    let desk = desk();
    assert_eq!(run(&desk, r#"let s = "a"; s.pad(10, ""); s"#, "").ok(), "a\n");
    let inconsistent =
        "let n = 0; let a = []; for i in 0..200 { a.push(i); } a.sort(|x, y| { n += 1; n * 7919 % 3 - 1 }); a.len()";
    assert!(matches!(run(&desk, inconsistent, "").code, Some(0 | 1)));
    assert_eq!(run(&desk, r#"print("\x1b[2J")"#, "").ok(), "\u{fffd}[2J\n");
}
