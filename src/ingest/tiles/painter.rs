//! The dataset of some steps on the whole grid.

use std::collections::HashMap;

use super::assembly::Assembly;
use super::canvas::Canvas;
use super::makeup::{Makeup, Piece};
use super::mosaic::{Layer, Mosaic, Overlap, Role};
use super::region::span_of;
use crate::array::index::Index;
use crate::base::{Result, Within, bail, error, listing, pool};
use crate::field::crs::check_same_system;
use crate::field::{DType, Dataset, Field, Labelled, Name, Plan, Scalar, Values, Variable, Variables, combine};
use crate::io::appender::{Part, Region, members};
use crate::io::cf::Coding;
use crate::kernel::{Op, Unary};

pub struct Step {
    pub key: i64,
    pub label: Scalar,
    pub stored_at: Option<usize>,
    pub makeup: Makeup,
}

pub struct Painter<'a> {
    assembly: &'a Assembly<'a>,
    /// What every piece is like.
    model: &'a Part,
    canvas: &'a Canvas,
    pieces: &'a [Piece],
    /// The variables without steps, on the whole grid.
    fixed: Variables,
}

/// Whole numbers cannot be missing, so on a grid they become floats that hold them all.
fn as_floats(variable: &Variable) -> Result<Plan> {
    let is_narrow = Coding::as_read(variable).is_some_and(|coding| coding.stored.size() <= 2);
    match variable.dtype() {
        DType::Int if !is_narrow => Plan::elementwise(Op::Unary(Unary::ToExactFloat), &[&variable.data]),
        DType::Int | DType::Bool => variable.data.cast(DType::F32),
        _ => Ok(variable.data.clone()),
    }
}

impl<'a> Painter<'a> {
    pub fn new(assembly: &'a Assembly<'a>, model: &'a Part, canvas: &'a Canvas, pieces: &'a [Piece]) -> Result<Self> {
        let mut painter = Self { assembly, model, canvas, pieces, fixed: Variables::new() };
        combine::check_all_state_meaning(pieces.iter().map(|piece| (piece.part.name.as_str(), &piece.part.dataset)))?;
        pool::map(pieces, |piece| {
            painter.check(&piece.part.dataset).within(|| format!("{} does not match {}", piece.part.name, model.name))
        })?;
        for (name, variable) in members(&model.dataset).filter(|(_, variable)| !variable.has_dim(assembly.dim)) {
            let whole = match canvas.labels.get(name) {
                Some(labels) => Some(labels.clone()),
                None => painter.fixed_variable(name, variable).within(|| format!("variable `{name}`"))?,
            };
            painter.fixed.extend(whole.map(|whole| (name.clone(), whole)));
        }
        Ok(painter)
    }

    fn check(&self, piece: &Dataset) -> Result<()> {
        let model = &self.model.dataset;
        check_same_system(&*model.grid_coords()?, &*piece.grid_coords()?)?;
        let lacking = |from: &Dataset, of: &Dataset| {
            let counts = |name: &Name, it: &Variable| {
                it.has_dim(self.assembly.dim) || !of.is_auxiliary(&Field::from(it.clone()).named(name))
            };
            members(of).find(|(name, it)| from.member(name).is_none() && counts(name, it)).map(|(name, _)| name.clone())
        };
        if let Some(name) = lacking(piece, model).or_else(|| lacking(model, piece)) {
            return Err(
                error!("only one of them has the variable `{name}`").help("every piece needs the same variables")
            );
        }
        for (name, ours) in members(model).filter(|(name, _)| !self.canvas.labels.contains_key(*name)) {
            let Some(theirs) = piece.member(name) else { continue };
            let is_alike = |(dim, len): (Name, usize)| {
                let may_differ = *dim == *self.assembly.dim || self.canvas.labels.contains_key(&dim);
                theirs.axis_of(&dim).is_some_and(|axis| may_differ || theirs.shape()[axis] == len)
            };
            if ours.dims.len() != theirs.dims.len() || !ours.sizes().all(is_alike) {
                bail!(
                    "`{name}` lies on ({}) as {:?}, against ({}) as {:?}",
                    listing(&*theirs.dims),
                    theirs.shape(),
                    listing(&*ours.dims),
                    ours.shape()
                );
            }
            ours.dtype()
                .common(theirs.dtype())
                .and(ours.check_same_meaning(theirs))
                .within(|| format!("variable `{name}`"))?;
        }
        Ok(())
    }

    /// That of `variable` on the whole grid, for this many `steps`.
    fn shape_of(&self, variable: &Variable, steps: usize) -> Vec<usize> {
        let len = |(dim, len): (Name, usize)| match self.canvas.labels.get(&dim) {
            Some(labels) => labels.shape()[0],
            None if *dim == *self.assembly.dim => steps,
            None => len,
        };
        variable.sizes().map(len).collect()
    }

    fn layer<'l>(
        &self,
        role: Role,
        name: &'l str,
        region: &Region,
        dims: &[Name],
        shape: &[usize],
        cells: Option<Plan>,
    ) -> Layer<'l> {
        Layer {
            role,
            name,
            spans: dims.iter().zip(shape).map(|(dim, len)| span_of(region, dim, *len)).collect(),
            cells,
        }
    }

    /// It is written once, so it must be known on all of the grid. What only describes the grid is left out if it is not.
    fn fixed_variable(&self, name: &Name, model: &Variable) -> Result<Option<Variable>> {
        let shape = self.shape_of(model, 0);
        let Assembly { stored, declared, .. } = self.assembly;
        let fitted = |held: &Variable| held.arranged(model.dims.clone()).ok().filter(|held| held.shape() == shape);
        let known = [Some(*stored), declared.and_then(|it| it.dataset())]
            .into_iter()
            .flatten()
            .find_map(|it| fitted(it.member(name)?));
        let whole = match known {
            Some(known) => known.data,
            None => {
                let mut layers = HashMap::new();
                for Piece { part, region, .. } in self.pieces {
                    let Some(own) = part.dataset.member(name) else { continue };
                    let cells = Some(own.arranged(model.dims.clone())?.data);
                    let layer = self.layer(Role::New, &part.name, region, &model.dims, &shape, cells);
                    layers.entry(layer.spans.clone()).or_insert(layer);
                }
                let overlap = Overlap::Equal;
                let mut mosaic =
                    Mosaic { name, shape, dtype: model.dtype(), overlap, clash: None, has_empty_cells: false };
                let whole = mosaic.of(&Vec::from_iter(layers.values()))?;
                if mosaic.has_empty_cells {
                    let error = error!("it has no steps, so it is written once, and the pieces do not have all of it");
                    let is_spare = self.model.dataset.is_auxiliary(&Field::from(model.clone()).named(name));
                    return if is_spare {
                        Ok(None)
                    } else {
                        Err(error.help("give the option `grid` a file that has all of it, or drop it in read_dataset"))
                    };
                }
                whole
            }
        };
        let whole = Variable { data: whole, bounds: None, cut: None, ..model.clone() };
        let whole = if whole.data.cells() <= 1 << 22 { whole.loaded()? } else { whole };
        let check = |Piece { part, region, .. }: &Piece| {
            let held = region
                .iter()
                .try_fold(whole.clone(), |it, (dim, [start, end])| it.take(dim, &Index::Span(*start..*end)))?;
            match part.dataset.member(name).map(|own| self.model.dataset.agrees(name, &held, own)).transpose()? {
                Some(false) => {
                    Err(error!("it has no steps, so it is written once, and its values in {} differ", part.name)
                        .help("drop it in read_dataset, or give it the dimension of steps with expand_dims()"))
                }
                _ => Ok(()),
            }
        };
        pool::map(self.pieces, check).map(|_| Some(whole.clone()))
    }

    /// The inner error says why pieces clash.
    fn stepped_variable(&self, name: &Name, model: &Variable, steps: &[&Step]) -> Result<Result<Variable>> {
        let Assembly { dim, stored, rules, .. } = self.assembly;
        let Makeup { new, kept, withdrawn, .. } = &steps[0].makeup;
        let shape = self.shape_of(model, steps.len());
        let is_on_grid = model.dims.iter().any(|dim| self.canvas.labels.contains_key(dim));
        let cells_of = |variable: &Variable, at: Index| {
            let taken = variable.take(dim, &at)?.arranged(model.dims.clone())?;
            if is_on_grid {
                as_floats(&Variable { encoding: variable.encoding.clone(), ..taken })
            } else {
                Ok(taken.data)
            }
        };
        let mut layers = Vec::new();
        for (place, (nth, _)) in new.iter().enumerate() {
            let Piece { part, region, .. } = &self.pieces[*nth];
            let at = || steps.iter().map(|step| step.makeup.new[place].1).collect();
            let cells = part.dataset.member(name).map(|own| cells_of(own, at())).transpose()?;
            let cells = cells.map(|cells| cells.named(part.name.as_str()));
            layers.push(self.layer(Role::New, &part.name, region, &model.dims, &shape, cells));
        }
        let at: Option<Index> = steps.iter().map(|step| step.stored_at).collect();
        let held = stored.member(name).zip(at).map(|(held, at)| cells_of(held, at)).transpose()?;
        if held.as_ref().is_some_and(|held| held.shape() != shape) {
            bail!("it has another shape in the store");
        }
        // Pieces that lie apart on the grid may share a variable that lacks some of its dimensions. A corrected one is right.
        let regions = new
            .iter()
            .map(|(nth, _)| &self.pieces[*nth].region)
            .chain(kept.iter().chain(withdrawn).map(|it| &it.region));
        let is_shared = !is_on_grid || regions.flat_map(Region::keys).any(|dim| !model.has_dim(dim));
        let earlier =
            |placed: &'_ super::ledger::Placed| match placed.source.is_empty() || is_shared && !withdrawn.is_empty() {
                true => Role::Ground,
                false => Role::Kept,
            };
        layers.extend(
            kept.iter().map(|it| self.layer(earlier(it), &it.source, &it.region, &model.dims, &shape, held.clone())),
        );
        let holes = withdrawn.iter().filter(|_| !is_shared);
        layers.extend(holes.map(|it| self.layer(Role::Withdrawn, &it.source, &it.region, &model.dims, &shape, None)));
        let overlap = match rules.overlap {
            Some(overlap) if is_shared && !overlap.builds_on_stored() => Overlap::Combined(crate::plan::Reduction::Max),
            overlap => overlap.unwrap_or(Overlap::Equal),
        };
        let dtype = if is_on_grid { as_floats(model)?.dtype() } else { model.dtype() };
        let mut mosaic = Mosaic { name, shape, dtype, overlap, clash: None, has_empty_cells: false };
        let data = mosaic.of(&Vec::from_iter(&layers))?;
        Ok(mosaic.clash.map_or_else(|| Ok(model.with_data(data)), Err))
    }

    /// `steps` are made of the same pieces. The inner error says why those clash.
    pub fn paint(&self, steps: &[&Step]) -> Result<Result<Part>> {
        let Makeup { new, refusal, .. } = &steps[0].makeup;
        if let Some(refusal) = refusal {
            return Ok(Err(refusal.clone()));
        }
        let (model, dim) = (&self.model.dataset, self.assembly.dim);
        let mut homes = [Variables::new(), Variables::new()];
        for (name, variable) in members(model) {
            let whole = match variable.has_dim(dim) {
                true if **name == *dim => {
                    let labels = Values::from_scalars(
                        &[steps.len()],
                        &Vec::from_iter(steps.iter().map(|step| step.label.clone())),
                    )?;
                    Some(Variable { data: labels.into(), bounds: None, cut: None, ..variable.clone() })
                }
                true => match self.stepped_variable(name, variable, steps).within(|| format!("variable `{name}`"))? {
                    Ok(whole) => Some(whole),
                    Err(clash) => return Ok(Err(clash)),
                },
                false => self.fixed.get(name).cloned(),
            };
            homes[usize::from(model.coords.contains_key(name))].extend(whole.map(|whole| (name.clone(), whole)));
        }
        let [variables, coords] = homes;
        let parts = || new.iter().map(|(nth, _)| &self.pieces[*nth].part);
        let name = if new.is_empty() { "the grid".to_owned() } else { listing(parts().map(|part| &part.name)) };
        let inputs = indexmap::IndexSet::<usize>::from_iter(parts().map(|part| part.inputs[0])).into_iter().collect();
        Ok(Ok(Part { name, dataset: Dataset::new(variables, coords, model.attrs.clone())?, inputs }))
    }
}
