//! What the function records become: `help`, the reference page and editor definitions.

use rhai::{Engine, FnAccess};

use super::function::{Function, Topic};
use super::library::TOPICS;
use super::options::{Keyword, Keywords};
use super::{stdlib, types};
use crate::base::{closest, listing};

/// One documented function, native or from the standard library.
pub struct Entry {
    pub names: Vec<String>,
    pub usage: String,
    pub doc: String,
    aka: String,
    keywords: Option<&'static Keywords>,
    /// A heading and a line for each option, or nothing.
    options: Vec<String>,
    /// Code, and how its result shows.
    pub example: Option<(String, String)>,
}

pub struct Section {
    pub title: String,
    /// The standard module that holds these functions, and what it says of itself.
    pub module: Option<(&'static str, String)>,
    pub entries: Vec<Entry>,
}

pub struct Reference {
    pub sections: Vec<Section>,
}

/// The text of doc comments.
pub fn comment_text<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines = lines.flat_map(str::lines).map(|line| line.trim().trim_start_matches(['/', '!', '*']).trim());
    lines.collect::<Vec<_>>().join("\n").trim().to_owned()
}

/// How a core function is called.
pub fn usage_of(name: &str) -> Option<String> {
    let function =
        TOPICS.iter().flat_map(|topic| topic.functions).find(|function| function.names().any(|own| own == name))?;
    Some(format!("write {name}({})", listing(function.parameters())))
}

/// Our word for what xarray or CDO calls `name`, or for a function that must be imported.
pub fn also_known_as(name: &str) -> Option<String> {
    let reference = Reference::new(&[]);
    let matches = |entry: &&Entry| {
        entry.aka.split(' ').any(|word| word == name)
            || entry.names.iter().any(|own| own.rsplit("::").next() == Some(name))
    };
    let found: Vec<&str> = reference.entries().filter(matches).map(|entry| entry.usage.as_str()).collect();
    (!found.is_empty()).then(|| format!("here that is {}", found.join(" or ")))
}

fn example_of(text: &str) -> Option<(String, String)> {
    text.rsplit_once(" => ").map(|(code, shown)| (code.trim().to_owned(), shown.trim().to_owned()))
}

fn option_lines(function: &Function) -> Vec<String> {
    let Some(keywords) = &function.keywords else { return Vec::new() };
    let parameters: Vec<&str> = function.parameters().map(|name| name.trim_end_matches('?')).collect();
    let place = parameters[*keywords.places.end()];
    let heading = match keywords.among {
        Some(nth) => format!("Options, which may also stand in `{}`:", parameters[nth]),
        None if place == "options" => "Options:".to_owned(),
        None => format!("Options, as a map in place of `{place}`:"),
    };
    std::iter::once(heading).chain(keywords.list.iter().map(option_line)).collect()
}

/// Such as ``- `errors` = "raise": what to do ("raise", "ignore")``.
fn option_line(keyword: &Keyword) -> String {
    let mut line = format!("- `{}`", keyword.name);
    if let Some(default) = keyword.default {
        line += &format!(" = {default}");
    }
    line += &format!(": {}", keyword.meaning);
    let words = keyword.words();
    if !words.is_empty() {
        line += &format!(" ({})", listing(words.iter().map(|word| format!("{word:?}"))));
    }
    line
}

fn native(topic: &Topic) -> Section {
    let entry = |function: &'static Function| Entry {
        names: function.names().map(str::to_owned).collect(),
        usage: function.usage.to_owned(),
        doc: function.doc.to_owned(),
        aka: function.aka.to_owned(),
        keywords: function.keywords.as_ref(),
        options: option_lines(function),
        example: example_of(function.example),
    };
    Section { title: topic.title.to_owned(), module: None, entries: topic.functions.iter().map(entry).collect() }
}

/// In a doc comment, `Also:` starts the other names and `Example:` the example. A function with no
/// comment is a shorter form of one that has, so its missing parameters are the optional ones.
fn scripted(module: &'static str) -> Option<Section> {
    let ast = Engine::new_raw().set_max_expr_depths(0, 0).compile(stdlib::source(module)?.text()).ok()?;
    let public = || ast.iter_functions().filter(|function| function.access == FnAccess::Public);
    let entry = |function: rhai::ScriptFnMetadata| {
        let least =
            public().filter(|other| other.name == function.name).map(|other| other.params.len()).min().unwrap_or(0);
        let parameters = function
            .params
            .iter()
            .enumerate()
            .map(|(nth, name)| format!("{name}{}", if nth < least { "" } else { "?" }));
        let text = comment_text(function.comments.iter().copied()).replace('\n', " ");
        let (text, example) = text.split_once("Example:").unwrap_or((&text, ""));
        let (doc, aka) = text.split_once("Also:").unwrap_or((text, ""));
        let name = format!("{module}::{}", function.name);
        let usage = format!("{name}({})", parameters.collect::<Vec<_>>().join(", "));
        Entry {
            names: vec![name],
            usage,
            doc: doc.trim().to_owned(),
            aka: aka.trim().to_owned(),
            keywords: None,
            options: Vec::new(),
            example: example_of(example),
        }
    };
    let mut entries: Vec<Entry> = public().filter(|function| !function.comments.is_empty()).map(entry).collect();
    entries.sort_by(|a, b| a.usage.cmp(&b.usage));
    let module_doc = comment_text(ast.doc().lines()).replace('\n', " ");
    (!entries.is_empty()).then(|| Section {
        title: format!("Module {module}"),
        module: Some((module, module_doc)),
        entries,
    })
}

impl Entry {
    /// What it does and its options, with `margin` before each line.
    fn description(&self, margin: &str) -> String {
        std::iter::once(&self.doc).chain(&self.options).map(|line| format!("{margin}{line}\n")).collect()
    }

    fn text(&self) -> String {
        let mut text = format!("{}\n{}", self.usage, self.description("  "));
        if let Some((module, _)) = self.names[0].split_once("::") {
            text += &format!("\n  import \"{module}\" as {module};");
        }
        if let Some((code, shown)) = &self.example {
            text += &format!("\n  {code}\n  // {shown}");
        }
        text
    }

    fn markdown(&self) -> String {
        let mut text = format!("\n### `{}`\n\n{}", self.usage, self.doc);
        if !self.aka.is_empty() {
            text += &format!(" Elsewhere: {}.", self.aka.replace(' ', ", "));
        }
        if let Some((heading, lines)) = self.options.split_first() {
            text += &format!(" {heading}\n\n{}", lines.join("\n"));
        }
        text += "\n";
        if let Some((code, shown)) = &self.example {
            text += &format!("\n```rhai\n{code}\n// {shown}\n```\n");
        }
        text
    }
}

impl Reference {
    /// The core library, `more`, and the standard modules.
    pub fn new(more: &[&Topic]) -> Self {
        Self {
            sections: TOPICS
                .iter()
                .chain(more)
                .map(|topic| native(topic))
                .chain(stdlib::names().filter_map(scripted))
                .collect(),
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.sections.iter().flat_map(|section| &section.entries)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries().flat_map(|entry| &entry.names).map(String::as_str)
    }

    /// The options that a map may hold as the argument `nth` of the function `name`.
    pub fn options_at(&self, name: &str, nth: usize) -> impl Iterator<Item = &'static str> {
        let named = self.entries().filter(move |entry| entry.names.iter().any(|own| own == name));
        let keywords = named.filter_map(|entry| entry.keywords);
        let fitting = keywords.filter(move |keywords| keywords.places.contains(&nth) || keywords.among == Some(nth));
        fitting.flat_map(|keywords| keywords.list).map(|keyword| keyword.name)
    }

    /// Everything in brief, or what `query` finds: by name, by a peer's name, by topic, then by any word.
    pub fn help(&self, query: &str) -> String {
        let query = query.trim().trim_matches(['"', '.', '(', ')']).to_lowercase();
        if query.is_empty() {
            let line = |section: &Section| {
                let names =
                    section.entries.iter().flat_map(|entry| &entry.names).filter_map(|name| name.rsplit("::").next());
                format!("{}: {}\n", section.title, names.collect::<Vec<_>>().join(" "))
            };
            return self.sections.iter().map(line).collect::<String>()
                + "\n`help WORD` searches these, and xarray's and CDO's names too.";
        }
        let named =
            |entry: &&Entry| entry.names.iter().any(|name| *name == query || name.rsplit("::").next() == Some(&query));
        let known_as =
            |entry: &&Entry| !named(entry) && entry.aka.split(' ').any(|word| word.eq_ignore_ascii_case(&query));
        let exact: Vec<String> =
            self.entries().filter(named).chain(self.entries().filter(known_as)).map(Entry::text).collect();
        if !exact.is_empty() {
            return exact.join("\n\n");
        }
        let mentions = |section: &Section, entry: &Entry| {
            let text =
                format!("{} {} {} {}", section.title, entry.usage, entry.description(""), entry.aka).to_lowercase();
            query.split_whitespace().all(|word| text.contains(word))
        };
        let found =
            self.sections.iter().flat_map(|section| section.entries.iter().filter(|entry| mentions(section, entry)));
        let brief: Vec<String> = found
            .map(|entry| format!("{}\n  {}", entry.usage, entry.doc.split_inclusive(". ").next().unwrap_or_default()))
            .collect();
        match (brief.is_empty(), closest(&query, self.names())) {
            (false, _) => brief.join("\n"),
            (_, Some(guess)) => format!("Nothing matches `{query}`. Did you mean `{guess}`?"),
            _ => format!("Nothing matches `{query}`. With no word, every function is listed."),
        }
    }

    /// The reference page.
    pub fn markdown(&self) -> String {
        let mut page = "# Function reference\n\n`rhain reference` writes this page. `f(x, y)` is also `x.f(y)`, and \
                        `?` marks a parameter that may be left off. Options are a map, as in `#{skipna: false}`; each is \
                        listed with its default after `=`, and with the words that it allows in brackets. `sample()` \
                        is a small built-in dataset, so each example runs as it stands.\n"
            .to_owned();
        for section in &self.sections {
            page += &format!("\n## {}\n", section.title);
            page.extend(section.module.as_ref().map(|(name, doc)| format!("\n`import \"{name}\" as {name};` {doc}\n")));
            page.extend(section.entries.iter().map(Entry::markdown));
        }
        page
    }

    /// A `.d.rhai` file, for the Rhai language server.
    pub fn definitions(&self) -> String {
        let mut text = "module static;\n".to_owned();
        for section in &self.sections {
            text.extend(section.module.as_ref().map(|(name, doc)| format!("\n/// {doc}\nmodule {name} {{\n")));
            for (entry, name) in
                section.entries.iter().flat_map(|entry| entry.names.iter().map(move |name| (entry, name)))
            {
                let name = name.rsplit("::").next().unwrap_or(name);
                let Some((_, list)) = entry.usage.trim_end_matches(')').split_once('(') else {
                    for [owner, result] in types::of_property(name) {
                        text += &format!("\n/// {}\nfn get {name}(of: {owner}) -> {result};\n", entry.doc);
                    }
                    continue;
                };
                let parameters: Vec<&str> = list.split(", ").filter(|name| !name.is_empty()).collect();
                for arity in parameters.iter().filter(|name| !name.ends_with('?')).count()..=parameters.len() {
                    for signature in types::signatures(name, &parameters[..arity], section.module.is_none()) {
                        text += &format!("\n{}fn {name}{signature};\n", entry.description("/// "));
                    }
                }
            }
            text.extend(section.module.as_ref().map(|_| "}\n"));
        }
        text
    }
}
