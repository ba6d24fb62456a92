//! One of a collection's `uris`.

use super::template::Template;
use crate::base::Result;
use crate::base::yaml::Node;

pub enum Location {
    Glob(String),
    Template(Template),
}

impl Location {
    pub fn parse(node: &Node) -> Result<Self> {
        node.parsed(|text| Ok(Template::parse(text)?.map_or(Self::Glob(text.to_owned()), Self::Template)))
    }

    /// Matches every granule that it could name.
    pub fn glob(&self) -> String {
        match self {
            Self::Glob(text) => text.clone(),
            Self::Template(template) => template.glob(),
        }
    }
}
