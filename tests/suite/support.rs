use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// The names of the folders in `tests/cases/KIND`.
pub fn cases_of(kind: &str) -> Vec<String> {
    let entries = in_project("tests/cases").join(kind).read_dir().unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

pub struct Finished {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}", self.err);
        self.out
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// It ended with `code`, and its message has each of `words`.
    #[track_caller]
    pub fn exits(self, code: i32, words: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        words.iter().for_each(|word| assert!(self.err.contains(word), "no `{word}` in:\n{}", self.err));
        assert!(!self.err.contains("panicked") && !self.err.contains("internal error"), "{}", self.err);
        self
    }

    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        self.exits(1, words)
    }
}

/// An empty working directory.
pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn remove(&self, name: &str) -> &Self {
        std::fs::remove_file(self.path(name)).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Every file below `name`, with its content.
    pub fn files(&self, name: &str) -> BTreeMap<PathBuf, Vec<u8>> {
        files_below(&self.path(name))
    }

    /// The files of an instance's data, without the record of what was tried.
    pub fn instance_data(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        self.files("data").into_iter().filter(|(path, _)| !path.starts_with(".activity")).collect()
    }

    /// Copies a folder of the project to `name`.
    pub fn copy(&self, folder: &str, name: &str) -> &Self {
        files_below(&in_project(folder))
            .iter()
            .fold(self, |desk, (file, content)| desk.write(Path::new(name).join(file).to_str().unwrap(), content))
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_rhain"));
        command.args(args).current_dir(self.0.path()).env_clear().env("HOME", self.0.path()).env("SECRET", "hunter2");
        command
    }

    pub fn run(&self, args: &[&str]) -> Finished {
        let (output, text) = (self.command(args).output().unwrap(), |bytes| String::from_utf8(bytes).unwrap());
        Finished { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    /// Runs a command line whose words hold no space.
    pub fn rhain(&self, line: &str) -> Finished {
        self.run(&line.split_whitespace().collect::<Vec<_>>())
    }

    #[track_caller]
    pub fn eval(&self, code: &str) -> String {
        self.run(&["eval", code]).ok().trim_end().to_owned()
    }

    /// Writes a file with one step for each of `days` in January 2020, in which every cell of `v` is `value`.
    pub fn granule(&self, name: &str, days: &[u32], value: f64) -> &Self {
        let times: Vec<String> = days.iter().map(|day| format!("2020-01-{day:02}")).collect();
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        let steps =
            format!(r#"field({:?}, #{{dims: ["time"], coords: #{{time: {times:?}}}}})"#, vec![value; days.len()]);
        self.eval(&format!(r#"({steps} + 0 * sample().t2m.mean("time")).rename("v").to_netcdf({name:?})"#));
        self
    }

    /// Changes the record of each run that wrote `store`.
    pub fn edit_runs(&self, store: &str, edit: impl Fn(&mut serde_json::Value)) -> &Self {
        for (name, text) in self.files(&format!("{store}/.rhain/runs")) {
            let mut run = serde_json::from_slice(&text).unwrap();
            edit(&mut run);
            self.write(&format!("{store}/.rhain/runs/{}", name.display()), run.to_string());
        }
        self
    }

    /// The day and value of each step in a store of such granules.
    #[track_caller]
    pub fn stored(&self, store: &str) -> String {
        self.eval(&format!(r#"let v = open({store:?}, #{{group: "default"}}).v.mean(["lat", "lon"]); [v.time.day.values(), v.values()]"#))
    }
}

fn files_below(root: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let files = walkdir::WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    files
        .map(|entry| (entry.path().strip_prefix(root).unwrap().to_owned(), std::fs::read(entry.path()).unwrap()))
        .collect()
}

/// Two CSV tables are equal, with numbers to a relative 1e-5.
#[track_caller]
pub fn assert_same_table(found: &str, expected: &str) {
    let cells = |table: &str| {
        table.lines().map(|line| line.split(',').map(str::to_owned).collect()).collect::<Vec<Vec<String>>>()
    };
    let close = |(a, b): (&String, &String)| {
        a == b || a.parse::<f64>().is_ok_and(|a| b.parse::<f64>().is_ok_and(|b| (a - b).abs() <= 1e-5 * b.abs()))
    };
    let (ours, theirs) = (cells(found), cells(expected));
    assert!(
        ours.len() == theirs.len()
            && ours.iter().zip(&theirs).all(|(a, b)| a.len() == b.len() && a.iter().zip(b).all(close)),
        "{found}\n{expected}"
    );
}
