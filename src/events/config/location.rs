//! One of a collection's `uris`.

use super::dated_name::DatedName;
use crate::base::Result;
use crate::base::yaml::Node;

pub enum Location {
    Glob(String),
    Dated(DatedName),
}

impl Location {
    pub fn parse(node: &Node) -> Result<Self> {
        node.parsed(|text| Ok(DatedName::parse(text)?.map_or(Self::Glob(text.to_owned()), Self::Dated)))
    }

    /// Matches every granule that it could name.
    pub fn glob(&self) -> String {
        match self {
            Self::Glob(text) => text.clone(),
            Self::Dated(template) => template.glob(),
        }
    }
}
