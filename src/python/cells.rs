//! A plan, as Python holds and makes it.

use std::any::Any;
use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use rhain_engine::array::index::{Index, cells, whole};
use rhain_engine::array::{DType, Grain, Tiling, Values};
use rhain_engine::base::{Result, bail, forks, unknown};
use rhain_engine::plan::{Layout, Plan};

use crate::borrowed::Borrowed;
use crate::buffer::Buffer;
use crate::call::raised;
use crate::lazy::Lazy;

/// Along one axis: a start and a stop, or a list.
#[derive(FromPyObject, IntoPyObject)]
pub enum Positions {
    Span(usize, usize),
    List(Vec<usize>),
}

impl From<&Index> for Positions {
    fn from(index: &Index) -> Self {
        match index {
            Index::Span(span) => Self::Span(span.start, span.end),
            Index::List(list) => Self::List(list.to_vec()),
        }
    }
}

pub fn window_in(shape: &[usize], positions: Vec<Positions>) -> Result<Vec<Index>> {
    let index = |positions| match positions {
        Positions::Span(start, stop) => Index::Span(start..stop),
        Positions::List(list) => list.into_iter().collect(),
    };
    let window = Vec::from_iter(positions.into_iter().map(index));
    let is_inside = |(index, len): (&Index, &usize)| index.runs().iter().all(|run| run.end <= *len);
    if window.len() != shape.len() || !window.iter().zip(shape).all(is_inside) {
        bail!("a position is outside the shape {shape:?}");
    }
    Ok(window)
}

#[pyclass(frozen, module = "rhain._native")]
pub struct Cells {
    /// It is taken only as this is dropped.
    plan: Option<Plan>,
    generation: usize,
}

impl From<Plan> for Cells {
    fn from(plan: Plan) -> Self {
        Self { plan: Some(plan), generation: forks::generation() }
    }
}

impl Drop for Cells {
    /// A forked child leaves its parent's scratch files and locks alone.
    fn drop(&mut self) {
        std::mem::forget(self.plan.take_if(|_| self.generation != forks::generation()));
    }
}

impl Cells {
    pub fn plan(&self) -> &Plan {
        self.plan.as_ref().expect("it has not been dropped")
    }
}

pub fn source_of<T: Any>(plan: &Plan) -> Option<&T> {
    (plan.as_source()? as &dyn Any).downcast_ref()
}

/// By the name of a type, or of a calendar.
fn dtype_named(kind: &str) -> Result<DType> {
    let plain = [DType::Bool, DType::Int, DType::F32, DType::F64, DType::Text];
    let found = plain.into_iter().find(|dtype| dtype.to_string() == kind);
    found.or_else(|| kind.parse().ok().map(DType::Time)).ok_or_else(|| unknown("type", kind, [""; 0]))
}

#[pymethods]
impl Cells {
    /// With a `calendar`, the cells are microseconds in it.
    #[staticmethod]
    fn copied(
        py: Python,
        bytes: PyBuffer<u8>,
        stored: &str,
        shape: Vec<usize>,
        calendar: Option<&str>,
    ) -> PyResult<Self> {
        let buffer = Buffer::new(bytes, stored, shape)?;
        let copy = || match (buffer.read(&whole(&buffer.shape))?, calendar) {
            (Values::Int(micros), Some(calendar)) => Ok(Values::Time(micros, calendar.parse()?)),
            (values, _) => Ok(values),
        };
        py.detach(copy).map(|values| Plan::from(values).into()).map_err(raised)
    }

    #[staticmethod]
    fn texts(texts: Vec<String>, shape: Vec<usize>) -> PyResult<Self> {
        if texts.len() != cells(&shape) {
            return Err(raised(rhain_engine::error!("the texts do not fill the shape {shape:?}")));
        }
        Ok(Plan::from(Values::new(&shape, texts.into_iter().map(Arc::<str>::from).collect())).into())
    }

    #[staticmethod]
    fn borrowed(
        bytes: PyBuffer<u8>,
        stored: &str,
        shape: Vec<usize>,
        origin: Py<PyAny>,
        name: String,
    ) -> PyResult<Self> {
        let buffer = Buffer::new(bytes, stored, shape)?;
        let layout = Layout::free(&buffer.shape, buffer.dtype());
        Ok(Plan::source(layout, Arc::new(Borrowed::new(buffer, origin, name))).into())
    }

    /// `chunks` has the lengths of the pieces of each axis.
    #[staticmethod]
    fn lazy(
        reader: Py<PyAny>,
        kind: &str,
        chunks: Vec<Vec<usize>>,
        reads_whole_chunks: bool,
        name: String,
    ) -> PyResult<Self> {
        let dtype = dtype_named(kind).map_err(raised)?;
        let shape = Vec::from_iter(chunks.iter().map(|lens| lens.iter().sum()));
        let grain = Vec::from_iter(chunks.iter().map(|lens| grain_of(lens)));
        let tiling = reads_whole_chunks.then(|| Tiling::new(&shape, grain.clone()));
        let layout = Layout { grain, ..Layout::free(&shape, dtype) };
        Ok(Plan::source(layout, Arc::new(Lazy::new(reader, name, dtype, tiling))).into())
    }

    fn transposed(&self, order: Vec<usize>) -> PyResult<Self> {
        self.plan().arrange(&Vec::from_iter(order.into_iter().map(Some))).map(Self::from).map_err(raised)
    }

    /// Equal for one plan, while it lives.
    #[getter]
    fn id(&self) -> usize {
        self.plan().id()
    }

    #[getter]
    fn shape(&self) -> Vec<usize> {
        self.plan().shape().to_vec()
    }

    #[getter]
    fn kind(&self) -> String {
        match self.plan().dtype() {
            DType::Time(calendar) => calendar.to_string(),
            dtype => dtype.to_string(),
        }
    }

    /// The lengths of the pieces that are best computed whole, on each axis.
    #[getter]
    fn chunks(&self) -> Vec<Vec<usize>> {
        const CELLS: usize = 1 << 22;
        let layout = self.plan().layout();
        let tiling = Tiling::grown(&layout.shape, layout.grain.clone(), CELLS);
        let lens = |(grain, len): (&Grain, &usize)| grain.pieces(*len).map(|piece| piece.len()).collect();
        tiling.grains().iter().zip(&layout.shape).map(lens).collect()
    }

    #[getter]
    fn is_inherited(&self) -> bool {
        self.generation != forks::generation()
    }

    #[getter]
    fn is_loaded(&self) -> bool {
        self.plan().loaded().is_some()
    }

    /// Fills a new array with values that are loaded, and not text.
    fn copy_into(&self, bytes: PyBuffer<u8>, stored: &str) -> PyResult<()> {
        let buffer = Buffer::new(bytes, stored, self.shape())?;
        let values = self.plan().loaded().filter(|values| !values.is_empty());
        values.inspect(|values| buffer.write(&whole(values.shape()), values));
        Ok(())
    }
}

fn grain_of(lens: &[usize]) -> Grain {
    let lens = Vec::from_iter(lens.iter().copied().filter(|len| *len > 0));
    match lens.split_last() {
        None => Grain::FREE,
        Some((last, rest)) if *last <= lens[0] && rest.iter().all(|len| *len == lens[0]) => Grain::Every(lens[0]),
        _ => Grain::Cuts(lens.iter().scan(0, |end, len| Some(std::mem::replace(end, *end + len))).collect()),
    }
}
