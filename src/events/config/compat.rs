//! Whose numbers to give.

/// Whose numbers to give where zagg's are wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compat {
    /// The right ones.
    #[default]
    None,
    /// zagg's, so that a published table can be reproduced.
    Zagg,
}
