//! The commands. Results go to stdout; progress, warnings and errors to stderr.

mod check;
mod chunks;
mod datasets;
mod districts;
mod editor;
mod explain;
mod firecube;
mod fleet;
pub mod hosted;
mod info;
mod ingest;
mod listing;
mod logs;
mod metrics;
mod new;
mod options;
mod parquet;
mod pipeline;
mod plugins;
mod reference;
mod repl;
mod script;
mod serve;
mod summary;
mod test;
mod verify;
mod worker;
mod zarr;

use std::fmt::Display;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::options::Global;
use self::summary::{Shown, Watch};
use crate::base::context::Context;
use crate::base::{Error, ErrorKind, Result, error, log, pool, unix};
use crate::script::function::Topic;

/// What scripts have beyond the core library.
const TOPICS: &[&Topic] = &{
    let [events, ingest, datasets, web] = crate::topics::TOPICS;
    [events, ingest, datasets, web, &reference::TOPIC]
};

/// A runtime for gridded climate data whose pipelines are Rhai scripts.
#[derive(Parser)]
#[command(
    name = "rhain",
    version,
    after_help = "Examples:\n  rhain new storms my-catalogue\n  rhain info 'era5/*.nc'\n  rhain help run"
)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Firecube takes this flag before the command.
    #[arg(long, hide = true)]
    config_file: Option<PathBuf>,
    #[command(flatten)]
    global: Global,
    #[command(flatten)]
    logs: logs::Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Write a project that works as it is, to start from
    #[command(after_help = "Examples:\n  rhain new storms my-catalogue\n  rhain new editor .")]
    New { project: new::Project, folder: PathBuf },
    /// Run an event pipeline or a script
    #[command(
        after_help = "Examples:\n  rhain run pipeline.yaml --output storms.parquet --report report.html\n  rhain run pipeline.yaml --events events.json --output storms.csv\n  rhain \
                            run daily.rhai --arg files='data/*.nc' --arg out=daily.nc\n  rhain run climatology.rhai --backend slurm"
    )]
    Run {
        /// A config (.yaml) or a script (.rhai)
        file: PathBuf,
        #[command(flatten)]
        script: script::Flags,
        #[command(flatten)]
        pipeline: pipeline::Flags,
        #[command(flatten)]
        fleet: fleet::Flags,
    },
    /// Print what a script or a pipeline would read and hold, and write nothing
    #[command(
        after_help = "Examples:\n  rhain explain climatology.rhai --arg input=era5.nc\n  rhain explain pipeline.yaml\n  rhain explain pipeline.yaml --events events.json"
    )]
    Explain(explain::Flags),
    /// Run code and print its value
    #[command(after_help = "Example:\n  rhain eval 'open(\"era5.nc\").t2m.area_mean().max()'")]
    Eval {
        #[arg(allow_hyphen_values = true)]
        code: String,
        #[command(flatten)]
        script: script::Flags,
    },
    /// Explore data line by line
    #[command(after_help = "Example:\n  rhain repl 'data/*.nc' helpers.rhai")]
    Repl {
        /// Scripts to load, and data to open as `ds`
        files: Vec<String>,
    },
    /// Describe a file, a store or a glob, without reading its values
    #[command(after_help = "Example:\n  rhain info s3://bucket/cube.zarr --group default")]
    Info(info::Flags),
    /// Find mistakes in configs and scripts, without reading data
    #[command(after_help = "Example:\n  rhain check pipeline.yaml scripts/")]
    Check {
        /// Files or folders
        #[arg(required = true)]
        paths: Vec<PathBuf>,
    },
    /// Run the functions in scripts whose names start with test_
    #[command(after_help = "Example:\n  rhain test hooks.rhai")]
    Test {
        /// Files or folders
        #[arg(default_value = ".")]
        paths: Vec<PathBuf>,
    },
    /// Append files to a Zarr store or a Parquet product, through a plugin
    #[command(after_help = "Examples:\n  rhain ingest netcdf -i incoming/ -t cube.zarr\n  rhain ingest \
                            my_plugin.rhai -i s3://bucket/in -t s3://bucket/cube.zarr --option update=true")]
    Ingest(ingest::Flags),
    /// List, describe and create ingest plugins
    #[command(subcommand, after_help = "Example:\n  rhain plugins create my_plugin")]
    Plugins(plugins::Command),
    /// Check every chunk of a Zarr store, or every table of a Parquet product
    #[command(after_help = "Example:\n  rhain verify cube.zarr")]
    Verify(verify::Flags),
    /// List the runs that wrote a product, and delete from it
    #[command(
        after_help = "Examples:\n  rhain chunks runs list -n cube.zarr\n  rhain chunks delete -n cube.zarr --time-range 2024-01:2024-03 --dry-run"
    )]
    Chunks(chunks::Flags),
    /// List a store's gaps, rechunk it, and lay it out for several writers
    #[command(subcommand, after_help = "Example:\n  rhain zarr gaps -p cube.zarr")]
    Zarr(zarr::Command),
    /// Check a Parquet product, or write it as one file
    #[command(subcommand, after_help = "Example:\n  rhain parquet validate -p stations")]
    Parquet(parquet::Command),
    /// Ingest and sync the datasets of an instance
    #[command(after_help = "Examples:\n  rhain datasets ingest rain --start 2024-01 --end 2024-06\n  rhain datasets \
                            sync rain --plan")]
    Datasets {
        #[command(subcommand)]
        command: datasets::Datasets,
        #[command(flatten)]
        config: datasets::Config,
    },
    /// List and run the processes of an instance
    #[command(after_help = "Example:\n  rhain process run resample --arg source_dataset_id=rain --arg frequency=MS \
                            --arg method=sum --arg start=2024")]
    Process {
        #[command(subcommand)]
        command: datasets::Process,
        #[command(flatten)]
        config: datasets::Config,
    },
    /// Keep an instance's named sets of districts
    #[command(after_help = "Example:\n  rhain districts add provinces admin1.shp --id-property pcode")]
    Districts {
        #[command(subcommand)]
        command: districts::Districts,
        #[command(flatten)]
        config: datasets::Config,
    },
    /// Put an instance's datasets and processes on the network
    #[command(after_help = "Examples:\n  rhain serve --config climate-service.yaml --port 8000\n  rhain serve --host \
                            0.0.0.0 --token-file token.txt")]
    Serve(serve::Flags),
    /// Run one work unit, or serve as a Lambda function
    #[command(after_help = "Example:\n  rhain worker unit.json")]
    Worker {
        /// A JSON file or URI [default: stdin, or on Lambda each invocation]
        payload: Option<String>,
    },
    /// Look up script functions, by rhain's, xarray's or CDO's names
    #[command(after_help = "Examples:\n  rhain reference fldmean\n  rhain reference --definitions > rhain.d.rhai")]
    Reference(reference::Flags),
    /// Print a shell's completions
    #[command(
        after_help = "Examples:\n  source <(rhain completions bash)\n  rhain completions fish > ~/.config/fish/completions/rhain.fish"
    )]
    Completions { shell: clap_complete::Shell },
}

impl Command {
    fn run(self, global: &Global) -> Result<()> {
        let watch =
            |command, shown| Watch { command, shown, config: firecube::Config::read(global.config_file.as_ref()) };
        match self {
            Self::Run { file, script, pipeline, fleet } => {
                watch("run", if script.json { Shown::OnFailure } else { Shown::Never }).over(global, |summary| {
                    summary["product"] = file.file_stem().map(|stem| stem.to_string_lossy()).into();
                    if !pipeline.is_used() && !is_config(&file) {
                        return script::run_file(&file, &script, &fleet, global);
                    }
                    if script.is_used() || has_suffix(&file, &["rhai"]) {
                        return Err(usage(
                            "a config takes --events and its flags, and a script takes --arg, --arg-json and --json",
                        ));
                    }
                    global.bounded(|| pipeline::run(&file, &pipeline, &fleet, global, summary))
                })
            }
            Self::Explain(flags) => explain::run(&flags, global),
            Self::Eval { code, script } => script::eval(&code, &script, global),
            Self::Repl { files } => repl::run(&files, global),
            Self::Info(flags) => global.bounded(|| info::run(&flags, global)),
            Self::Check { paths } => check::run(&paths, global),
            Self::Test { paths } => test::run(&paths, global),
            Self::Ingest(flags) => ingest::run(&flags, global),
            Self::Plugins(command) => plugins::run(&command, global),
            Self::Verify(flags) => global.bounded(|| verify::run(&flags, global)),
            Self::Chunks(flags) => global.bounded(|| chunks::run(&flags, global)),
            Self::Zarr(command) => global.bounded(|| zarr::run(command, global)),
            Self::Parquet(command) => global.bounded(|| parquet::run(&command, global)),
            Self::Datasets { command, config } => match command.filled() {
                None => global.bounded(|| datasets::datasets(&command, &config, global, &mut Default::default())),
                Some(id) => watch("datasets", Shown::OnFailure).over(global, |summary| {
                    summary["product"] = id.into();
                    global.bounded(|| datasets::datasets(&command, &config, global, summary))
                }),
            },
            Self::Process { command, config } => match &command {
                datasets::Process::List(_) => global.bounded(|| datasets::process(&command, &config, global)),
                datasets::Process::Run { id, .. } => watch("process", Shown::Never).over(global, |summary| {
                    summary["product"] = id.as_str().into();
                    global.bounded(|| datasets::process(&command, &config, global))
                }),
            },
            Self::Districts { command, config } => global.bounded(|| districts::run(&command, &config, global)),
            Self::Serve(flags) => serve::run(&flags, global),
            Self::Worker { payload } => worker::run(payload.as_deref(), global),
            Self::Reference(flags) => reference::run(&flags),
            Self::New { project, folder } => new::run(project, &folder),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "rhain", &mut script);
                output(|stdout| stdout.write_all(&script))
            }
        }
    }
}

fn has_suffix(path: &std::path::Path, suffixes: &[&str]) -> bool {
    path.extension().is_some_and(|suffix| suffixes.iter().any(|known| suffix.eq_ignore_ascii_case(known)))
}

fn is_config(path: &std::path::Path) -> bool {
    has_suffix(path, &["yaml", "yml", "json"])
}

fn usage(message: impl Display) -> Error {
    Error::new(message).of_kind(ErrorKind::Usage)
}

/// Writes to stdout. A reader that has seen enough, such as `head`, is no failure.
fn output(write: impl FnOnce(&mut std::io::Stdout) -> std::io::Result<()>) -> Result<()> {
    let mut stdout = std::io::stdout();
    match write(&mut stdout).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != std::io::ErrorKind::BrokenPipe => Err(error!("cannot write the output: {cause}")),
        _ => Ok(()),
    }
}

/// Stdout by the rules of [`output`], for what writes piece by piece.
struct Output;

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        output(|stdout| stdout.write_all(bytes)).map(|()| bytes.len()).map_err(std::io::Error::other)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

fn print(text: impl Display) -> Result<()> {
    output(|stdout| writeln!(stdout, "{text}"))
}

/// `count` and its noun, as in `1 event` and `2 events`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Runs the `rhain` program on the arguments of this process.
pub fn command_line() -> ExitCode {
    unix::survive_failed_writes();
    let parsed = match std::env::args_os().len() == 1 && worker::is_on_lambda() {
        true => Arguments::try_parse_from(["rhain", "worker"]),
        false => Arguments::try_parse(),
    };
    let Arguments { command, config_file, mut global, logs } = match parsed {
        Ok(arguments) => arguments,
        Err(mistake) if mistake.use_stderr() => return refuse(&mistake),
        Err(help) => return exit_code(output(|_| help.print())),
    };
    if let Err(mistake) = logs.apply() {
        return exit_code(Err(mistake));
    }
    if config_file.is_some()
        && matches!(
            command,
            Command::Datasets { .. } | Command::Process { .. } | Command::Districts { .. } | Command::Serve(_)
        )
    {
        let message = "--config-file is for `ingest` and its stores; an instance takes --config, after the command";
        return refuse(&Arguments::command().error(clap::error::ErrorKind::UnknownArgument, message));
    }
    global.config_file = config_file;
    global.apply();
    // The first Ctrl-C lets the work clean up after itself. A second does not wait for that.
    let on_interrupt = || {
        if Context::current().interrupt(true) {
            std::process::exit(130);
        }
    };
    let work = move || {
        ctrlc::set_handler(on_interrupt).map_err(Error::new).and_then(|()| pool::guarded(|| command.run(&global)))
    };
    let outcome = pool::on_deep_stack(work);
    crate::io::cf::report_hidden();
    exit_code(outcome)
}

/// A mistake in the command line. The variables may still ask for JSON.
fn refuse(mistake: &clap::Error) -> ExitCode {
    if logs::Flags::default().apply().is_err() || log::is_for_a_person() {
        mistake.exit()
    }
    exit_code(Err(usage(mistake.to_string().trim_start_matches("error: ").trim_end())))
}

fn exit_code(outcome: Result<()>) -> ExitCode {
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => {
            log::report(&failure);
            ExitCode::from(if failure.kind() == ErrorKind::Usage { 2 } else { 1 })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_examples(command: &clap::Command) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.starts_with("Example"), "{} has no example", command.get_name());
        for line in help.lines().filter(|line| line.starts_with("  rhain ") && !line.contains("help")) {
            let words = shlex::split(line.split(" > ").next().unwrap()).unwrap();
            assert_eq!(Arguments::try_parse_from(words).err().map(|error| error.to_string()), None, "{line}");
        }
        command.get_subcommands().for_each(check_examples);
    }

    #[test]
    fn every_command_has_examples_that_parse() {
        check_examples(&Arguments::command());
    }
}
