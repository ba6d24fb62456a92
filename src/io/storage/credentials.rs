//! Who a request to remote storage is signed as.

/// One channel of credentials.
#[derive(Clone, Debug, Default)]
pub enum Credentials {
    /// Whatever the user's environment and profile hold.
    #[default]
    Ambient,
    Unsigned,
}
