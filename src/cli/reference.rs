//! `rhain reference`, and `help` in scripts.

use clap::Args;

use super::{TOPICS, print};
use crate::base::Result;
use crate::script::Host;
use crate::script::function::{Topic, define, give};
use crate::script::reference::Reference;

#[derive(Args)]
pub struct Flags {
    /// What to look for [default: print the whole reference, as Markdown]
    words: Vec<String>,
    /// Print definitions for an editor's Rhai language server
    #[arg(long, conflicts_with = "words")]
    definitions: bool,
}

pub static TOPIC: Topic = Topic {
    title: "Help",
    functions: &[define(
        "help(words?)",
        "Prints what is known of a function, or searches for words and for xarray's and CDO's names. In the REPL, \
         `help fldmean` will do.",
        r#"help("fldmean") => ()"#,
        |call| {
            Host::current().printer.print(&everything().help(&call.optional::<String>(0)?.unwrap_or_default()));
            give(())
        },
    )],
};

pub fn everything() -> Reference {
    Reference::new(TOPICS)
}

pub fn run(flags: &Flags) -> Result<()> {
    let text = match &flags.words[..] {
        _ if flags.definitions => everything().definitions(),
        [] => everything().markdown(),
        words => everything().help(&words.join(" ")),
    };
    print(text.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Source;
    use crate::base::grants::Grants;
    use crate::cli::{Global, script};
    use crate::script::show;

    #[test]
    fn every_function_has_an_example_that_holds() {
        let mut wrong = Vec::new();
        for entry in everything().entries() {
            let (code, expected) = entry.example.as_ref().unwrap_or_else(|| panic!("{} has no example", entry.usage));
            let import = entry.names[0].split_once("::").map(|(module, _)| format!("import \"{module}\" as {module};"));
            let folder = tempfile::tempdir().unwrap();
            let mut session =
                script::Flags::default().session(folder.path(), Grants::everything(), &Global::default()).unwrap();
            let shown = session
                .run(&Source::new("example", import.unwrap_or_default() + code.as_str()), |value| show::code(&value));
            let shown = shown.unwrap_or_else(|error| error.render(false));
            wrong.extend((shown != *expected).then(|| format!("{code}\n  gives {shown}\n  not   {expected}")));
        }
        assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    }

    #[test]
    fn the_manual_holds_the_current_reference() {
        let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md")).unwrap();
        assert!(page == everything().markdown(), "run `rhain reference > docs/reference.md`");
    }

    #[test]
    fn peers_names_find_ours() {
        for (theirs, ours) in
            [("fldmean", "area_mean("), ("open_mfdataset", "open("), ("eca_cdd", "indices::dry_spell(")]
        {
            assert!(everything().help(theirs).starts_with(ours), "{theirs}");
        }
    }
}
