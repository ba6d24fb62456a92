//! A compiled function, as plain data: a tree of operations on numbered variables.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::array::Scalar;
use crate::array::time::{Calendar, DatePart};
use crate::base::{Source, Span};
use crate::kernel::{Binary, Reduction, Special, Unary};

pub type Name = Arc<str>;

#[derive(Default, Serialize, Deserialize)]
pub struct Program {
    /// The first is the one that is called for each cell.
    pub functions: Vec<Function>,
    pub constants: Vec<Constant>,
    pub sources: Vec<Arc<Source>>,
}

impl Program {
    /// The plain values in its constants.
    pub fn captured(&self) -> usize {
        self.constants.iter().map(Constant::count).sum()
    }

    pub fn span(&self, site: Site) -> Option<Span> {
        Some(self.sources.get(site.source as usize)?.at(site.line as usize, site.column as usize))
    }
}

/// A program as bytes, since its tree may nest deeper than a reader of JSON allows.
pub(super) mod packed {
    use serde::{Deserializer, Serializer, de, ser};

    use super::{Arc, Deserialize, Program};

    pub fn serialize<S: Serializer>(program: &Arc<Program>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&postcard::to_stdvec(program).map_err(ser::Error::custom)?)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<Program>, D::Error> {
        postcard::from_bytes(&Vec::<u8>::deserialize(deserializer)?).map_err(de::Error::custom)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Function {
    /// The parameters come first.
    pub variables: usize,
    pub body: Node,
}

/// A place in one of a program's sources.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Site {
    pub source: u32,
    pub line: u32,
    pub column: u32,
}

/// A value that is the same for every cell.
#[derive(Clone, Serialize, Deserialize)]
pub enum Constant {
    Unit,
    Flag(bool),
    Int(i64),
    /// By its bits, since JSON has no NaN.
    Float(u64),
    Time(i64, Calendar),
    Array(Vec<Constant>),
    Map(Vec<(Name, Constant)>),
    /// Text may lie in a map or an array, as long as it is not taken out.
    Text(Name),
    /// So may anything else. This says what it is, as in "a field".
    Other(Name),
}

impl From<Scalar> for Constant {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(flag) => Self::Flag(flag),
            Scalar::Int(number) => Self::Int(number),
            Scalar::Float(number) => Self::float(number),
            Scalar::Time(time) => Self::Time(time.micros(), time.calendar()),
            Scalar::Text(text) => Self::Text(text),
        }
    }
}

impl Constant {
    pub fn float(number: f64) -> Self {
        Self::Float(number.to_bits())
    }

    /// The plain values in it.
    fn count(&self) -> usize {
        match self {
            Self::Array(items) => items.iter().map(Self::count).sum(),
            Self::Map(entries) => entries.iter().map(|(_, item)| item.count()).sum(),
            _ => 1,
        }
    }
}

/// An operation on one value.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Single {
    Function(Unary),
    /// The same by the C library, to the interpreter's last bit.
    Exact(Unary),
    /// One of Rhai's own functions, which take no whole numbers.
    OfFloat(Unary),
    Negate,
    Not,
    ToInt,
    ToFloat,
    IsUnit,
    IsNumber,
    Len,
    Part(DatePart),
    /// The value itself, which must be of that kind.
    AsFlag,
    AsInt,
}

/// An operation on two values.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Pair {
    Operator(Binary),
    /// The same by the C library, to the interpreter's last bit.
    Exact(Binary),
    Function(Binary),
    /// A maximum or minimum, in which `()` as the second is no limit.
    Limit(Binary),
    ShiftLeft,
    ShiftRight,
    /// Whether they are equal and of one kind, as `switch` asks.
    Same,
    /// The first, in the type that holds both.
    Widen,
}

/// A change to an array. The arguments are those of Rhai's method.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Edit {
    Push,
    Pop,
    Append,
    Pad,
    Insert,
    Remove,
    Truncate,
    Reverse,
    Sort { descending: bool },
}

impl Edit {
    /// Each with its method, and the arguments that it takes besides the array.
    pub const METHODS: [(Self, &str, usize); 10] = [
        (Self::Push, "push", 1),
        (Self::Pop, "pop", 0),
        (Self::Append, "append", 1),
        (Self::Pad, "pad", 2),
        (Self::Insert, "insert", 2),
        (Self::Remove, "remove", 1),
        (Self::Truncate, "truncate", 1),
        (Self::Reverse, "reverse", 0),
        (Self::Sort { descending: false }, "sort", 0),
        (Self::Sort { descending: true }, "sort_desc", 0),
    ];

    pub fn name(self) -> &'static str {
        Self::METHODS.iter().find(|(edit, ..)| *edit == self).map_or("", |(_, name, _)| name)
    }
}

/// One step into an array or a map.
#[derive(Serialize, Deserialize)]
pub enum Key {
    Index(Node),
    /// A map's key. Of anything else, it is the property `otherwise`.
    Name {
        name: Name,
        otherwise: Option<Single>,
    },
}

/// A variable, or something inside it.
#[derive(Serialize, Deserialize)]
pub struct Place {
    pub variable: usize,
    pub keys: Vec<Key>,
}

impl Place {
    #[inline]
    pub fn indexes(&self) -> impl Iterator<Item = &Node> {
        self.keys.iter().filter_map(|key| if let Key::Index(index) = key { Some(index) } else { None })
    }
}

/// Each has a value, as in Rhai, which for most statements is `()`.
#[derive(Default, Serialize, Deserialize)]
pub enum Node {
    #[default]
    Unit,
    Constant(usize),
    Variable(usize),
    Array(Vec<Node>),
    Map(Vec<(Name, Node)>),
    Read(Place, Site),
    Single(Single, Box<Node>, Site),
    Pair(Pair, Box<[Node; 2]>, Site),
    /// Arguments beyond its own are 0.
    Special(Special, Box<[Node; 3]>, Site),
    /// Of an array. The second is a quantile's share, or a spread's `ddof`.
    Reduce(Reduction, Box<[Node; 2]>, Site),
    /// Part of an array: the array, the start and the length.
    Extract(Box<[Node; 3]>, Site),

    /// Starts a variable anew. Lanes that do not come here never read it again.
    Let(usize, Box<Node>),
    Assign(Place, Option<Pair>, Box<Node>, Site),
    Edit(Place, Edit, Vec<Node>, Site),

    Block(Vec<Node>),
    /// A condition and two branches.
    If(Box<[Node; 3]>, Site),
    /// The first, or where that is `()` the second.
    Either(Box<[Node; 2]>),
    Loop(Box<Node>, Site),
    /// Counts a variable from the first up to the second, and does the third.
    For(usize, Box<[Node; 3]>, Site),
    Break(Box<Node>),
    Continue,
    Call(usize, Vec<Node>, Site),
    /// What `Return` leaves: the body of a function that shares its caller's variables.
    Body(Box<Node>),
    Return(Box<Node>),
    /// A message: texts, each with the value that follows it.
    Throw(Vec<(Name, Node)>, Site),
}
