//! How fields and datasets print. A summary reads no values.

use std::fmt::{self, Display, Formatter};

use super::dataset::Dataset;
use super::field::Field;
use super::labelled::Labelled;
use super::variable::Variable;
use crate::array::time::format_duration;
use crate::array::{DType, Scalar, Values};
use crate::base::memory::Bytes;

/// Values in memory are shown if they are this few.
const FEW: usize = 60;
const MOST_IN_A_ROW: usize = 12;

pub fn is_small(variable: &Variable) -> bool {
    variable.data.cells() <= FEW
}

/// In one line if they are few, and else row by row.
fn listed(values: &Values) -> String {
    let all: Vec<String> = values.scalars().map(|value| short(&value)).collect();
    let row = values.shape().last().filter(|_| all.len() > MOST_IN_A_ROW).map_or(usize::MAX, |len| *len);
    let rows = all.chunks(row).flat_map(|row| row.chunks(MOST_IN_A_ROW));
    rows.map(|row| row.join(", ")).collect::<Vec<_>>().join(",\n          ")
}

/// Seven digits, which is what float32 holds and an eye takes in.
fn short(scalar: &Scalar) -> String {
    match scalar {
        Scalar::Float(number) if number.is_finite() => {
            let rounded: f64 = format!("{number:.6e}").parse().unwrap_or(*number);
            Scalar::Float(rounded).to_string().trim_end_matches(".0").to_owned()
        }
        Scalar::Time(time) => time.to_string().trim_end_matches("T00:00:00").to_owned(),
        other => other.to_string(),
    }
}

/// The step of evenly spaced labels, or the calendar of times.
fn spacing(labels: &Values) -> Option<String> {
    if let DType::Time(calendar) = labels.dtype() {
        let mut steps = labels.cells::<i64>().windows(2).map(|pair| pair[1].saturating_sub(pair[0]));
        let even = steps.next().filter(|first| steps.all(|step| step == *first));
        return Some(format!(
            "{}{calendar} calendar",
            even.map_or(String::new(), |step| format!("every {}, ", format_duration(step)))
        ));
    }
    let numbers = labels.to_f64().ok().filter(|numbers| numbers.len() > 2)?;
    let step = (numbers[numbers.len() - 1] - numbers[0]) / (numbers.len() - 1) as f64;
    let even = numbers.windows(2).all(|pair| (pair[1] - pair[0] - step).abs() <= 0.01 * step.abs());
    even.then(|| format!("every {}", short(&Scalar::Float(step.abs()))))
}

fn write_grid(f: &mut Formatter<'_>, grid: &impl Labelled) -> fmt::Result {
    let sizes = grid.sizes();
    let width = sizes.keys().chain(grid.coords().keys()).map(|name| name.chars().count()).max().unwrap_or(0);
    let digits = sizes.values().max().map_or(1, |len| len.to_string().len());
    for (dim, len) in &sizes {
        write!(f, "\n  {dim:width$}  {len:>digits$}")?;
        if let Some(labels) = grid.labels(dim).and_then(|labels| labels.data.loaded()).filter(|_| *len > 0) {
            write!(f, "  {} .. {}", short(&labels.get(0)), short(&labels.get(len - 1)))?;
            spacing(labels).map_or(Ok(()), |spacing| write!(f, "  ({spacing})"))?;
        }
    }
    for (name, coord) in grid.coords().iter().filter(|(name, _)| grid.labels(name).is_none()) {
        match coord.data.loaded().filter(|_| coord.dims.is_empty()) {
            Some(value) => write!(f, "\n  {name:width$}  = {}", short(&value.get(0)))?,
            None => write!(f, "\n  {name:width$}  on ({})", coord.dims.join(", "))?,
        }
    }
    Ok(())
}

/// The long name, the units and the type.
fn meaning(variable: &Variable) -> String {
    let title = variable.text_attr("long_name").or(variable.text_attr("standard_name")).map(str::to_owned);
    let units = variable.text_attr("units").map(|units| format!("[{units}]"));
    let words: Vec<String> = title.into_iter().chain(units).collect();
    let words = words.join(" ").replace(char::is_control, " ");
    if words.is_empty() { variable.dtype().to_string() } else { format!("{words}, {}", variable.dtype()) }
}

fn bytes(variable: &Variable) -> usize {
    variable.data.cells().saturating_mul(variable.dtype().size())
}

impl Display for Field {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Field{}: {}",
            self.name().map_or(String::new(), |name| format!(" {name}")),
            meaning(&self.variable)
        )?;
        write_grid(f, self)?;
        match self.data().loaded() {
            Some(values) if values.len() <= FEW => write!(f, "\n  values: {}", listed(values)),
            Some(_) => write!(f, "\n  {} in memory", Bytes(bytes(&self.variable))),
            None => write!(f, "\n  lazy, {} if loaded: {}", Bytes(bytes(&self.variable)), self.data().lineage()),
        }
    }
}

impl Display for Dataset {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let total = self.variables.values().map(bytes).fold(0, usize::saturating_add);
        write!(f, "Dataset, {} if loaded", Bytes(total))?;
        write_grid(f, self)?;
        let heads: Vec<String> =
            self.variables.iter().map(|(name, variable)| format!("{name} ({})", variable.dims.join(", "))).collect();
        let width = heads.iter().map(|head| head.chars().count()).max().unwrap_or(0);
        f.write_str("\nVariables")?;
        for (head, variable) in heads.iter().zip(self.variables.values()) {
            write!(f, "\n  {head:width$}  {}", meaning(variable))?;
            if let Some(values) = variable.data.loaded().filter(|_| self.variables.values().all(is_small)) {
                write!(f, "\n          {}", listed(values))?;
            }
        }
        Ok(())
    }
}
