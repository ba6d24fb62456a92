//! The cells of a notebook, which keep their variables and functions.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use rhai::Dynamic;
use rhain_engine::base::error;
use rhain_engine::field::{Dataset, Field};
use rhain_script::convert::peek;
use rhain_script::{Session, show};

use crate::call::raised;
use crate::crossing::entered;
use crate::runtime::{Runtime, leaving};

struct State {
    session: Session,
    /// What each of the notebook's own variables was when it was last given.
    given: HashMap<String, Dynamic>,
}

#[pyclass(frozen, module = "rhain._native")]
pub struct Notebook {
    runtime: Py<Runtime>,
    state: Arc<Mutex<State>>,
}

fn is_same(a: &Dynamic, b: &Dynamic) -> bool {
    if let (Some(a), Some(b)) = (peek::<Field>(a), peek::<Field>(b)) {
        let same_words = a.name == b.name && a.dims() == b.dims() && Arc::ptr_eq(&a.variable.attrs, &b.variable.attrs);
        return same_words && a.data().id() == b.data().id() && Arc::ptr_eq(&a.coords, &b.coords);
    }
    if let (Some(a), Some(b)) = (peek::<Dataset>(a), peek::<Dataset>(b)) {
        return Arc::ptr_eq(&a.variables, &b.variables) && Arc::ptr_eq(&a.attrs, &b.attrs);
    }
    show::code(a).is_ok_and(|a| show::code(b).is_ok_and(|b| a == b))
}

fn busy() -> rhain_engine::base::Error {
    error!("an earlier cell is still running")
}

#[pymethods]
impl Notebook {
    #[new]
    fn new(py: Python, runtime: Py<Runtime>) -> PyResult<Self> {
        let session = runtime.get().call(py, |settings| settings.open_session())?;
        Ok(Self { runtime, state: Arc::new(Mutex::new(State { session, given: HashMap::new() })) })
    }

    /// Whether a cell has given the variable its value.
    fn owns(&self, name: &str) -> PyResult<bool> {
        let state = self.state.try_lock().ok_or_else(busy).map_err(raised)?;
        let is_given = |value: &Dynamic| state.given.get(name).is_some_and(|given| is_same(given, value));
        Ok(state.session.variable(name).is_some_and(|value| !is_given(&value)))
    }

    fn run<'py>(
        &self,
        code: String,
        variables: &Bound<PyDict>,
        crossing: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // A word of the cell may name something by chance, such as a module. That matters only if the cell needs it.
        let mut offered = Vec::new();
        for (name, value) in variables {
            let name: String = name.extract()?;
            match entered(&value, &name, crossing, 0) {
                Err(stop) if !stop.is_instance_of::<PyException>(crossing.py()) => return Err(stop),
                outcome => offered.push((name, outcome.map_err(|refusal| refusal.to_string()))),
            }
        }
        let state = self.state.clone();
        let outcome = self.runtime.get().call(crossing.py(), move |_| {
            let State { session, given } = &mut *state.try_lock().ok_or_else(busy)?;
            let mut refusals = Vec::new();
            for (name, outcome) in offered {
                match outcome {
                    Ok(value) => {
                        session.set(&name, value.clone());
                        given.insert(name, value);
                    }
                    Err(refusal) => {
                        session.unset(&name);
                        refusals.push((format!("`{name}`"), refusal));
                    }
                }
            }
            session.run_next("cells", &code, leaving).map_err(|failure| {
                let related = Vec::from_iter(refusals.iter().filter(|(name, _)| failure.to_string().contains(name)));
                related.into_iter().fold(failure, |failure, (_, refusal)| failure.help(refusal))
            })
        });
        outcome?.into_python(crossing)
    }
}
