//! `rhain info`.

use clap::Args;
use serde_json::{Value, json};

use super::print;
use crate::base::Result;
use crate::field::{Dataset, Labelled, Variables};
use crate::io::{self, OpenOptions, Uri};
use crate::script::Printer;

#[derive(Args)]
pub struct Flags {
    /// A file, store or glob. Several are joined along time
    #[arg(required = true, value_name = "URI")]
    uris: Vec<String>,
    /// Only this group [default: all]
    #[arg(long)]
    group: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn run(flags: &Flags) -> Result<()> {
    let (uris, options) = (flags.uris.iter().map(|text| Uri::parse(text)).collect::<Result<Vec<_>>>()?, OpenOptions::default());
    let first = io::expand(&uris[0], &options.reach)?.swap_remove(0);
    let paths = match &flags.group {
        Some(group) => vec![group.clone()],
        None => [String::new()].into_iter().chain(io::groups(&first, &options.reach)?).collect(),
    };
    let open = |path: &String| Ok((path.clone(), io::open_all(&uris, &OpenOptions { group: Some(path.clone()), ..options.clone() })?));
    let mut groups = paths.iter().map(open).collect::<Result<Vec<(String, Dataset)>>>()?;
    groups.retain(|(_, group)| paths.len() == 1 || !group.variables.is_empty() || !group.attrs.is_empty());
    if flags.json {
        let groups: Value = groups.iter().map(|(path, group)| (format!("/{path}"), described(group))).collect();
        return print(format_args!("{:#}", json!({"groups": groups})));
    }
    let text = |(path, group): &(String, Dataset)| if path.is_empty() { group.to_string() } else { format!("Group {path}: {group}") };
    print(Printer::harmless(&groups.iter().map(text).collect::<Vec<_>>().join("\n\n")))
}

fn described(dataset: &Dataset) -> Value {
    let each = |variables: &Variables| -> Value {
        let one = |variable: &crate::field::Variable| {
            let dims: Vec<&str> = variable.dims.iter().map(|dim| &**dim).collect();
            json!({"dims": dims, "shape": variable.shape(), "dtype": variable.dtype().to_string(), "attrs": &*variable.attrs})
        };
        variables.iter().map(|(name, variable)| (name.to_string(), one(variable))).collect()
    };
    let sizes: Value = dataset.sizes().into_iter().map(|(dim, len)| (dim.to_string(), len)).collect();
    json!({"sizes": sizes, "coords": each(&dataset.coords), "variables": each(&dataset.variables), "attrs": &*dataset.attrs})
}
