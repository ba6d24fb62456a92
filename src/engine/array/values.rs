//! Cells in memory: an `ndarray` of one of the [`DType`]s, always contiguous and in C order.

use std::sync::Arc;

use ndarray::{ArcArray, ArrayD, IxDyn, Slice};

use super::index::{Index, cells, for_each_offset, shape_of, strides};
use super::time::{Calendar, NOT_A_TIME, Time};
use super::{DType, Scalar};
use crate::base::memory::filled;
use crate::base::{Result, bail, budget};

/// A shared array: clones and slices of leading rows copy nothing.
pub type Cells<T> = ArcArray<T, IxDyn>;

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    Bool(Cells<bool>),
    Int(Cells<i64>),
    F32(Cells<f32>),
    F64(Cells<f64>),
    /// Microseconds since 1970 in the calendar, or [`NOT_A_TIME`].
    Time(Cells<i64>, Calendar),
    Text(Cells<Arc<str>>),
}

/// Evaluates `$body` with `$cells` bound to the array, whatever its type.
macro_rules! with_cells {
    ($values:expr, $cells:ident => $body:expr) => {
        match $values {
            Values::Bool($cells) => $body,
            Values::Int($cells) | Values::Time($cells, _) => $body,
            Values::F32($cells) => $body,
            Values::F64($cells) => $body,
            Values::Text($cells) => $body,
        }
    };
}

/// Like `with_cells`, for a `$body` that gives another array of the same type.
macro_rules! map_cells {
    ($values:expr, $cells:ident => $body:expr) => {
        match $values {
            Values::Bool($cells) => Values::Bool($body),
            Values::Int($cells) => Values::Int($body),
            Values::F32($cells) => Values::F32($body),
            Values::F64($cells) => Values::F64($body),
            Values::Time($cells, calendar) => Values::Time($body, calendar.to_owned()),
            Values::Text($cells) => Values::Text($body),
        }
    };
}

/// A Rust type that cells are held in.
pub trait Element: Clone + Send + Sync + 'static {
    fn wrap(cells: Cells<Self>) -> Values;
    fn unwrap(values: &Values) -> Option<&Cells<Self>>;
}

macro_rules! element {
    ($type:ty, $variant:ident, $cells:ident in $pattern:pat) => {
        impl Element for $type {
            fn wrap(cells: Cells<Self>) -> Values {
                Values::$variant(cells)
            }

            fn unwrap(values: &Values) -> Option<&Cells<Self>> {
                match values {
                    $pattern => Some($cells),
                    _ => None,
                }
            }
        }
    };
}

element!(bool, Bool, cells in Values::Bool(cells));
element!(i64, Int, cells in Values::Int(cells) | Values::Time(cells, _));
element!(f32, F32, cells in Values::F32(cells));
element!(f64, F64, cells in Values::F64(cells));
element!(Arc<str>, Text, cells in Values::Text(cells));

fn array<T: Clone>(shape: &[usize], flat: Vec<T>) -> Cells<T> {
    ArrayD::from_shape_vec(shape, flat).expect("as many cells as the shape holds").into_shared()
}

/// The cells in C order.
pub fn flat<T>(cells: &Cells<T>) -> &[T] {
    cells.as_slice().expect("values are contiguous")
}

impl Values {
    /// `flat` must hold exactly the cells of `shape`, in C order.
    pub fn new<T: Element>(shape: &[usize], flat: Vec<T>) -> Self {
        T::wrap(array(shape, flat))
    }

    pub fn vector<T: Element>(flat: Vec<T>) -> Self {
        Self::new(&[flat.len()], flat)
    }

    pub fn times(shape: &[usize], micros: Vec<i64>, calendar: Calendar) -> Self {
        Self::Time(array(shape, micros), calendar)
    }

    /// An array of missing values, or of zeros and empty strings where the type has none.
    pub fn blank(dtype: DType, shape: &[usize]) -> Result<Self> {
        let count = cells(shape);
        budget::reserve(count.saturating_mul(dtype.size()))?;
        Ok(match dtype {
            DType::Bool => Self::new(shape, vec![false; count]),
            DType::Int => Self::new(shape, vec![0i64; count]),
            DType::F32 => Self::new(shape, filled(f32::NAN, count)),
            DType::F64 => Self::new(shape, filled(f64::NAN, count)),
            DType::Time(calendar) => Self::times(shape, vec![NOT_A_TIME; count], calendar),
            DType::Text => Self::new(shape, vec![Arc::<str>::from(""); count]),
        })
    }

    /// An array of the type that holds all of `scalars`.
    pub fn from_scalars(shape: &[usize], scalars: &[Scalar]) -> Result<Self> {
        let mut present = scalars.iter().filter(|scalar| !scalar.is_missing()).map(Scalar::dtype);
        let first = present.next().unwrap_or(DType::F64);
        let dtype = present.try_fold(first, DType::common)?;
        let dtype = if scalars.iter().any(Scalar::is_missing) { dtype.nullable() } else { dtype };
        let each = scalars.iter();
        Ok(match dtype {
            DType::Bool => Self::new(shape, each.map(|scalar| *scalar == Scalar::Bool(true)).collect()),
            DType::F32 | DType::F64 => Self::new(shape, each.filter_map(Scalar::as_f64).collect()),
            DType::Int => {
                let whole = |scalar: &Scalar| match scalar {
                    Scalar::Int(number) => *number,
                    flag => i64::from(*flag == Scalar::Bool(true)),
                };
                Self::new(shape, each.map(whole).collect())
            }
            DType::Time(calendar) => {
                let micros = |scalar: &Scalar| if let Scalar::Time(time) = scalar { time.micros() } else { NOT_A_TIME };
                Self::times(shape, each.map(micros).collect(), calendar)
            }
            DType::Text => {
                let text = |scalar: &Scalar| if let Scalar::Text(text) = scalar { text.clone() } else { "".into() };
                Self::new(shape, each.map(text).collect())
            }
        })
    }

    #[inline]
    pub fn dtype(&self) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::Int,
            Self::F32(_) => DType::F32,
            Self::F64(_) => DType::F64,
            Self::Time(_, calendar) => DType::Time(*calendar),
            Self::Text(_) => DType::Text,
        }
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        with_cells!(self, cells => cells.shape())
    }

    #[inline]
    pub fn len(&self) -> usize {
        with_cells!(self, cells => cells.len())
    }

    /// The cells in C order. `T` must be the type held; times are `i64`.
    pub fn cells<T: Element>(&self) -> &[T] {
        flat(T::unwrap(self).expect("the element type was checked"))
    }

    /// The same, to be changed. Cells that are shared are copied first.
    pub fn floats_mut(&mut self) -> &mut [f64] {
        let Self::F64(cells) = self else { unreachable!("the element type was checked") };
        cells.as_slice_mut().expect("values are contiguous")
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes that the cells take, not counting the letters of text.
    pub fn bytes(&self) -> usize {
        self.len() * self.dtype().size()
    }

    /// Arrays of one type that are alike on all other axes, joined along the first. There is at least one.
    pub fn stacked(parts: &[Values]) -> Self {
        let mut shape = parts[0].shape().to_vec();
        shape[0] = parts.iter().map(|part| part.shape()[0]).sum();
        map_cells!(&parts[0], first => {
            let mut all = Vec::with_capacity(cells(&shape));
            all.extend_from_slice(flat(first));
            parts[1..].iter().for_each(|part| all.extend_from_slice(part.cells()));
            array(&shape, all)
        })
    }

    /// The cell at a C-order offset.
    pub fn get(&self, offset: usize) -> Scalar {
        match self {
            Self::Bool(cells) => Scalar::Bool(flat(cells)[offset]),
            Self::Int(cells) => Scalar::Int(flat(cells)[offset]),
            Self::F32(cells) => Scalar::Float(flat(cells)[offset].into()),
            Self::F64(cells) => Scalar::Float(flat(cells)[offset]),
            Self::Time(cells, _) if flat(cells)[offset] == NOT_A_TIME => Scalar::MISSING,
            Self::Time(cells, calendar) => Scalar::Time(Time::new(flat(cells)[offset], *calendar)),
            Self::Text(cells) => Scalar::Text(flat(cells)[offset].clone()),
        }
    }

    pub fn scalars(&self) -> impl ExactSizeIterator<Item = Scalar> + '_ {
        (0..self.len()).map(|offset| self.get(offset))
    }

    /// The cells as `f64`, in C order.
    pub fn to_f64(&self) -> Result<Vec<f64>> {
        Ok(match self {
            Self::Bool(cells) => flat(cells).iter().map(|&flag| f64::from(flag)).collect(),
            Self::Int(cells) => flat(cells).iter().map(|&number| number as f64).collect(),
            Self::F32(cells) => flat(cells).iter().map(|&number| f64::from(number)).collect(),
            Self::F64(cells) => flat(cells).to_vec(),
            other => bail!("expected numbers, found {} values", other.dtype()),
        })
    }

    /// The same cells in another shape of the same size.
    pub fn reshaped(self, shape: &[usize]) -> Self {
        map_cells!(self, cells => cells.into_shape_with_order(shape).expect("a shape of the same size"))
    }

    /// Axis `n` of the result is axis `order[n]` of `self`.
    pub fn transposed(self, order: &[usize]) -> Self {
        map_cells!(self, cells => {
            let turned = cells.permuted_axes(order);
            if turned.is_standard_layout() { turned } else { turned.as_standard_layout().into_owned().into_shared() }
        })
    }

    /// Axes of length 1 repeated to fill `shape`.
    pub fn broadcast(&self, shape: &[usize]) -> Self {
        if self.shape() == shape {
            return self.clone();
        }
        map_cells!(self, from => {
            let mut repeated = Vec::with_capacity(cells(shape));
            if !shape.contains(&0) {
                repeat(flat(from), from.shape(), shape, &mut repeated);
            }
            array(shape, repeated)
        })
    }

    /// The cells of `window`.
    pub fn take(&self, window: &[Index]) -> Self {
        map_cells!(self, cells => take(cells, window))
    }

    /// Writes `from`, which has the same type, to the cells of `window`.
    pub fn put(&mut self, window: &[Index], from: &Values) {
        with_cells!(self, cells => put(cells, window, from.cells()));
    }

    /// Whether both hold the same cells, counting missing as equal to missing.
    pub fn same_as(&self, other: &Values) -> bool {
        let same = |(a, b): (Scalar, Scalar)| match (&a, &b) {
            (Scalar::Time(a), Scalar::Time(b)) => a.compare(b).is_ok_and(|order| order.is_eq()),
            _ => a == b || (a.is_missing() && b.is_missing()) || a.dtype() != b.dtype() && numbers_equal(&a, &b),
        };
        self == other || self.shape() == other.shape() && self.scalars().zip(other.scalars()).all(same)
    }
}

fn numbers_equal(a: &Scalar, b: &Scalar) -> bool {
    a.as_f64().is_some_and(|a| b.as_f64() == Some(a))
}

impl From<Scalar> for Values {
    fn from(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(flag) => Self::new(&[], vec![flag]),
            Scalar::Int(number) => Self::new(&[], vec![number]),
            Scalar::Float(number) => Self::new(&[], vec![number]),
            Scalar::Time(time) => Self::times(&[], vec![time.micros()], time.calendar()),
            Scalar::Text(text) => Self::new(&[], vec![text]),
        }
    }
}

/// Visits the stretches of a C-ordered array of `shape` that `window` covers, in the window's order.
pub fn for_each_run(shape: &[usize], window: &[Index], mut visit: impl FnMut(std::ops::Range<usize>)) {
    let Some(axis) = (0..shape.len()).rfind(|&axis| !window[axis].is_all(shape[axis])) else {
        return visit(0..cells(shape));
    };
    let strides = strides(shape);
    let runs = window[axis].runs();
    let stride = strides[axis];
    for_each_offset(&window[..axis], &strides, 0, &mut |base| {
        runs.iter().for_each(|run| visit(base + run.start * stride..base + run.end * stride));
    });
}

fn take<T: Clone>(from: &Cells<T>, window: &[Index]) -> Cells<T> {
    let spans: Option<Vec<_>> = window.iter().map(index_span).collect();
    if let Some(spans) = spans {
        let mut view = from.clone();
        view.slice_each_axis_inplace(|axis| Slice::from(spans[axis.axis.index()].clone()));
        if view.is_standard_layout() {
            return view;
        }
    }
    let shape = shape_of(window);
    let source = flat(from);
    let mut taken = Vec::with_capacity(cells(&shape));
    for_each_run(from.shape(), window, |run| match &source[run] {
        [cell] => taken.push(cell.clone()),
        run => taken.extend_from_slice(run),
    });
    array(&shape, taken)
}

/// Adds `from`, which has the shape `have`, to `into`, with its axes of length 1 repeated to fill `shape`.
fn repeat<T: Clone>(from: &[T], have: &[usize], shape: &[usize], into: &mut Vec<T>) {
    let start = into.len();
    match from {
        _ if have == shape => into.extend_from_slice(from),
        [only] => into.resize(start + cells(shape), only.clone()),
        _ if have[0] == shape[0] => {
            from.chunks_exact(from.len() / have[0]).for_each(|slab| repeat(slab, &have[1..], &shape[1..], into));
        }
        _ => {
            repeat(from, &have[1..], &shape[1..], into);
            let first = start..into.len();
            (1..shape[0]).for_each(|_| into.extend_from_within(first.clone()));
        }
    }
}

fn index_span(index: &Index) -> Option<std::ops::Range<usize>> {
    if let Index::Span(span) = index { Some(span.clone()) } else { None }
}

fn put<T: Clone>(into: &mut Cells<T>, window: &[Index], mut from: &[T]) {
    let shape = into.shape().to_vec();
    let target = into.as_slice_mut().expect("values are contiguous");
    for_each_run(&shape, window, |run| {
        let (next, rest) = from.split_at(run.len());
        target[run].clone_from_slice(next);
        from = rest;
    });
}
