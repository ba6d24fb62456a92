//! `rhain serve`.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::datasets::Config;
use super::options::duration;
use super::{Global, usage};
use crate::base::{Result, files};
use crate::server::{self, Launch, Settings, TOKEN_VARIABLE};

const SHORTEST_TOKEN: usize = 16;

#[derive(Args)]
pub struct Flags {
    #[command(flatten)]
    config: Config,
    /// The address to listen on. Any but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
    host: IpAddr,
    /// The port. 0 takes a free one
    #[arg(long, value_name = "N", default_value_t = 8000)]
    port: u16,
    /// A file that holds the token that clients must send [default: $RHAIN_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Where clients reach the server, if that is through a proxy
    #[arg(long, value_name = "URL")]
    public_url: Option<url::Url>,
    /// Jobs that run at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u16).range(1..=256))]
    workers: u16,
    /// Jobs that may wait for a worker
    #[arg(long, value_name = "N", default_value_t = 64)]
    queue: u16,
    /// Stop a job after this long [default: --timeout, or else 1h]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    job_timeout: Option<Duration>,
    /// The server starts itself with this to run one job.
    #[arg(long, hide = true, value_name = "FOLDER")]
    job: Option<PathBuf>,
}

fn address(text: &str) -> Result<IpAddr, std::net::AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}

impl Flags {
    fn token(&self) -> Result<Option<String>> {
        let of_file = self.token_file.as_ref().map(|file| files::read_text(file, 4096)).transpose()?;
        let token = of_file.or(std::env::var(TOKEN_VARIABLE).ok().filter(|token| !token.is_empty()));
        let help = format!("put one in {TOKEN_VARIABLE} or in a --token-file; `openssl rand -hex 32` makes one");
        match token.as_deref().map(str::trim) {
            None if !self.host.is_loopback() => {
                Err(usage(format_args!("serving on {} needs a token", self.host)).help(help))
            }
            Some(token) if token.len() < SHORTEST_TOKEN || !token.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Err(usage(format_args!("a token is at least {SHORTEST_TOKEN} ASCII characters, with no space"))
                    .help(help))
            }
            token => Ok(token.map(str::to_owned)),
        }
    }
}

pub fn run(flags: &Flags, global: &Global) -> Result<()> {
    if let Some(folder) = &flags.job {
        return server::work(folder, || flags.config.load(global));
    }
    let token = flags.token()?;
    let instance = flags.config.load(global)?;
    if token.is_none() && instance.expects_logins() {
        let help = format!("rhain has one token in their place: put it in {TOKEN_VARIABLE} or in a --token-file");
        return Err(usage("the config asks for the Open Climate Service's logins").help(help));
    }
    let launch = Launch {
        program: std::env::current_exe()?,
        arguments: std::env::args_os().skip(1).chain(["--job".into()]).collect(),
        time: flags.job_timeout.or(global.limits().time).unwrap_or(Duration::from_secs(3600)),
    };
    let settings = Settings {
        address: SocketAddr::new(flags.host, flags.port),
        token,
        public_url: flags.public_url.clone(),
        workers: flags.workers.into(),
        queue: flags.queue.into(),
        launch,
    };
    server::serve(instance, settings)
}
