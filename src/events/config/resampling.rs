//! A collection's `resample`.

use crate::array::time::Frequency;
use crate::base::Result;
use crate::base::yaml::Node;
use crate::plan::Reduction;
use crate::script::function::choose;

pub struct Resampling {
    pub frequency: Frequency,
    pub how: Reduction,
    pub scale: f64,
}

impl Resampling {
    pub fn parse(node: &Node) -> Result<Self> {
        node.refuse_unknown_keys(&["freq", "how", "scale"])?;
        let ways = [("sum", Reduction::Sum), ("mean", Reduction::Mean)];
        Ok(Self {
            frequency: node.require("freq")?.parsed(str::parse)?,
            how: node.get("how").map_or(Ok(Reduction::Sum), |node| node.parsed(|word| choose("how", word, &ways)))?,
            scale: node.get("scale").map_or(Ok(1.0), |node| node.number())?,
        })
    }
}
