//! What a config names to do one job.

use std::sync::Arc;

use crate::base::Result;
use crate::base::yaml::Node;
use crate::script::function::choose;
use crate::script::{Hook, Scripts};

/// A built-in by its plain name, or a script function by its dotted one.
#[derive(Clone)]
pub enum Capability<B> {
    BuiltIn(B),
    Script(Hook),
}

impl<B: Copy> Capability<B> {
    pub fn named(
        node: &Node,
        scripts: &Arc<Scripts>,
        kind: &str,
        built_in: &[(&str, B)],
        parameters: &[&str],
    ) -> Result<Self> {
        node.parsed(|name| match name.contains('.') {
            true => scripts.hook(name, parameters).map(Self::Script),
            false => choose(kind, name, built_in)
                .map(Self::BuiltIn)
                .map_err(|error| error.help("a script function has a dotted name, such as hooks.p90")),
        })
    }

    pub fn script(&self) -> Option<&Hook> {
        if let Self::Script(hook) = self { Some(hook) } else { None }
    }
}
