//! Misspelt options and words, where a call spells them out. A call that might work is left to the run.

use std::any::TypeId;

use rhai::{ASTNode, Dynamic, Expr, FnCallExpr, ImmutableString, Map, Position, Stmt};

use super::Checker;
use crate::base::Error;
use crate::library;
use crate::options::{self, Keyword, Keywords};

/// A call as it is written.
struct Written<'a> {
    call: &'a FnCallExpr,
    is_method: bool,
}

struct Mistake {
    error: Error,
    position: Position,
    /// The argument that holds it, and that argument's type.
    nth: usize,
    holder: TypeId,
}

impl Written<'_> {
    /// With a method's receiver.
    fn arity(&self) -> usize {
        self.call.args.len() + usize::from(self.is_method)
    }

    fn argument(&self, nth: usize) -> Option<&Expr> {
        self.call.args.get(nth.checked_sub(usize::from(self.is_method))?)
    }

    /// The keys and values of the argument `nth`, if it is a map literal.
    fn entries(&self, nth: usize) -> Option<&[(rhai::Ident, Expr)]> {
        match self.argument(nth)? {
            Expr::Map(map, _) => Some(&map.0),
            _ => None,
        }
    }

    fn mistakes(&self, keywords: &Keywords) -> Vec<Mistake> {
        let place = keywords.place(self.arity());
        let mut found = Vec::new();
        for nth in 0..self.arity() {
            let mut note = |error, position, holder| found.push(Mistake { error, position, nth, holder });
            if let Some((keyword, value)) = keywords.given_by(nth).zip(self.argument(nth))
                && let Some((error, position)) = wrong_word(keyword, value)
            {
                note(error, position, TypeId::of::<ImmutableString>());
            }
            let is_the_map = place == Some(nth);
            if !is_the_map && keywords.among != Some(nth) {
                continue;
            }
            for (key, value) in self.entries(nth).unwrap_or_default() {
                let wrong = match options::find(keywords.list, &key.name) {
                    Ok(keyword) if is_the_map && self.may_override(keywords, keyword, nth) => None,
                    Ok(keyword) => wrong_word(keyword, value),
                    Err(error) if is_the_map => Some((error, key.pos)),
                    // Any other key may be a dimension.
                    Err(_) => None,
                };
                if let Some((error, position)) = wrong {
                    note(error, position, TypeId::of::<Map>());
                }
            }
        }
        found
    }

    /// Whether an argument before the map at `place` may give `keyword`, so that the map's word is never read.
    fn may_override(&self, keywords: &Keywords, keyword: &Keyword, place: usize) -> bool {
        let may_hold = |nth| self.entries(nth).is_none_or(|all| all.iter().any(|(key, _)| key.name == keyword.name));
        keyword.argument.is_some_and(|nth| nth < place) || keywords.among.is_some_and(may_hold)
    }
}

/// The first word in `value`, which is text or an array, that `keyword` does not allow.
fn wrong_word(keyword: &Keyword, value: &Expr) -> Option<(Error, Position)> {
    match value {
        Expr::StringConstant(word, position) => keyword.check_word(word).err().map(|error| (error, *position)),
        Expr::Array(items, _) => items.iter().find_map(|item| wrong_word(keyword, item)),
        _ => None,
    }
}

impl Checker<'_> {
    /// The mistakes in the options of the call that `path` leads to.
    pub(super) fn options(&self, path: &[ASTNode]) -> Vec<Error> {
        let written = match path.last() {
            Some(ASTNode::Expr(Expr::FnCall(call, _)) | ASTNode::Stmt(Stmt::FnCall(call, _))) => {
                Written { call, is_method: false }
            }
            Some(ASTNode::Expr(Expr::MethodCall(call, _))) => Written { call, is_method: true },
            _ => return Vec::new(),
        };
        let name = written.call.name.as_str();
        let Some(keywords) = self.keywords_of(&written) else { return Vec::new() };
        let mut mistakes = written.mistakes(keywords);
        mistakes.retain(|mistake| !self.is_overloaded(&written, mistake));
        // A script may try a call in order to see it fail.
        let is_tried = path.iter().any(|node| matches!(node, ASTNode::Stmt(Stmt::TryCatch(..))));
        if mistakes.is_empty() || is_tried || written.is_method && self.may_be_an_entry(name) {
            return Vec::new();
        }
        let placed = |mistake: Mistake| mistake.error.within(format_args!("{name}()")).at(self.at(mistake.position));
        mistakes.into_iter().map(placed).collect()
    }

    /// `None` also if the call is of a module's function, or of a script function that hides ours.
    fn keywords_of(&self, written: &Written) -> Option<&'static Keywords> {
        let FnCallExpr { name, args, namespace, .. } = written.call;
        let is_scripted = self.scripted.get(name.as_str()).is_some_and(|arities| arities.contains(&args.len()));
        if is_scripted || !namespace.is_empty() {
            return None;
        }
        let mut functions = library::TOPICS.iter().chain(self.topics).flat_map(|topic| topic.functions);
        let function = functions.find(|it| it.keywords.is_some() && it.names().any(|own| own == name.as_str()))?;
        function.keywords.as_ref().filter(|_| function.arities().contains(&written.arity()))
    }

    /// Whether a function of Rhai's own, or of a program that embeds rhain, could take that argument besides ours.
    fn is_overloaded(&self, written: &Written, mistake: &Mistake) -> bool {
        let fitting = [mistake.holder, TypeId::of::<Dynamic>()];
        let takes_it = |info: rhai::FuncInfo| {
            let types = &info.metadata.param_types;
            let is_alike = info.metadata.name == written.call.name.as_str() && types.len() == written.arity();
            (is_alike && fitting.contains(&types[mistake.nth])).then_some(())
        };
        self.engine.collect_fn_metadata(None, takes_it, true).len() > 1
    }

    /// Whether some map may hold a function under `name`. Rhai calls that in place of ours.
    fn may_be_an_entry(&self, name: &str) -> bool {
        // The text has the REPL's earlier lines too, which the syntax tree lacks.
        let imported = self.modules.values().map(|module| module.source.text());
        imported.chain([self.source.text()]).any(|text| sets_key(text, name))
    }
}

/// Whether `text` has `name: x`, `.name = x` or `["name"] = x`, where `x` is not plainly text or a number.
fn sets_key(text: &str, name: &str) -> bool {
    text.match_indices(name).any(|(start, _)| {
        let before = &text[..start];
        let after = text[start + name.len()..].trim_start_matches(['"', ']']).trim_start();
        let is_whole_word = !before.ends_with(|c: char| c.is_alphanumeric() || c == '_');
        let assigned = after.strip_prefix('=').filter(|_| before.ends_with(['.', '"']));
        let is_plain = |value: &str| value.trim_start().starts_with(|c: char| c.is_ascii_digit() || "\"=:".contains(c));
        is_whole_word && after.strip_prefix(':').or(assigned).is_some_and(|value| !is_plain(value))
    })
}
