//! Asking AWS's token service for the keys of a role.

use std::sync::Arc;

use super::credentials::Keys;
use super::http::Request;
use super::profile::Profiles;
use super::refusal::between;
use crate::base::grants::Grants;
use crate::base::{Result, error, files};

const LARGEST_TOKEN: u64 = 1 << 20;

/// Gives a profile's setting by its name.
type Settings<'a> = &'a dyn Fn(&str) -> Option<String>;

fn request(profiles: &Profiles, role: &str, settings: Settings, own: &[(&str, Option<String>)]) -> Result<Request> {
    let session = settings("role_session_name").unwrap_or_else(|| format!("rhain-{}", std::process::id()));
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([("Version", "2011-06-15"), ("RoleArn", role), ("RoleSessionName", &session)]);
    form.extend_pairs(settings("duration_seconds").map(|seconds| ("DurationSeconds", seconds)));
    form.extend_pairs(own.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    let address = profiles.endpoint("STS").unwrap_or_else(|| format!("https://sts.{}.amazonaws.com/", profiles.region));
    let request = Request::new("POST", &address)?.header("content-type", "application/x-www-form-urlencoded")?;
    Ok(request.body(form.finish().into_bytes()))
}

fn keys_from(request: &Request) -> Result<Keys> {
    let reply = request.send(&Arc::new(Grants::everything()))?;
    let text = String::from_utf8_lossy(&reply.body);
    let element = |name: &str| between(&text, &format!("<{name}>"), '<').map(str::to_owned);
    let Some((id, secret)) = element("AccessKeyId").zip(element("SecretAccessKey")) else {
        let code = element("Code").map(|code| format!(" ({code})")).unwrap_or_default();
        return Err(error!("its role was not granted: {} answered {}{code}", request.place(), reply.status));
    };
    Ok(Keys { expiration: element("Expiration"), ..Keys::new(id, secret, element("SessionToken"))? })
}

pub fn assumed(profiles: &Profiles, role: &str, source: &Keys, settings: Settings) -> Result<Keys> {
    let own = [("Action", Some("AssumeRole".to_owned())), ("ExternalId", settings("external_id"))];
    keys_from(&request(profiles, role, settings, &own)?.signed(source, "sts", &profiles.region)?)
}

pub fn with_web_identity(profiles: &Profiles, role: &str, file: &str, settings: Settings) -> Result<Keys> {
    let token = files::read_text(file.as_ref(), LARGEST_TOKEN)?.trim().to_owned();
    let own = [("Action", Some("AssumeRoleWithWebIdentity".to_owned())), ("WebIdentityToken", Some(token))];
    keys_from(&request(profiles, role, settings, &own)?)
}
