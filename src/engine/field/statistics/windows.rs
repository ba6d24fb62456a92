//! Rolling windows, and blocks of neighbouring cells.

use std::sync::Arc;

use super::apply::{Applied, Function, Inputs};
use crate::array::index::{Index, cells};
use crate::array::{DType, Scalar, Values};
use crate::base::{Result, bail, budget, error};
use crate::field::model::axis::{in_a_row, is_circular, is_in_degrees};
use crate::field::model::companions::is_measure;
use crate::field::model::edges::{Line, edges};
use crate::field::model::{Field, Labelled, Name, Variable, Variables};
use crate::field::verbs::compute::{binary, choose};
use crate::kernel::sweep::{Moving, Sweep};
use crate::kernel::{Binary, Reduction, Unary};
use crate::plan::steps::Role;
use crate::plan::{Groups, Plan};

#[derive(Clone, Debug)]
pub struct Rolling {
    pub widths: Vec<(Name, usize)>,
    /// Whether a window is labelled by its middle and not by its end.
    pub center: bool,
    /// The values below which a window's result is missing.
    pub min_periods: usize,
}

impl Rolling {
    pub fn dims(&self) -> Vec<Name> {
        self.widths.iter().map(|(dim, _)| dim.clone()).collect()
    }

    /// For each dimension that `field` has: its axis, and how far a window reaches behind its label and ahead of it.
    fn reaches(&self, field: &Field) -> Result<Vec<(usize, [usize; 2])>> {
        let widths: Vec<usize> = self.widths.iter().map(|(_, width)| *width).collect();
        if widths.is_empty() || !(1..=cells(&widths)).contains(&self.min_periods) {
            bail!("a window needs a width of 1 or more, as in #{{time: 5}}, and min_periods from 1 to that width");
        }
        let reach = |(dim, width): &(Name, usize)| {
            let ahead = if self.center { (width - 1) / 2 } else { 0 };
            Ok((field.axis_of(dim)?, [width - 1 - ahead, ahead]))
        };
        self.widths.iter().map(reach).collect()
    }

    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let reaches = self.reaches(field)?;
        reduction.check()?;
        let swept = |data: &Plan, reduction, least| {
            reaches.iter().try_fold(data.clone(), |data, &(axis, [behind, ahead])| {
                data.sweep(axis, Sweep::Rolling(Moving { reduction, behind, ahead, least }), data.dtype().float())
            })
        };
        let rolled = match reduction {
            Reduction::First | Reduction::Last => {
                return Err(error!("a rolling window has no first or last").help("use shift()"));
            }
            _ if reaches.len() == 1 => swept(field.data(), reduction, self.min_periods)?,
            _ => {
                let numbers = field.cast(DType::F64)?.without_meaning();
                let along_each = |of: &Field, reduction| swept(of.data(), reduction, 1).map(|it| numbers.with_data(it));
                let counts = along_each(&numbers.unary(Unary::NotNull)?, Reduction::Sum)?;
                let found = match reduction {
                    Reduction::Count => counts.clone(),
                    Reduction::Mean => binary(Binary::Divide, along_each(&numbers, Reduction::Sum)?, &counts)?,
                    Reduction::Sum | Reduction::Min | Reduction::Max => along_each(&numbers, reduction)?,
                    // The others cannot be taken along one dimension after another.
                    _ => {
                        let names: Vec<Name> = self.dims().iter().map(|dim| format!(" {dim}").into()).collect();
                        self.construct(&numbers, &names, 1, &Scalar::MISSING)?.reduce(reduction, &names)?
                    }
                };
                let has_enough = binary(Binary::GreaterOrEqual, counts, self.min_periods as f64)?;
                found.keep_where(has_enough, f64::NAN)?.data().cast(field.dtype().float())?
            }
        };
        field.after(reduction, &self.dims(), field.with_data(rolled))
    }

    /// Every `stride`th window, along the new last dimensions `names`. Beyond an end it holds `fill`.
    pub fn construct(&self, field: &Field, names: &[Name], stride: usize, fill: &Scalar) -> Result<Field> {
        let reaches = self.reaches(field)?;
        if names.len() != reaches.len() || stride == 0 {
            bail!("windows need a name for each of their {} dimension(s), and a stride of 1 or more", reaches.len());
        }
        let mut variable = field.variable.clone();
        let mut coords = (*field.coords).clone();
        for (((dim, width), (_, [behind, ahead])), name) in self.widths.iter().zip(reaches).zip(names) {
            let len = field.size_of(dim)?;
            budget::reserve(len.saturating_add(*width).saturating_mul(32))?;
            let sources: Vec<_> =
                (0..behind + len + ahead).map(|at| at.checked_sub(behind).filter(|at| *at < len)).collect();
            let axis = variable.axis_of(dim).unwrap_or(0);
            let rows =
                variable.data.gathered(axis, &sources, fill)?.rows(axis, [len.div_ceil(stride), *width], stride)?;
            let mut dims = variable.dims.to_vec();
            dims.insert(axis + 1, name.clone());
            variable = Variable::new(dims, rows)?.with_attrs(variable.attrs.clone());
            for coord in coords.values_mut() {
                *coord = coord.take_labels(dim, &(0..len).step_by(stride).collect())?;
                if stride > 1 && coord.has_dim(dim) && matches!(coord.dtype(), DType::Time(_)) {
                    coord.mark_windows();
                }
            }
        }
        Ok(Field::new(field.name.clone(), variable.arranged([field.dims(), names].concat())?, &Arc::new(coords)))
    }

    /// A user's function of each window. As in xarray, one that reaches past an end is filled with missing values.
    pub fn apply(&self, field: &Field, function: Function) -> Result<Applied> {
        let mut padded = field.data().clone();
        let mut roles = Vec::new();
        for (axis, [behind, ahead]) in self.reaches(field)? {
            padded = padded.padded(axis, [behind, ahead])?;
            roles.push((axis, Role::Moving { width: behind + 1 + ahead, least: self.min_periods }));
        }
        function.on(Inputs::grouped(field, padded, field.dims(), roles, field.coords.clone())?)
    }
}

/// What becomes of the cells that do not fill a last block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    Exact,
    Trim,
    Pad,
}

#[derive(Clone, Debug)]
pub struct Coarsen {
    pub widths: Vec<(Name, usize)>,
    pub boundary: Boundary,
}

impl Coarsen {
    fn groups(&self, variable: &Variable) -> Result<Groups> {
        let mut groups = Groups::none(variable.dims.len());
        for (dim, width) in &self.widths {
            let Some(axis) = variable.axis_of(dim) else { continue };
            let len = variable.shape()[axis];
            let count = match self.boundary {
                _ if *width == 0 => bail!("a block needs a width of 1 or more"),
                Boundary::Exact if !len.is_multiple_of(*width) => {
                    let help = "pass #{boundary: \"trim\"} to drop the rest, or \"pad\" to keep a short block";
                    return Err(error!("{len} positions along `{dim}` do not divide into blocks of {width}").help(help));
                }
                Boundary::Pad => len.div_ceil(*width),
                _ => len / width,
            };
            groups = groups
                .along(axis, (0..count).map(|nth| Index::Span(nth * width..len.min((nth + 1) * width))).collect());
        }
        Ok(groups)
    }

    fn reduced(&self, variable: &Variable, reduction: Reduction) -> Result<Variable> {
        Ok(variable.with_data(variable.data.reduce(reduction, self.groups(variable)?)?))
    }

    fn dims_of(&self, field: &Field) -> Vec<Name> {
        self.widths.iter().map(|(dim, _)| dim.clone()).filter(|dim| field.variable.has_dim(dim)).collect()
    }

    pub fn reduce(&self, field: &Field, reduction: Reduction) -> Result<Field> {
        let coords = self.coords_of(field)?;
        let variable = field.reduced_variable(reduction, self.groups(&field.variable)?, &self.dims_of(field))?;
        Ok(Field::new(field.name.clone(), variable, &coords))
    }

    /// A user's function of each block. As in xarray, a short block is filled with missing values.
    pub fn apply(&self, field: &Field, function: Function) -> Result<Applied> {
        let groups = self.groups(&field.variable)?;
        let mut data = field.data().clone();
        let mut roles = Vec::new();
        for (axis, width) in self.widths.iter().filter_map(|(dim, width)| Some((field.variable.axis_of(dim)?, width))) {
            let count = groups.along_axis(axis).len();
            data = data.padded(axis, [0, (count * width).saturating_sub(field.shape()[axis])])?;
            let members = (0..count).map(|nth| Index::Span(nth * width..(nth + 1) * width)).collect();
            roles.push((axis, Role::Groups { members, least: None }));
        }
        function.on(Inputs::grouped(field, data, field.dims(), roles, self.coords_of(field)?)?)
    }

    /// Coordinates become the mean of each block, and its cell holds those of its members.
    fn coords_of(&self, field: &Field) -> Result<Arc<Variables>> {
        let dims = self.dims_of(field);
        let mut coords = Variables::new();
        for (name, coord) in field.coords.iter() {
            let coarse = match coord.dims.len() {
                _ if !dims.iter().any(|dim| coord.has_dim(dim)) => coord.clone(),
                _ if coord.dtype() == DType::Text => continue,
                _ if is_measure(coord) => self.reduced(coord, Reduction::Sum)?,
                1 if is_in_degrees(name, coord) => self.axis(name, coord)?,
                _ if is_circular(name, coord) => self.longitudes(coord)?,
                _ => self.reduced(&coord.by_period()?, Reduction::Mean)?,
            };
            coords.insert(name.clone(), coarse);
        }
        Ok(Arc::new(coords))
    }

    fn axis(&self, name: &str, coord: &Variable) -> Result<Variable> {
        let is_circular = is_circular(name, coord);
        let labels = coord.data.load()?.to_f64()?;
        let in_row = if is_circular { in_a_row(&labels) } else { labels.clone() };
        let of_blocks = |numbers: Vec<f64>, reduction| {
            self.reduced(&coord.with_data(Values::vector(numbers).into()), reduction)?.data.load()?.to_f64()
        };
        // Each block keeps the convention of its first label.
        let turns =
            of_blocks(labels.iter().zip(&in_row).map(|(own, in_row)| own - in_row).collect(), Reduction::First)?;
        let turned = |numbers: Vec<f64>| numbers.iter().zip(&turns).map(|(it, turns)| it + turns).collect::<Vec<_>>();
        let mut coarse = match in_row == labels {
            true => self.reduced(coord, Reduction::Mean)?,
            false => coord.with_data(Values::vector(turned(of_blocks(in_row, Reduction::Mean)?)).into()),
        };
        if let Some(cells) = edges(coord, Line::of(name, coord))? {
            let (lows, highs) = cells.into_iter().unzip();
            let [lows, highs] = [of_blocks(lows, Reduction::Min)?, of_blocks(highs, Reduction::Max)?].map(turned);
            coarse = coarse.with_edges(name, &lows.into_iter().zip(highs).collect::<Vec<_>>())?;
        }
        Ok(coarse)
    }

    /// On two dimensions. A block that holds the seam gets the mean direction.
    fn longitudes(&self, coord: &Variable) -> Result<Variable> {
        let degrees = Field::from(coord.clone()).without_meaning();
        let of_blocks = |field: &Field, reduction| self.reduced(&field.variable, reduction).map(Field::from);
        let mean_of = |part| of_blocks(&degrees.unary(Unary::Radians)?.unary(part)?, Reduction::Mean);
        let direction = binary(Binary::Atan2, mean_of(Unary::Sin)?, mean_of(Unary::Cos)?)?.unary(Unary::Degrees)?;
        let least = of_blocks(&degrees, Reduction::Min)?;
        let eastward = binary(Binary::Modulo, binary(Binary::Subtract, direction, &least)?, 360.0)?;
        let width = binary(Binary::Subtract, of_blocks(&degrees, Reduction::Max)?, &least)?;
        let at_seam = binary(Binary::Add, least, eastward)?;
        let means = choose(binary(Binary::Greater, width, 180.0)?, at_seam, of_blocks(&degrees, Reduction::Mean)?)?;
        Ok(coord.with_data(means.variable.data))
    }
}
