//! Chains such as `state.layers[i].push(x)`, as values and as places to assign to.

use std::rc::Rc;

use rhai::{ASTFlags, Dynamic, Expr, FnCallExpr, Map, Position};

use super::library::property;
use super::lower::{Binding, Closure, Lowering, after, read_only};
use crate::base::{Error, Result};
use crate::lanes::faults::{no_key, with_keys};
use crate::lanes::program::{Key, Node, Pair, Place};

/// What a chain has come to, or the first argument of a call.
pub enum Subject {
    /// With whether it may be changed, and where its last key was written.
    Place(Place, bool, Position),
    /// A value from outside, or something in one. It may not be changed.
    Outer(Binding),
    Closure(Rc<Closure>),
    Value(Node),
}

impl Subject {
    /// Whether it can only be handed on, and so must be known while compiling: a function, or text.
    pub fn is_no_value(&self) -> bool {
        matches!(self, Self::Closure(_))
            || matches!(self, Self::Outer(Binding::Captured(outer)) if outer.value.is_string())
    }
}

enum Link<'a> {
    Index(&'a Expr),
    Name(&'a str),
    Method(&'a FnCallExpr),
}

type Links<'a> = Vec<(Link<'a>, Position)>;

/// The start of a chain, and its links. Rhai nests them to the right.
fn links(chain: &Expr) -> Result<(&Expr, Links<'_>), Position> {
    let (Expr::Dot(parts, ..) | Expr::Index(parts, ..)) = chain else { return Ok((chain, Vec::new())) };
    let mut links = Vec::new();
    let mut outer = chain;
    let mut rest = &parts.rhs;
    loop {
        let (Expr::Dot(_, flags, _) | Expr::Index(_, flags, _)) = outer else { return Err(outer.position()) };
        if flags.contains(ASTFlags::NEGATED) {
            return Err(outer.position());
        }
        let (own, next) = match rest {
            Expr::Dot(inner, ..) | Expr::Index(inner, ..) if !flags.contains(ASTFlags::BREAK) => {
                (&inner.lhs, Some(&inner.rhs))
            }
            _ => (rest, None),
        };
        let link = match (outer, own) {
            (Expr::Index(..), Expr::StringConstant(name, _)) => Link::Name(name),
            (Expr::Index(..), _) => Link::Index(own),
            (_, Expr::Property(names, _)) => Link::Name(&names.2),
            (_, Expr::MethodCall(call, _)) => Link::Method(call),
            _ => return Err(own.position()),
        };
        links.push((link, own.start_position()));
        let Some(next) = next else { return Ok((&parts.lhs, links)) };
        outer = std::mem::replace(&mut rest, next);
    }
}

impl Lowering {
    pub fn subject(&mut self, value: &Expr) -> Result<Subject> {
        let position = value.position();
        let place = |variable| Place { variable, keys: Vec::new() };
        Ok(match (value, self.closure(value)) {
            (_, Some(closure)) => Subject::Closure(closure),
            (Expr::Variable(parts, ..), _) => match self.look_up(&parts.2, &parts.1) {
                Binding::Variable(variable) => Subject::Place(place(variable), true, position),
                Binding::Fixed(variable) => Subject::Place(place(variable), false, position),
                outer => Subject::Outer(outer),
            },
            (Expr::StringConstant(text, _), _) => self.outer(text.clone().into()),
            _ => Subject::Value(self.expression(value)?),
        })
    }

    pub fn node_of(&mut self, subject: Subject, position: Position) -> Result<Node> {
        match subject {
            Subject::Place(place, ..) if place.keys.is_empty() => Ok(Node::Variable(place.variable)),
            Subject::Place(place, _, position) => Ok(Node::Read(place, self.site(position))),
            Subject::Outer(binding) => self.value_of(&binding, position),
            Subject::Closure(closure) => self.value_of(&Binding::Closure(closure), position),
            Subject::Value(node) => Ok(node),
        }
    }

    /// The subject as a place. If it is no variable, a step in `steps` puts it in one.
    fn place_of(&mut self, subject: Subject, steps: &mut Vec<Node>, position: Position) -> Result<(Place, bool)> {
        if let Subject::Place(place, may_change, _) = subject {
            return Ok((place, may_change));
        }
        let may_change = matches!(subject, Subject::Value(_));
        let value = self.node_of(subject, position)?;
        Ok((Place { variable: self.hold(value, steps), keys: Vec::new() }, may_change))
    }

    /// The same, to be changed.
    pub fn target_of(&mut self, subject: Subject, steps: &mut Vec<Node>, position: Position) -> Result<Place> {
        if matches!(subject, Subject::Closure(_)) {
            return Err(self.obstacle("a function that is kept as a value", position));
        }
        let (place, may_change) = self.place_of(subject, steps, position)?;
        if !may_change {
            let site = self.site(position);
            return Err(self.mistake.insert(read_only().at(self.program.span(site))).clone());
        }
        self.written.push(place.variable);
        Ok(place)
    }

    /// The entry of a captured map, which is all that then goes into the program.
    pub fn outer_entry(&self, subject: &Subject, key: &str) -> Option<Option<Dynamic>> {
        let Subject::Outer(Binding::Captured(outer)) = subject else { return None };
        if !self.scope.home.knows_values() {
            return Some(Some(Dynamic::UNIT));
        }
        Some(outer.value.read_lock::<Map>()?.get(key).map(Dynamic::flatten_clone))
    }

    pub fn outer(&self, value: Dynamic) -> Subject {
        match Binding::of(&self.scope.home, value) {
            Binding::Closure(closure) => Subject::Closure(closure),
            binding => Subject::Outer(binding),
        }
    }

    fn follow(&mut self, subject: Subject, link: &Link, steps: &mut Vec<Node>, position: Position) -> Result<Subject> {
        let key = match link {
            Link::Method(call) => return self.method(subject, call, steps, position),
            Link::Name(name) if let Some(entry) = self.outer_entry(&subject, name) => {
                return Ok(self.outer(entry.ok_or_else(|| lacking(&subject, name))?));
            }
            Link::Name(name) => Key::Name { name: (*name).into(), otherwise: property(name) },
            Link::Index(index) => Key::Index(self.expression(index)?),
        };
        let (mut place, may_change) = self.place_of(subject, steps, position)?;
        place.keys.push(key);
        Ok(Subject::Place(place, may_change, position))
    }

    /// Rhai works out every index and argument of a chain before it follows any link. A program goes link by link, which
    /// is the same unless one of them changes a variable that another may read.
    fn followed(&mut self, chain: &Expr, steps: &mut Vec<Node>) -> Result<Subject> {
        let (start, links) = links(chain).map_err(|position| self.obstacle("`?.`", position))?;
        let (mut subject, mut changed) = self.watching(|this| this.subject(start))?;
        let mut readers = usize::from(matches!(subject, Subject::Value(_)));
        let own = if let Subject::Place(place, ..) = &subject { Some(place.variable) } else { None };
        for (nth, (link, position)) in links.iter().enumerate() {
            let (next, mut written) = self.watching(|this| this.follow(subject, link, steps, *position))?;
            // A method's change to its own array comes last, here as there.
            let is_edit = matches!(&next, Subject::Value(Node::Edit(place, ..)) if Some(place.variable) == own);
            if is_edit && nth + 1 == links.len() {
                written.retain(|variable| Some(*variable) != own);
            }
            let has_parts = match link {
                Link::Index(index) => !index.is_constant(),
                Link::Name(_) => false,
                Link::Method(call) => !call.args.iter().all(Expr::is_constant),
            };
            readers += usize::from(has_parts || is_edit && !written.is_empty());
            let is_entangled = !is_edit && written.iter().any(|variable| Some(*variable) == own);
            changed.extend(written);
            if is_entangled || readers > 1 && !changed.is_empty() {
                return Err(self.entangled(*position));
            }
            subject = next;
        }
        Ok(subject)
    }

    pub fn entangled(&mut self, position: Position) -> crate::base::Error {
        self.obstacle("a change to a variable in the middle of this expression", position)
            .help("give it a line of its own")
    }

    pub fn chain(&mut self, chain: &Expr) -> Result<Node> {
        let mut steps = Vec::new();
        let subject = self.followed(chain, &mut steps)?;
        let value = self.node_of(subject, chain.position())?;
        Ok(after(steps, value))
    }

    pub fn assignment(&mut self, target: &Expr, op: Option<Pair>, value: &Expr) -> Result<Node> {
        let position = target.start_position();
        let value = self.expression(value)?;
        let mut steps = Vec::new();
        let subject = self.followed(target, &mut steps)?;
        let place = self.target_of(subject, &mut steps, position)?;
        if !steps.is_empty() {
            return Err(self.obstacle("this assignment", position));
        }
        Ok(Node::Assign(place, op, value.into(), self.site(position)))
    }
}

/// For a map from outside.
fn lacking(subject: &Subject, key: &str) -> Error {
    let Subject::Outer(Binding::Captured(outer)) = subject else { return no_key(key) };
    with_keys(no_key(key), outer.value.read_lock::<Map>().iter().flat_map(|map| map.keys()))
}
