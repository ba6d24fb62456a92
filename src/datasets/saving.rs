//! What the sources of a process tell of the steps of a dataset that it saves.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::catalog::Stored;
use super::materialize::set_of;
use super::period::Period;
use super::template::Template;
use super::units;
use crate::array::time::Time;
use crate::base::{Result, error};
use crate::field::Dataset;

/// The attribute that lists the steps which exports leave out. See `stdlib/bins.rhai`.
const INCOMPLETE: &str = "incomplete_steps";

/// The type of `times`: that of a source which has the same steps, or else what their spacing shows.
pub fn period_type_of(times: &[Time], sources: &[Stored]) -> Result<String> {
    let type_of = |source: &Stored| source.text("period_type").map(str::to_owned);
    let spaced = Period::of_steps(times).map(|period| period.to_string());
    // One step, or a few chosen ones, are the source's own, unless each could also start a longer period.
    let could_start =
        |time: &Time| [Period::Weekly, Period::Dekadal].iter().any(|it| it.start_of(*time).is_ok_and(|it| it == *time));
    let is_even = times.len() > 1
        && times.windows(3).all(|it| it[1].micros() - it[0].micros() == it[2].micros() - it[1].micros());
    let are_chosen = !is_even && !times.iter().all(could_start);
    let holds = |source: &&Stored| set_of(times).is_subset(&set_of(&source.periods));
    let same = sources.iter().find(|source| source.periods == times).and_then(type_of);
    same.or(spaced).or_else(|| sources.iter().filter(|_| are_chosen).find(holds).and_then(type_of)).ok_or_else(|| {
        error!("the data's times do not show what period each step stands for")
            .help("give the option period_type, as in #{period_type: \"monthly\"}")
    })
}

/// Lists the steps for which a source with shorter periods has only some of those, unless the process has done so.
pub fn mark_incomplete(dataset: &mut Dataset, period: Period, starts: &[Time], sources: &[Stored]) -> Result<()> {
    let mut short = BTreeSet::new();
    for source in sources {
        let Some(own) = source.named_period().filter(|own| *own < period) else { continue };
        let held = set_of(&source.periods);
        for start in starts {
            let needed = own.range(own.start_of(*start)?, period.next(*start)?.plus(-1)?)?;
            let count = needed.iter().filter(|it| held.contains(&it.micros())).count();
            short.extend((0 < count && count < needed.len()).then(|| Period::Hourly.id(*start)));
        }
    }
    let list = Vec::from_iter(short).join(" ");
    for variable in Arc::make_mut(&mut dataset.variables).values_mut().filter(|_| !list.is_empty()) {
        Arc::make_mut(&mut variable.attrs).entry(INCOMPLETE.to_owned()).or_insert(list.as_str().into());
    }
    Ok(())
}

/// A result for a dataset that has a `template`: of its period type, and with its variable in its units.
pub fn as_described(dataset: Dataset, template: &Template, period_type: &str, times: &[Time]) -> Result<Dataset> {
    let Template { id, variable, period, entry, .. } = template;
    let stated = entry["period_type"].as_str().unwrap_or_default();
    if !stated.eq_ignore_ascii_case(period_type) {
        return Err(error!("the template of `{id}` is {stated}, and the result is {period_type}"));
    }
    let names = Vec::from_iter(dataset.names());
    let given = if let [only] = names[..] { only } else { variable.as_str() };
    let mut own = dataset.field(given)?;
    if let Some(units) = entry["units"].as_str() {
        own = units::converted(&own, units, *period, times)?.unwrap_or(own);
    }
    Arc::make_mut(&mut own.variable.attrs).extend(template.stated(&["units", "standard_name", "cell_methods"]));
    let mut described = dataset.clone();
    let variables = Arc::make_mut(&mut described.variables);
    variables.shift_remove(given);
    variables.shift_insert(0, variable.as_str().into(), own.variable);
    Ok(described)
}
