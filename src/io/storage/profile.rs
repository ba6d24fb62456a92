//! Who the AWS variables and the chosen profile say that the user is, in boto3's order.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, OnceLock};

use super::credentials::{Keys, Provider, variable};
use super::settings::{Section, sections_in};
use super::{instance, roles};
use crate::base::context::Context;
use crate::base::{Error, Result, Within, error, files};

const DEFAULT_REGION: &str = "us-west-2";
const LARGEST_FILE: u64 = 16 << 20;
/// The settings that need a person, or a browser.
const INTERACTIVE: [(&str, &str); 5] = [
    ("sso_session", "single sign-on (SSO)"),
    ("sso_start_url", "single sign-on (SSO)"),
    ("sso_account_id", "single sign-on (SSO)"),
    ("login_session", "a console login"),
    ("mfa_serial", "a second factor (MFA)"),
];

#[derive(Clone, Default)]
pub struct Profiles {
    chosen: String,
    /// Those of the config, with those of the credentials file over them.
    all: HashMap<String, Section>,
    services: HashMap<String, Section>,
    pub region: String,
}

pub struct Ambient {
    profiles: Profiles,
    provider: OnceLock<Result<Option<Arc<Provider>>>>,
}

fn read(path_variable: &str, name: &str) -> Result<HashMap<String, Section>> {
    let path =
        variable(path_variable).map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".aws").join(name)));
    let Some(path) = path.filter(|path| path.is_file()) else { return Ok(HashMap::new()) };
    let sections = sections_in(&files::read_text(&path, LARGEST_FILE)?);
    sections.ok_or_else(|| error!("{} is not a valid AWS settings file", path.display()))
}

fn keys_in(get: impl Fn(&str) -> Option<String>) -> Result<Option<Keys>> {
    match (get("aws_access_key_id"), get("aws_secret_access_key")) {
        (Some(id), Some(secret)) => Keys::new(id, secret, get("aws_session_token")).map(Some),
        (None, _) => Ok(None),
        (Some(_), None) => Err(error!("there is an AWS access key id without its secret access key")),
    }
}

fn keys_of_environment() -> Result<Option<Keys>> {
    keys_in(|key| variable(&key.to_uppercase()))
}

/// What the program prints is never shown, since it may hold keys.
fn keys_from_program(command: &str) -> Result<Keys> {
    let words = shlex::split(command).unwrap_or_default();
    let (program, arguments) = words.split_first().ok_or_else(|| error!("it is not a command"))?;
    let ran = Command::new(program).args(arguments).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let ran = ran.map_err(|cause| error!("cannot run {program}: {cause}"))?;
    if !ran.status.success() {
        return Err(error!("{program} ended with {}", ran.status));
    }
    Keys::from_json(&serde_json::from_slice(&ran.stdout).map_err(|_| error!("{program} did not print JSON"))?)
}

fn unsupported(name: &str, what: &str) -> Error {
    error!("the AWS profile `{name}` uses {what}, which rhain does not").help(format_args!(
        "make a profile with the line: credential_process = aws configure export-credentials --profile {name}"
    ))
}

impl Profiles {
    fn read() -> Result<Self> {
        let named = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let mut profiles = Self { chosen: named.clone().unwrap_or("default".to_owned()), ..Self::default() };
        for (heading, section) in read("AWS_CONFIG_FILE", "config")? {
            match heading.split_once(' ').unwrap_or(("", &heading)) {
                ("profile", name) | ("", name @ "default") => {
                    profiles.all.entry(name.to_owned()).or_default().extend(section)
                }
                ("services", name) => drop(profiles.services.insert(name.to_owned(), section)),
                _ => {}
            }
        }
        for (name, section) in read("AWS_SHARED_CREDENTIALS_FILE", "credentials")? {
            profiles.all.entry(name).or_default().extend(section);
        }
        if let Some(name) = named.filter(|name| !profiles.all.contains_key(name)) {
            return Err(error!("AWS_PROFILE names `{name}`, which is in neither ~/.aws/credentials nor ~/.aws/config"));
        }
        if let Some(name) = profiles.own("services").filter(|name| !profiles.services.contains_key(name)) {
            return Err(error!("the AWS profile names the services `{name}`, which ~/.aws/config does not have"));
        }
        let region =
            variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).or_else(|| profiles.own("region"));
        Ok(Self { region: region.unwrap_or(DEFAULT_REGION.to_owned()), ..profiles })
    }

    fn setting(&self, profile: &str, key: &str) -> Option<String> {
        self.all.get(profile)?.get(key).filter(|value| !value.is_empty()).cloned()
    }

    fn own(&self, key: &str) -> Option<String> {
        self.setting(&self.chosen, key)
    }

    /// The custom endpoint of `service`, such as `S3`, if there is one.
    pub fn endpoint(&self, service: &str) -> Option<String> {
        let nested = format!("{}.endpoint_url", service.to_lowercase());
        let of_services = || self.services.get(&self.own("services")?)?.get(&nested).cloned();
        let named = variable(&format!("AWS_ENDPOINT_URL_{service}")).or_else(|| variable("AWS_ENDPOINT_URL"));
        named.or_else(of_services).or_else(|| self.own(&nested)).or_else(|| self.own("endpoint_url"))
    }

    /// The keys with which the role of the profile `name` is asked for.
    fn source_keys(&self, name: &str, visited: &[&str]) -> Result<Keys> {
        let found = match (self.setting(name, "source_profile"), self.setting(name, "credential_source").as_deref()) {
            (Some(source), None) => match keys_in(|key| self.setting(&source, key))? {
                None if source == name || visited.contains(&&*source) => {
                    return Err(error!("its source profiles lead in a circle"));
                }
                None => self.keys_of(&source, &[visited, &[name]].concat())?,
                keys => keys,
            },
            (None, Some("Environment")) => keys_of_environment()?,
            (None, Some(_)) if !instance::is_allowed() => {
                return Err(error!("its credential_source is the machine").help("set RHAIN_INSTANCE_CREDENTIALS=1"));
            }
            (None, Some(_)) => instance::keys()?,
            _ => return Err(error!("a role needs either source_profile or credential_source")),
        };
        found.ok_or_else(|| error!("the source of its role has no keys"))
    }

    fn keys_of(&self, name: &str, visited: &[&str]) -> Result<Option<Keys>> {
        let get = |key: &str| self.setting(name, key);
        if let Some((_, what)) = INTERACTIVE
            .iter()
            .find(|(key, _)| get(key).is_some() && (*key != "mfa_serial" || get("role_arn").is_some()))
        {
            return Err(unsupported(name, what));
        }
        let find = || match (get("role_arn"), get("web_identity_token_file"), keys_in(get)?, get("credential_process"))
        {
            (Some(role), Some(file), ..) => roles::with_web_identity(self, &role, &file, &get).map(Some),
            (Some(role), ..) => roles::assumed(self, &role, &self.source_keys(name, visited)?, &get).map(Some),
            (_, Some(_), ..) => Err(error!("web_identity_token_file needs a role_arn")),
            (_, _, None, Some(command)) => keys_from_program(&command).map(Some).within(|| "credential_process"),
            (_, _, keys, _) => Ok(keys),
        };
        find().within(|| format!("the AWS profile `{name}`"))
    }

    fn keys(&self) -> Result<Option<Keys>> {
        if let Some(keys) = keys_of_environment()? {
            return Ok(Some(keys));
        }
        match variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE")) {
            Some((role, file)) if self.own("role_arn").is_none() => {
                roles::with_web_identity(self, &role, &file, &|key| variable(&format!("AWS_{}", key.to_uppercase())))
                    .map(Some)
            }
            _ => self.keys_of(&self.chosen, &[]),
        }
    }
}

impl std::ops::Deref for Ambient {
    type Target = Profiles;

    fn deref(&self) -> &Profiles {
        &self.profiles
    }
}

impl Ambient {
    /// `None` if the user has named nobody.
    pub fn current_keys(&self) -> Result<Option<Keys>> {
        let start = || {
            let Some(first) = self.profiles.keys()? else { return Ok(None) };
            let (first, profiles) = (parking_lot::Mutex::new(Some(first)), self.profiles.clone());
            let again = move || profiles.keys()?.ok_or_else(|| error!("the AWS keys are gone"));
            Ok(Some(Provider::new(move || first.lock().take().map_or_else(&again, Ok))))
        };
        self.provider.get_or_init(start).clone()?.map(|provider| provider.keys()).transpose()
    }
}

/// Read once for each call, since a notebook may set its keys after a first try.
pub fn ambient() -> Result<Arc<Ambient>> {
    let known = Context::with(Context::of_call::<OnceLock<Result<Arc<Ambient>>>>);
    known
        .get_or_init(|| Profiles::read().map(|profiles| Ambient { profiles, provider: OnceLock::new() }.into()))
        .clone()
}
