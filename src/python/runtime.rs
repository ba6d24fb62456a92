//! What Python can ask for.

use std::path::PathBuf;
use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rhai::{Dynamic, Map};
use rhain::hosted::{self, Listed, Settings};
use rhain_engine::base::context::Context;
use rhain_engine::base::forks::PerProcess;
use rhain_engine::base::{Error, Result, Source, Within, json};
use rhain_engine::exec::{self, Blocks, Output};
use rhain_engine::field::{Dataset, Field};
use rhain_engine::plan::{Graph, Plan};
use rhain_io::Reach;
use rhain_script::LARGEST_SCRIPT;
use rhain_script::convert::{FromScript, peek};

use crate::borrowed::Borrowed;
use crate::buffer::Buffer;
use crate::call::{call, raised};
use crate::cells::{Cells, Positions, source_of, window_in};
use crate::crossing::{Leaving, entered};
use crate::lazy::Lazy;

type Columns = Vec<(String, Cells)>;

type Object<'py> = Bound<'py, PyAny>;

#[pyclass(frozen, module = "rhain._native")]
pub struct Runtime {
    settings: Arc<Settings>,
    context: PerProcess<Context>,
    listener: Py<PyAny>,
}

impl Runtime {
    pub fn call<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Settings) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let settings = self.settings.clone();
        call(self.context.get(|| settings.context()), self.listener.bind(py), move || work(&settings))
    }

    /// The same, within the limits of time and memory. A script's session keeps to those by itself.
    fn bounded<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&Settings) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        self.call(py, |settings| settings.bounded(|| work(settings)))
    }
}

fn all_entered(values: &Bound<PyDict>, crossing: &Object) -> PyResult<Map> {
    let entry = |(name, value): (Object, Object)| {
        let name: &str = name.extract()?;
        Ok((name.into(), entered(&value, name, crossing, 0)?))
    };
    values.iter().map(entry).collect()
}

pub fn leaving(value: Dynamic) -> Result<Leaving> {
    Leaving::of(&value, 0)
}

/// An entry of a manifest, as JSON, or a key as JSON with a mask, collections and statics.
#[derive(FromPyObject)]
enum Event<'py> {
    Uris(String),
    InMemory(String, Object<'py>, Bound<'py, PyDict>, Bound<'py, PyDict>),
}

fn in_memory(key: &str, mask: &Dynamic, collections: Map, statics: Map) -> Result<Listed> {
    let mut event = hosted::event(&json::parse(key)?, &Field::from_script(mask).within(|| "its mask")?)?;
    for (name, granules) in collections {
        let granules = Vec::<Dataset>::from_script(&granules).within(|| format!("collection `{name}`"))?;
        event = granules.iter().fold(event, |event, granule| event.with_collection(&name, granule));
    }
    for (name, given) in statics {
        event = match peek::<Dataset>(&given) {
            Some(fields) => event.with_statics(&name, &fields),
            None => event.with_static(&name, &Field::from_script(&given).within(|| format!("static `{name}`"))?)?,
        };
    }
    Ok(Listed::InMemory(event))
}

#[pymethods]
impl Runtime {
    #[new]
    fn new(flags: Vec<String>, listener: Py<PyAny>) -> PyResult<Self> {
        Ok(Self { settings: Settings::parse(&flags).map_err(raised)?.into(), context: PerProcess::new(), listener })
    }

    fn eval<'py>(&self, code: String, variables: &Bound<PyDict>, crossing: &Object<'py>) -> PyResult<Object<'py>> {
        let variables = all_entered(variables, crossing)?;
        let evaluate = |settings: &Settings| {
            let mut session = settings.open_session()?;
            variables.into_iter().for_each(|(name, value)| session.set(&name, value));
            session.run(&Source::new("<eval>", code), leaving)
        };
        self.call(crossing.py(), evaluate)?.into_python(crossing)
    }

    fn run<'py>(
        &self,
        path: PathBuf,
        args: &Bound<PyDict>,
        places: Vec<String>,
        crossing: &Object<'py>,
    ) -> PyResult<Object<'py>> {
        let args = all_entered(args, crossing)?;
        let run = move |settings: &Settings| {
            let source = Source::read(&path, LARGEST_SCRIPT)?;
            settings.sandboxed_session(&path, args, places)?.run(&source, leaving)
        };
        self.call(crossing.py(), run)?.into_python(crossing)
    }

    /// Gives the columns, and an exception for each event that failed.
    fn aggregate(
        &self,
        path: PathBuf,
        text: Option<String>,
        events: Option<Vec<Event>>,
        flags: Vec<String>,
        crossing: &Object,
    ) -> PyResult<(Columns, Vec<PyErr>)> {
        let listed = |event| match event {
            Event::Uris(entry) => json::parse(&entry).map(Listed::Uris).map_err(raised),
            Event::InMemory(key, mask, collections, statics) => {
                let mask = entered(&mask, "mask", crossing, 0)?;
                let event =
                    in_memory(&key, &mask, all_entered(&collections, crossing)?, all_entered(&statics, crossing)?);
                event.within(|| format!("event {key}")).map_err(raised)
            }
        };
        let listed = events.map(|events| events.into_iter().map(listed).collect()).transpose()?;
        let (table, failures) =
            self.bounded(crossing.py(), move |settings| settings.aggregate(&path, text, listed, &flags))?;
        let columns = table.columns.into_iter().map(|(name, values)| (name, Plan::from(values).into()));
        Ok((columns.collect(), failures.into_iter().map(raised).collect()))
    }

    /// Gives the summary, as JSON.
    fn ingest(&self, py: Python, flags: Vec<String>) -> PyResult<String> {
        self.bounded(py, move |settings| Ok(settings.ingest(&flags)?.to_string()))
    }

    /// Computes a window that is not empty into a new array, which is not counted against the memory limit.
    fn fill(
        &self,
        py: Python,
        cells: &Cells,
        window: Vec<Positions>,
        bytes: PyBuffer<u8>,
        stored: &str,
    ) -> PyResult<()> {
        let window = window_in(cells.plan().shape(), window).map_err(raised)?;
        let buffer = Buffer::new(bytes, stored, window.iter().map(|index| index.len()).collect())?;
        let output = Output { window, ..Output::of(cells.plan(), Blocks::Any) };
        self.bounded(py, move |_| {
            let paste = |_, block: &[_], given: Vec<_>| {
                buffer.write(block, &given[0]);
                Ok(())
            };
            exec::run(vec![output], paste, |_, _, ()| Ok(()))
        })
    }

    fn texts(&self, py: Python, cells: &Cells, window: Vec<Positions>) -> PyResult<Vec<String>> {
        let plan = cells.plan().clone();
        let window = window_in(plan.shape(), window).map_err(raised)?;
        self.bounded(py, move |_| Ok(plan.fetch(&window)?.scalars().map(|text| text.to_string()).collect()))
    }

    /// Has later calls refuse these borrowed arrays if they have changed.
    fn seal(&self, py: Python, arrays: Vec<PyRef<Cells>>) -> PyResult<()> {
        let plans = Vec::from_iter(arrays.iter().map(|cells| cells.plan().clone()));
        self.bounded(py, move |_| plans.iter().filter_map(source_of).try_for_each(Borrowed::seal))
    }

    /// Gives the plan, and for each part that only this process has, Python's own array or reader, or else its `Cells`.
    fn dump(&self, py: Python, cells: &Cells) -> PyResult<(Vec<u8>, Vec<Py<PyAny>>)> {
        let plan = cells.plan().clone();
        let (bytes, locals) = self.bounded(py, move |_| {
            let (graph, locals) = Graph::of(&[plan]);
            locals.iter().filter_map(source_of).try_for_each(Borrowed::check_all)?;
            Ok((postcard::to_stdvec(&graph).map_err(Error::new)?, locals))
        })?;
        let origin = |plan: Plan| {
            let own =
                source_of::<Borrowed>(&plan).map(|it| &it.origin).or(source_of::<Lazy>(&plan).map(|it| &it.origin));
            own.map_or_else(|| Py::new(py, Cells::from(plan.clone())).map(Py::into_any), |own| Ok(own.clone_ref(py)))
        };
        Ok((bytes, locals.into_iter().map(origin).collect::<PyResult<_>>()?))
    }

    fn load(&self, py: Python, bytes: Vec<u8>, locals: Vec<PyRef<Cells>>) -> PyResult<Cells> {
        let locals = Vec::from_iter(locals.iter().map(|cells| cells.plan().clone()));
        self.bounded(py, move |_| {
            let graph: Graph = postcard::from_bytes(&bytes).map_err(Error::new)?;

            Ok(graph.plans(&locals, |address| rhain_io::reopen(address, &Reach::default()))?.swap_remove(0).into())
        })
    }
}
