//! Values on their way in and out. Plain ones are converted here, and the rest by a `Crossing` of `python/rhain`.

use std::sync::Arc;

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use rhai::{Array, Dynamic, Map};
use rhain_engine::array::time::Time;
use rhain_engine::base::{self, Result};
use rhain_engine::field::{Attr, Attrs, Dataset, Field, Labelled, Name, Scalar, Variable, Variables};
use rhain_script::Data;
use rhain_script::convert::{check_depth, expected, peek, scalar_of};

use crate::call::raised;
use crate::cells::Cells;

type Object<'py> = Bound<'py, PyAny>;

/// A field, a dataset or a time, for a script.
#[pyclass(frozen, module = "rhain._native")]
pub struct Value(pub Dynamic);

#[pymethods]
impl Value {
    #[staticmethod]
    fn time(micros: i64, calendar: &str) -> PyResult<Self> {
        Ok(Self(Dynamic::from(Time::new(micros, calendar.parse().map_err(raised)?))))
    }

    #[staticmethod]
    fn field(name: Option<&str>, variable: &Object, coords: &Bound<PyDict>) -> PyResult<Self> {
        let variable = variable_from(variable)?;
        let coords = coords_from(coords, &Variables::from_iter([(Name::default(), variable.clone())]))?;
        let field = Field { name: name.map(Name::from), ..variable.into() }.with_coords(coords);
        field.map(Dynamic::from).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn dataset(variables: &Bound<PyDict>, coords: &Bound<PyDict>, attrs: &Bound<PyDict>) -> PyResult<Self> {
        let variables = variables_from(variables)?;
        let coords = coords_from(coords, &variables)?;
        Dataset::new(variables, coords, attrs_from(attrs)?).map(Dynamic::from).map(Self).map_err(raised)
    }
}

fn coords_from(coords: &Bound<PyDict>, variables: &Variables) -> PyResult<Variables> {
    let mut coords = variables_from(coords)?;
    rhain_io::cf::mark_instants(variables, &mut coords);
    let mut coords = Arc::new(coords);
    rhain_engine::field::companions::name_rotated_axes(variables, &mut coords);
    Ok(Arc::unwrap_or_clone(coords))
}

fn variables_from(all: &Bound<PyDict>) -> PyResult<Variables> {
    all.iter().map(|(name, variable)| Ok((name.extract::<&str>()?.into(), variable_from(&variable)?))).collect()
}

/// Dimensions, cells, attributes, encoding, and the name and the parts of its bounds.
type Parts<'py> =
    (Vec<String>, Bound<'py, Cells>, Bound<'py, PyDict>, Bound<'py, PyDict>, Option<(String, Object<'py>)>);

fn variable_from(parts: &Object) -> PyResult<Variable> {
    let (dims, cells, attrs, encoding, bounds): Parts = parts.extract()?;
    let bare = Variable::new(Vec::from_iter(dims.into_iter().map(Name::from)), cells.get().plan().clone());
    let variable = Variable { encoding: attrs_from(&encoding)?.into(), ..bare.map_err(raised)? };
    let variable = variable.with_attrs(attrs_from(&attrs)?);
    let Some((name, bounds)) = bounds else { return Ok(variable) };
    variable.bounded_by(&name, &variable_from(&bounds)?).map_err(raised)
}

fn parts_of<'py>(py: Python<'py>, variable: &Variable) -> PyResult<Object<'py>> {
    let dims = Vec::from_iter(variable.dims.iter().map(|dim| &**dim));
    let bounds = variable.bounds.as_deref().map(|(name, bounds)| parts_of(py, bounds).map(|parts| (&**name, parts)));
    let [attrs, encoding] = [dict_of(py, &variable.attrs)?, dict_of(py, &variable.encoding)?];
    (dims, Cells::from(variable.data.clone()), attrs, encoding, bounds.transpose()?).into_bound_py_any(py)
}

fn all_parts_of<'py>(py: Python<'py>, variables: &Variables) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    variables.iter().try_for_each(|(name, variable)| all.set_item(&**name, parts_of(py, variable)?)).map(|()| all)
}

fn attrs_from(attrs: &Bound<PyDict>) -> PyResult<Attrs> {
    attrs.iter().map(|(name, value)| Ok((name.extract()?, attr_from(&value)?))).collect()
}

/// Python has made it plain, and has bounded its depth in doing so.
fn attr_from(value: &Object) -> PyResult<Attr> {
    if let Ok(entries) = value.cast::<PyDict>() {
        return attrs_from(entries).map(Attr::Map);
    }
    if let Ok(items) = value.cast::<PyList>() {
        return items.iter().map(|item| attr_from(&item)).collect::<PyResult<_>>().map(Attr::List);
    }
    Ok(match scalar_from(value)? {
        Some(Scalar::Bool(flag)) => Attr::Bool(flag),
        Some(Scalar::Int(number)) => Attr::Int(number),
        Some(Scalar::Float(number)) => Attr::Float(number),
        Some(other) => Attr::Text(other.to_string()),
        None => Attr::Null,
    })
}

fn dict_of<'py>(py: Python<'py>, attrs: &Attrs) -> PyResult<Object<'py>> {
    let dict = PyDict::new(py);
    attrs.iter().try_for_each(|(name, value)| dict.set_item(name, object_of(py, value)?)).map(|()| dict.into_any())
}

fn object_of<'py>(py: Python<'py>, attr: &Attr) -> PyResult<Object<'py>> {
    match attr {
        Attr::Null => Ok(py.None().into_bound(py)),
        Attr::Bool(flag) => flag.into_bound_py_any(py),
        Attr::Int(number) => number.into_bound_py_any(py),
        Attr::Float(number) => number.into_bound_py_any(py),
        Attr::Text(text) => text.into_bound_py_any(py),
        Attr::List(items) => {
            items.iter().map(|item| object_of(py, item)).collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
        }
        Attr::Map(entries) => dict_of(py, entries),
    }
}

fn scalar_from(value: &Object) -> PyResult<Option<Scalar>> {
    Ok(Some(match value {
        _ if value.is_instance_of::<PyBool>() => Scalar::Bool(value.extract()?),
        _ if value.is_instance_of::<PyInt>() => Scalar::Int(value.extract()?),
        _ if value.is_instance_of::<PyFloat>() => Scalar::Float(value.extract()?),
        _ if value.is_instance_of::<PyString>() => Scalar::Text(value.extract::<&str>()?.into()),
        _ => return Ok(None),
    }))
}

/// `value` for a script, which calls it `name`.
pub fn entered(value: &Object, name: &str, crossing: &Object, depth: usize) -> PyResult<Dynamic> {
    use rhain_script::convert::IntoScript;
    check_depth(depth).map_err(|cause| PyValueError::new_err(cause.within(format_args!("`{name}`")).to_string()))?;
    let inner = |item: &Object| entered(item, name, crossing, depth + 1);
    if let Some(scalar) = scalar_from(value)? {
        Ok(scalar.into_script())
    } else if value.is_none() {
        Ok(Dynamic::UNIT)
    } else if let Ok(made) = value.cast::<Value>() {
        Ok(made.get().0.clone())
    } else if let Ok(entries) = value.cast::<PyDict>() {
        let entry = |(key, item): (Object, Object)| Ok((key.extract::<&str>()?.into(), inner(&item)?));
        entries.iter().map(entry).collect::<PyResult<Map>>().map(Dynamic::from)
    } else if value.is_instance_of::<PyList>() || value.is_instance_of::<PyTuple>() {
        value.try_iter()?.map(|item| inner(&item?)).collect::<PyResult<Array>>().map(Dynamic::from)
    } else {
        inner(&crossing.call_method1("enter", (value, name))?)
    }
}

/// A script's value, in a form that any thread can take apart: a script may nest values deeper than Python's stack.
pub enum Leaving {
    Nothing,
    Scalar(Scalar),
    List(Vec<Leaving>),
    Map(Vec<(String, Leaving)>),
    Data(Data),
}

impl Leaving {
    pub fn of(value: &Dynamic, depth: usize) -> Result<Self> {
        let inner = |item: &Dynamic| Self::of(item, check_depth(depth)? + 1);
        if let Some(items) = value.read_lock::<Array>() {
            return items.iter().map(inner).collect::<Result<_>>().map(Self::List);
        }
        if let Some(entries) = value.read_lock::<Map>() {
            let entry = |key: &str, item| Ok((key.to_owned(), inner(item)?));
            return entries.iter().map(|(key, item)| entry(key, item)).collect::<Result<_>>().map(Self::Map);
        }
        if let Some(data) = peek(value).map(Data::Field).or_else(|| peek(value).map(Data::Dataset)) {
            return with_edges(data).map(Self::Data);
        }
        let as_text = || peek::<base::Error>(value).map(|error| Scalar::Text(error.to_string().into()));
        match scalar_of(value).or_else(as_text) {
            Some(scalar) => Ok(Self::Scalar(scalar)),
            None if value.is_unit() => Ok(Self::Nothing),
            None => Err(expected("a result that Python can hold", value)),
        }
    }

    pub fn into_python<'py>(self, crossing: &Object<'py>) -> PyResult<Object<'py>> {
        let py = crossing.py();
        match self {
            Self::Nothing => Ok(py.None().into_bound(py)),
            Self::Scalar(Scalar::Bool(flag)) => flag.into_bound_py_any(py),
            Self::Scalar(Scalar::Int(number)) => number.into_bound_py_any(py),
            Self::Scalar(Scalar::Float(number)) => number.into_bound_py_any(py),
            Self::Scalar(Scalar::Text(text)) => (&*text).into_bound_py_any(py),
            Self::Scalar(Scalar::Time(time)) => {
                crossing.call_method1("time", (time.micros(), time.calendar().to_string()))
            }
            Self::List(items) => {
                let items = items.into_iter().map(|item| item.into_python(crossing));
                items.collect::<PyResult<Vec<_>>>()?.into_bound_py_any(py)
            }
            Self::Map(entries) => {
                let dict = PyDict::new(py);
                entries.into_iter().try_for_each(|(key, item)| dict.set_item(key, item.into_python(crossing)?))?;
                Ok(dict.into_any())
            }
            Self::Data(Data::Field(field)) => {
                let parts = (field.name(), parts_of(py, &field.variable)?, all_parts_of(py, &field.coords)?);
                crossing.call_method1("field", parts)
            }
            Self::Data(Data::Dataset(Dataset { variables, coords, attrs })) => {
                let parts = (all_parts_of(py, &variables)?, all_parts_of(py, &coords)?, dict_of(py, &attrs)?);
                crossing.call_method1("dataset", parts)
            }
        }
    }
}

/// With bounds on each axis whose labels would show other cells, since xarray does not remember what was cut from it.
fn with_edges(data: Data) -> Result<Data> {
    if data.coords().values().all(|coord| coord.cut.is_none()) {
        return Ok(data);
    }
    let grid = Dataset { coords: data.coords().clone(), ..Dataset::default() }.with_grid_spelt_out()?;
    let bounded = |(name, coord): (&Name, &Variable)| {
        let bounds = grid.coords.get(name).map(|spelt| grid.bounded(spelt)).transpose()?.and_then(|spelt| spelt.bounds);
        Ok((name.clone(), Variable { bounds: coord.bounds.clone().or(bounds), ..coord.clone() }))
    };
    data.with_coords(data.coords().iter().map(bounded).collect::<Result<_>>()?)
}
