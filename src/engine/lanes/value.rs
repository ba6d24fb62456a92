//! The values of a running function, in all lanes at once.

use std::cell::{Cell, OnceCell};
use std::rc::Rc;

use super::column::{Column, Operand, passing};
use super::mask::Mask;
use super::meter::{make_room, tick};
use super::program::{Constant, Name};
use crate::array::Scalar;
use crate::array::time::{Calendar, Time};
use crate::base::{Result, error};

#[derive(Clone, Default)]
pub enum Value {
    // The same in every lane.
    #[default]
    Unit,
    /// A map's entry in the lanes where it has no such key.
    Absent,
    Flag(bool),
    Int(i64),
    Float(f64),
    Time(i64, Calendar),

    // One for each lane.
    Flags(Rc<Mask>),
    Ints(Column),
    Floats(Column),
    Times(Column, Calendar),

    Array(Rc<Array>),
    Map(Rc<Vec<(Name, Value)>>),
    /// Values of different kinds, each with its lanes. Every lane is in one.
    Mixed(Rc<Vec<(Mask, Value)>>),
}

/// Makes an item of an input from its position.
pub type Loader = Rc<dyn Fn(usize) -> Value>;

#[derive(Clone)]
pub struct Array {
    /// A lane holds anything in those past its length.
    items: OnceCell<Vec<Value>>,
    pub len: Value,
    /// A series is mostly read once from start to end. So an input is copied only when it is used in another way, or
    /// when the reads that are counted here run out.
    input: Option<(Loader, usize, Cell<usize>)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Unit,
    Absent,
    Flag,
    Int,
    Float,
    Time(Calendar),
    Array,
    Map,
    Mixed,
}

impl Kind {
    /// As Rhai's messages have it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unit | Self::Absent | Self::Mixed => "()",
            Self::Flag => "bool",
            Self::Int => "i64",
            Self::Float => "f64",
            Self::Time(_) => "Time",
            Self::Array => "array",
            Self::Map => "map",
        }
    }
}

impl From<Vec<Value>> for Value {
    fn from(items: Vec<Value>) -> Self {
        Self::Array(Rc::new(Array::new(items)))
    }
}

impl From<Scalar> for Value {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(flag) => Self::Flag(flag),
            Scalar::Int(number) => Self::Int(number),
            Scalar::Float(number) => Self::Float(number),
            Scalar::Time(time) => Self::Time(time.micros(), time.calendar()),
            Scalar::Text(_) => Self::Unit,
        }
    }
}

impl From<&Constant> for Value {
    fn from(constant: &Constant) -> Self {
        match constant {
            Constant::Unit | Constant::Text(_) | Constant::Other(_) => Self::Unit,
            Constant::Flag(flag) => Self::Flag(*flag),
            Constant::Int(number) => Self::Int(*number),
            Constant::Float(bits) => Self::Float(f64::from_bits(*bits)),
            Constant::Time(micros, calendar) => Self::Time(*micros, *calendar),
            Constant::Array(items) => items.iter().map(Self::from).collect::<Vec<_>>().into(),
            Constant::Map(entries) => {
                Self::Map(Rc::new(entries.iter().map(|(key, item)| (key.clone(), item.into())).collect()))
            }
        }
    }
}

impl Value {
    /// True in the lanes `holds`, and false in the others of `on`.
    #[inline]
    pub fn flags(holds: Mask, on: &Mask) -> Self {
        match holds & *on {
            holds if holds.is_empty() => Self::Flag(false),
            holds if holds == *on => Self::Flag(true),
            holds => Self::Flags(Rc::new(holds)),
        }
    }

    /// In each of the lanes `on`, what `make` gives for it.
    pub fn by_lane(on: &Mask, mut make: impl FnMut(usize) -> Result<Self>) -> Result<Self> {
        let mut lanes = on.lanes();
        let mut all = lanes.next().map_or(Ok(Self::Unit), &mut make)?;
        for lane in lanes {
            all.put_lane(on, lane, &make(lane)?)?;
        }
        Ok(all)
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        match self {
            Self::Unit => Kind::Unit,
            Self::Absent => Kind::Absent,
            Self::Flag(_) | Self::Flags(_) => Kind::Flag,
            Self::Int(_) | Self::Ints(_) => Kind::Int,
            Self::Float(_) | Self::Floats(_) => Kind::Float,
            Self::Time(_, calendar) | Self::Times(_, calendar) => Kind::Time(*calendar),
            Self::Array(_) => Kind::Array,
            Self::Map(_) => Kind::Map,
            Self::Mixed(_) => Kind::Mixed,
        }
    }

    /// Whether it is one plain value for all lanes.
    #[inline]
    pub fn is_plain(&self) -> bool {
        matches!(self, Self::Unit | Self::Absent | Self::Flag(_) | Self::Int(_) | Self::Float(_) | Self::Time(..))
    }

    #[inline]
    pub fn scalar(&self) -> Option<Scalar> {
        match *self {
            Self::Flag(flag) => Some(Scalar::Bool(flag)),
            Self::Int(number) => Some(Scalar::Int(number)),
            Self::Float(number) => Some(Scalar::Float(number)),
            Self::Time(micros, calendar) => Some(Scalar::Time(Time::new(micros, calendar))),
            _ => None,
        }
    }

    #[inline]
    pub fn floats(&self) -> Option<Operand<'_, f64>> {
        match self {
            Self::Float(number) => Some(Operand::Same(*number)),
            Self::Floats(column) => Some(Operand::Each(column.lanes())),
            _ => None,
        }
    }

    #[inline]
    pub fn ints(&self) -> Option<Operand<'_, i64>> {
        match self {
            Self::Int(number) => Some(Operand::Same(*number)),
            Self::Ints(column) => Some(Operand::Each(column.lanes())),
            _ => None,
        }
    }

    /// Of flags, those of the lanes `on` that are true.
    #[inline]
    pub fn truth(&self, on: &Mask) -> Option<Mask> {
        match self {
            Self::Flag(flag) => Some(if *flag { *on } else { on.none() }),
            Self::Flags(holds) => Some(**holds & *on),
            _ => None,
        }
    }

    /// The whole number that all of the lanes `on` hold, if there is one.
    #[inline]
    pub fn same_int(&self, on: &Mask) -> Option<i64> {
        match self.within(on).ints()? {
            Operand::Same(number) => Some(number),
            each => {
                let first = each.at(on.leader());
                passing(on, each, Operand::Same(first), |a, b| a != b).is_empty().then_some(first)
            }
        }
    }

    /// Itself, or its one part that the lanes `on` lie in.
    #[inline]
    pub fn within(&self, on: &Mask) -> &Self {
        let Self::Mixed(parts) = self else { return self };
        parts.iter().find(|(own, _)| (*on - *own).is_empty()).map_or(self, |(_, part)| part)
    }

    /// Itself, or its part that holds `lane`.
    #[inline]
    pub fn holding(&self, lane: usize) -> &Self {
        let Self::Mixed(parts) = self else { return self };
        parts.iter().find(|(own, _)| own.has(lane)).map_or(&Self::Unit, |(_, part)| part)
    }

    /// The lanes `on` by their kinds, each with a value that is not mixed.
    pub fn parts(&self, on: &Mask) -> impl Iterator<Item = (Mask, &Self)> {
        let on = *on;
        let parts = if let Self::Mixed(parts) = self { &parts[..] } else { &[] };
        let whole = parts.is_empty().then_some((on, self));
        parts.iter().map(move |(own, part)| (*own & on, part)).filter(|(own, _)| !own.is_empty()).chain(whole)
    }

    /// What `work` makes of each of those parts, as one value.
    pub fn by_kind(&self, on: &Mask, mut work: impl FnMut(&Self, &Mask) -> Result<Self>) -> Result<Self> {
        let mut all = Merged::default();
        for (own, part) in self.parts(on) {
            all.add(&own, work(part, &own)?)?;
        }
        Ok(all.finish())
    }

    /// A value that is the same as this one in `lane`, and plain unless it is an array or a map.
    #[inline]
    pub fn lane(&self, lane: usize) -> Self {
        match self.holding(lane) {
            Self::Flags(holds) => Self::Flag(holds.has(lane)),
            Self::Ints(column) => Self::Int(column.lanes()[lane]),
            Self::Floats(column) => Self::Float(column.lanes()[lane]),
            Self::Times(column, calendar) => Self::Time(column.lanes()[lane], *calendar),
            other => other.clone(),
        }
    }

    #[inline]
    fn bits(&self) -> Option<Operand<'_, u64>> {
        match self {
            Self::Int(number) | Self::Time(number, _) => Some(Operand::Same(number.cast_unsigned())),
            Self::Float(number) => Some(Operand::Same(number.to_bits())),
            Self::Ints(column) | Self::Floats(column) | Self::Times(column, _) => Some(Operand::Each(column.lanes())),
            _ => None,
        }
    }

    /// Takes `lane`, which is one of `among`, from `new`.
    #[inline]
    pub fn put_lane(&mut self, among: &Mask, lane: usize, new: &Self) -> Result<()> {
        match (&mut *self, new.holding(lane)) {
            (Self::Floats(own), new) if let Some(new) = new.floats() => own.lanes_mut()[lane] = new.at(lane),
            (Self::Ints(own), new) if let Some(new) = new.ints() => own.lanes_mut()[lane] = new.at(lane),
            (_, new) => self.put(&among.only(lane), new)?,
        }
        Ok(())
    }

    /// Takes the lanes `on` from `new`.
    pub fn put(&mut self, on: &Mask, new: &Self) -> Result<()> {
        tick(1)?;
        if let Self::Mixed(_) = new {
            return new.parts(on).try_for_each(|(own, part)| self.put(&own, part));
        }
        if self.kind() == new.kind() {
            return self.put_alike(on, new);
        }
        let mut parts = match std::mem::take(self) {
            Self::Mixed(parts) => Rc::unwrap_or_clone(parts),
            single => vec![(Mask::first(on.width), single)],
        };
        parts.iter_mut().for_each(|(own, _)| *own = *own - *on);
        parts.retain(|(own, _)| !own.is_empty());
        match parts.iter_mut().find(|(_, part)| part.kind() == new.kind()) {
            Some((own, part)) => {
                *own = *own | *on;
                part.put_alike(on, new)?;
            }
            None => parts.push((*on, new.clone())),
        }
        *self = if parts.len() == 1 { parts.swap_remove(0).1 } else { Self::Mixed(Rc::new(parts)) };
        Ok(())
    }

    fn put_alike(&mut self, on: &Mask, new: &Self) -> Result<()> {
        let everywhere = Mask::first(on.width);
        match (&mut *self, new) {
            (Self::Array(own), Self::Array(new)) if !Rc::ptr_eq(own, new) => Array::to_change(own)?.put(on, new)?,
            (Self::Map(own), Self::Map(new)) if !Rc::ptr_eq(own, new) => put_entries(Rc::make_mut(own), on, new)?,
            (Self::Ints(own) | Self::Floats(own) | Self::Times(own, _), _) if let Some(new) = new.bits() => {
                own.put(on, new);
            }
            (own, _) if let Some((old, new)) = own.truth(&everywhere).zip(new.truth(on)) => {
                *self = Self::flags((old - *on) | new, &everywhere);
            }
            (own, _)
                if let Some((Operand::Same(old), bits)) = own.bits().zip(new.bits())
                    && !matches!(bits, Operand::Same(new) if new == old) =>
            {
                let mut column = Column::of(on.width, Operand::Same(old));
                column.put(on, bits);
                *self = match new.kind() {
                    Kind::Time(calendar) => Self::Times(column, calendar),
                    Kind::Int => Self::Ints(column),
                    _ => Self::Floats(column),
                };
            }
            _ => {}
        }
        Ok(())
    }

    /// Of a value that is the same in every lane.
    pub fn to_constant(&self) -> Result<Constant> {
        Ok(match self {
            Self::Array(array) => {
                make_room::<Constant>(array.len_at(0))?;
                Constant::Array(array.items()[..array.len_at(0)].iter().map(Self::to_constant).collect::<Result<_>>()?)
            }
            Self::Map(entries) => {
                make_room::<Constant>(entries.len())?;
                Constant::Map(
                    entries.iter().map(|(key, item)| Ok((key.clone(), item.to_constant()?))).collect::<Result<_>>()?,
                )
            }
            _ => self.scalar().map_or(Constant::Unit, Constant::from),
        })
    }

    /// The array that it is, for the function `name`.
    pub fn array(&self, name: &str) -> Result<&Array> {
        let Self::Array(array) = self else {
            let error = error!("there is no function {name} ({})", self.kind().name());
            return Err(error.help("it needs an array. An input is one if it has the `dims` that apply() is given"));
        };
        Ok(array)
    }
}

fn put_entries(own: &mut Vec<(Name, Value)>, on: &Mask, new: &[(Name, Value)]) -> Result<()> {
    tick(own.len() * new.len())?;
    for (key, _) in new {
        entry(own, key);
    }
    own.iter_mut().try_for_each(|(key, item)| item.put(on, look_up(new, key)))
}

#[inline]
pub fn look_up<'a>(entries: &'a [(Name, Value)], key: &str) -> &'a Value {
    entries.iter().find(|(own, _)| **own == *key).map_or(&Value::Absent, |(_, item)| item)
}

/// The entry of `key`, which is added if no lane has it.
pub fn entry<'a>(entries: &'a mut Vec<(Name, Value)>, key: &Name) -> &'a mut Value {
    let nth = entries.iter().position(|(own, _)| own == key).unwrap_or_else(|| {
        entries.push((key.clone(), Value::Absent));
        entries.len() - 1
    });
    &mut entries[nth].1
}

/// A negative index counts from the end.
#[inline]
pub fn position(index: i64, len: usize) -> Option<usize> {
    let position = if index < 0 { index.wrapping_add(len as i64) } else { index } as usize;
    (position < len).then_some(position)
}

impl Array {
    pub fn new(items: Vec<Value>) -> Self {
        Self { len: Value::Int(items.len() as i64), items: items.into(), input: None }
    }

    /// After this many `reads`, all of it is copied.
    pub fn of_input(len: usize, load: Loader, reads: usize) -> Self {
        Self { len: Value::Int(len as i64), items: OnceCell::new(), input: Some((load, len, Cell::new(reads))) }
    }

    #[inline]
    pub fn items(&self) -> &[Value] {
        self.items.get_or_init(|| self.input.iter().flat_map(|(load, len, _)| (0..*len).map(&**load)).collect())
    }

    #[inline]
    pub fn items_mut(&mut self) -> &mut Vec<Value> {
        self.items();
        self.items.get_mut().expect("they were just made")
    }

    /// An item of an input that has not been copied.
    #[inline]
    pub fn load(&self, position: usize) -> Option<Value> {
        let (load, _, reads) = self.input.as_ref().filter(|_| self.items.get().is_none())?;
        reads.set(reads.get().checked_sub(1)?);
        Some(load(position))
    }

    /// One that is shared is copied first.
    #[inline]
    pub fn to_change(array: &mut Rc<Self>) -> Result<&mut Self> {
        if Rc::strong_count(array) > 1 {
            make_room::<Value>(array.items.get().map_or(0, Vec::len))?;
        }
        Ok(Rc::make_mut(array))
    }

    #[inline]
    pub fn lens(&self) -> Operand<'_, i64> {
        self.len.ints().unwrap_or(Operand::Same(0))
    }

    #[inline]
    pub fn len_at(&self, lane: usize) -> usize {
        self.lens().at(lane) as usize
    }

    /// The length, if all of the lanes `on` agree.
    #[inline]
    pub fn same_len(&self, on: &Mask) -> Option<usize> {
        self.len.same_int(on).map(|len| len as usize)
    }

    /// The items that any of the lanes `on` has.
    pub fn used(&self, on: &Mask) -> &[Value] {
        let longest = || on.lanes().map(|lane| self.len_at(lane)).max().unwrap_or(0);
        &self.items()[..self.same_len(on).unwrap_or_else(longest)]
    }

    pub fn put(&mut self, on: &Mask, new: &Self) -> Result<()> {
        let items = new.used(on);
        let shared = items.len().min(self.items().len());
        self.items_mut().iter_mut().zip(items).try_for_each(|(own, item)| own.put(on, item))?;
        make_room::<Value>(items.len() - shared)?;
        self.items_mut().extend_from_slice(&items[shared..]);
        self.len.put(on, &new.len)
    }
}

/// A value that is put together from some lanes at a time.
#[derive(Clone, Default)]
pub struct Merged(Option<Value>);

impl Merged {
    #[inline]
    pub fn add(&mut self, on: &Mask, value: Value) -> Result<()> {
        match &mut self.0 {
            Some(Value::Unit) if matches!(value, Value::Unit) => {}
            Some(all) => all.put(on, &value)?,
            None => self.0 = Some(value),
        }
        Ok(())
    }

    #[inline]
    pub fn finish(self) -> Value {
        self.0.unwrap_or_default()
    }
}
