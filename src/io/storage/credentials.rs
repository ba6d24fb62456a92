//! Who a request to remote storage is signed as. Nothing here prints a secret.

use std::fmt;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::array::time::{Calendar, MINUTE, Time};
use crate::base::{Result, error};

/// Keys this close to their end are replaced.
const MARGIN: i64 = 5 * MINUTE;

/// AWS keys, named as Earthdata and zagg name them.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Keys {
    #[serde(alias = "AccessKeyId")]
    pub access_key_id: String,
    #[serde(alias = "SecretAccessKey")]
    pub secret_access_key: String,
    #[serde(alias = "SessionToken", default, skip_serializing_if = "Option::is_none")]
    pub session_token: Option<String>,
    #[serde(alias = "Expiration", default, skip_serializing_if = "Option::is_none")]
    pub expiration: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub endpoint_url: Option<String>,
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Keys")
    }
}

impl Keys {
    pub(super) fn new(access_key_id: String, secret_access_key: String, session_token: Option<String>) -> Result<Self> {
        Self { access_key_id, secret_access_key, session_token, expiration: None, region: None, endpoint_url: None }
            .checked()
    }

    /// A parser's own message would quote the value that it did not expect.
    pub fn from_json(value: &serde_json::Value) -> Result<Self> {
        let keys = Self::deserialize(value).map_err(|_| {
            error!("credentials need `accessKeyId` and `secretAccessKey` as text")
                .help("they may also have sessionToken, expiration, region and endpointUrl")
        })?;
        keys.checked()
    }

    fn checked(self) -> Result<Self> {
        [&self.access_key_id]
            .into_iter()
            .chain(&self.session_token)
            .try_for_each(|text| super::net::secret(text).map(drop))?;
        Ok(self)
    }

    pub(super) fn for_signing(&self) -> object_store::aws::AwsCredential {
        object_store::aws::AwsCredential {
            key_id: self.access_key_id.trim().to_owned(),
            secret_key: self.secret_access_key.trim().to_owned(),
            token: self.session_token.as_ref().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty()),
        }
    }

    pub fn has_expired(&self) -> bool {
        self.end().is_some_and(|end| end <= Time::now().micros())
    }

    /// Microseconds since 1970.
    fn end(&self) -> Option<i64> {
        Time::parse(self.expiration.as_ref()?, Calendar::Standard).ok().map(Time::micros)
    }
}

/// Keys that are fetched when they are first needed, and again before they expire.
pub struct Provider {
    fetch: Box<dyn Fn() -> Result<Keys> + Send + Sync>,
    /// The last outcome, and the time until which it stands.
    held: Mutex<Option<(Result<Keys>, i64)>>,
}

impl Provider {
    pub fn new(fetch: impl Fn() -> Result<Keys> + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { fetch: Box::new(fetch), held: Mutex::default() })
    }

    pub fn keys(&self) -> Result<Keys> {
        let mut held = self.held.lock();
        let now = Time::now().micros();
        if let Some((outcome, _)) = held.as_ref().filter(|(_, until)| now < *until) {
            return outcome.clone();
        }
        let outcome = (self.fetch)();
        let until = match &outcome {
            Ok(keys) => keys.end().map_or(i64::MAX, |end| end - MARGIN.min((end - now) / 2)),
            // A login that is tried again at once, for every file, gets the account locked.
            Err(_) => now + MINUTE,
        };
        held.insert((outcome, until)).0.clone()
    }
}

impl fmt::Debug for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Provider")
    }
}

/// One channel of credentials.
#[derive(Clone, Debug, Default)]
pub enum Credentials {
    /// Whatever the user's environment and profile hold.
    #[default]
    Ambient,
    Unsigned,
    Keys(Arc<Keys>),
    Provided(Arc<Provider>),
}

impl Credentials {
    /// Reads keys, `"unsigned"`, or null for the ambient ones.
    pub fn from_json(value: &serde_json::Value) -> Result<Self> {
        match value {
            serde_json::Value::Null => Ok(Self::Ambient),
            serde_json::Value::String(word) if word.eq_ignore_ascii_case("unsigned") => Ok(Self::Unsigned),
            keys => Keys::from_json(keys).map(|keys| Self::Keys(keys.into())),
        }
    }

    /// Undoes [`Self::from_json`]. A provider is asked, and the user's ambient keys are never given.
    pub fn to_json(&self) -> Result<serde_json::Value> {
        Ok(match self {
            Self::Ambient => serde_json::Value::Null,
            Self::Unsigned => "unsigned".into(),
            _ => serde_json::json!(self.keys()?),
        })
    }

    /// The keys to sign with now, if there are any.
    pub fn keys(&self) -> Result<Option<Keys>> {
        match self {
            Self::Ambient => {
                super::ambient()?.current_keys()?.map_or_else(super::instance::keys, |keys| Ok(Some(keys)))
            }
            Self::Unsigned => Ok(None),
            Self::Keys(keys) => Ok(Some((**keys).clone())),
            Self::Provided(provider) => provider.keys().map(Some),
        }
    }

    /// Equal for channels that sign as the same user.
    pub fn identity(&self) -> u64 {
        use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
        match self {
            Self::Ambient => 0,
            Self::Unsigned => 1,
            Self::Keys(keys) => BuildHasherDefault::<DefaultHasher>::default().hash_one(keys),
            Self::Provided(provider) => Arc::as_ptr(provider).addr() as u64,
        }
    }
}

pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

pub(super) fn is_set(name: &str) -> bool {
    variable(name).is_some_and(|flag| ["1", "true", "yes"].contains(&flag.to_lowercase().as_str()))
}
