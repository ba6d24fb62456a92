//! The loop over an event's steps. Only the chunks under a footprint are read, unless a script is to see the field.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::rc::Rc;

use rhai::Dynamic;

use super::gaps::Holes;
use super::prepared::{Prepared, Quantity};
use super::reducer::Measure;
use super::shown::Shown;
use super::spatial::Levels;
use crate::array::index::{Index, whole};
use crate::base::unix;
use crate::base::{Error, Result, Within, budget, error};
use crate::events::config::{AREAS, Capability, Region, Spatial, Spec};
use crate::events::input::{Footprint, Tiles, Window};
use crate::exec::{Wanted, gather_chunks};
use crate::field::{DType, Field, Labelled, Scalar, Values};
use crate::kernel::{Reduction, Unary};
use crate::plan::StoredChunk;
use crate::script::convert::{FromScript, IntoScript};
use crate::script::{Hook, Host};

/// Remote chunks are requested for this many cells' worth of steps at once.
const CELLS_AHEAD: usize = 1 << 19;

/// A mask provider's result for one step.
struct Cover {
    footprint: Footprint,
    /// As scripts see it.
    field: OnceCell<Field>,
}

/// What an attribute's steps come to.
#[derive(Default)]
pub struct Measured {
    /// Those that count.
    pub steps: Vec<(usize, Measure)>,
    pub holes: Holes,
}

/// What one step needs.
struct StepReads {
    number: usize,
    /// For each spec, unless its trigger skips the step.
    covers: Vec<Option<Rc<Cover>>>,
    /// For each quantity.
    windows: Vec<Vec<Window>>,
}

impl Prepared<'_> {
    pub fn is_remote(&self) -> bool {
        self.quantities.iter().any(|quantity| quantity.field.data().is_remote())
    }

    /// Fetches the chunk indexes of the event's granules, by locating one cell of each day.
    pub fn fetch_indexes(&self) -> Result<()> {
        let times = &self.mask.times;
        let width = self.mask.shape()[1];
        let mut wanted = Wanted::default();
        for step in (0..times.len()).filter(|&step| step == 0 || times[step].date() != times[step - 1].date()).take(16)
        {
            let Some(&cell) = self.mask.footprint(step)?.cells.first() else { continue };
            let window = [cell / width, cell % width].map(|at| at..at + 1);
            self.quantities
                .iter()
                .for_each(|quantity| wanted.add(quantity.field.data(), &within(quantity, step, &window)));
        }
        wanted.locate();
        Ok(())
    }

    fn all_admitted(&self) -> Result<Vec<Vec<bool>>> {
        self.specs.iter().map(|spec| self.admitted(spec).within(|| naming(spec))).collect()
    }

    /// Adds the chunks that measuring would decode.
    pub fn gather_chunks(&self, chunks: &mut HashSet<StoredChunk>) -> Result<()> {
        let admitted = self.all_admitted()?;
        for step in 0..self.mask.times.len() {
            for (quantity, windows) in self.quantities.iter().zip(self.reads_at(step, &admitted)?.windows) {
                windows.iter().try_for_each(|window| {
                    gather_chunks(quantity.field.data(), &within(quantity, step, window), chunks)
                })?;
            }
        }
        Ok(())
    }

    /// For each spec.
    pub fn measure(&self) -> Result<Vec<Measured>> {
        let specs = self.specs;
        let admitted = self.all_admitted()?;
        if specs.is_empty() {
            return Ok(Vec::new());
        }
        let is_cold = unix::is_reading_disk();
        let asks_ahead = self.is_remote() || is_cold;
        let batch = if asks_ahead { (CELLS_AHEAD / self.mask.cells().max(1)).clamp(1, 64) } else { 1 };
        let mut measures: Vec<Measured> = specs.iter().map(|_| Measured::default()).collect();
        let mut buffer = Vec::new();
        for numbers in (0..self.mask.times.len()).collect::<Vec<_>>().chunks(batch) {
            let steps = numbers.iter().map(|&number| self.reads_at(number, &admitted)).collect::<Result<Vec<_>>>()?;
            if asks_ahead {
                self.request(&steps, Wanted::with_local(is_cold));
            }
            for step in &steps {
                budget::checkpoint()?;
                for (quantity, windows) in self.quantities.iter().zip(&step.windows) {
                    self.measure_step(step, quantity, windows, &mut buffer, &mut measures)
                        .within(|| self.mask.times[step.number])?;
                }
            }
        }
        Ok(measures)
    }

    fn reads_at(&self, number: usize, admitted: &[Vec<bool>]) -> Result<StepReads> {
        let specs = self.specs;
        let raw = Rc::new(Cover { footprint: self.mask.footprint(number)?, field: OnceCell::new() });
        let mut covers: Vec<Option<Rc<Cover>>> = Vec::new();
        for (spec, admitted) in specs.iter().zip(admitted) {
            if !admitted[number] {
                covers.push(None);
                continue;
            }
            // Attributes with the same mask share its cover, so that a hook is called once.
            let mut alike = specs.iter().zip(&covers).filter(|(other, _)| same_mask(spec, other));
            let cover = match alike.find_map(|(_, cover)| cover.clone()) {
                Some(cover) => cover,
                None => self.cover(spec, number, &raw).within(|| naming(spec)).within(|| self.mask.times[number])?,
            };
            covers.push(Some(cover));
        }
        let windows = self.quantities.iter().map(|quantity| self.windows(quantity, number, &covers)).collect();
        Ok(StepReads { number, covers, windows })
    }

    fn cover(&self, spec: &Spec, step: usize, raw: &Rc<Cover>) -> Result<Rc<Cover>> {
        Ok(match &spec.mask {
            Capability::BuiltIn(Region::Full) => raw.clone(),
            Capability::BuiltIn(region) => {
                Rc::new(Cover { footprint: self.part_in(&raw.footprint, *region)?, field: OnceCell::new() })
            }
            Capability::Script(hook) => {
                let fitted = |result: &Dynamic| self.mask.fit_map(&Field::from_script(result)?)?.loaded();
                let field = self.call(hook, self.shown(raw, step, Region::Full)?, spec, fitted)?;
                Rc::new(Cover { footprint: Footprint::of(&field.values()?)?, field: field.into() })
            }
        })
    }

    /// A cover as a field.
    fn shown<'c>(&self, cover: &'c Cover, step: usize, region: Region) -> Result<&'c Field> {
        if let Some(field) = cover.field.get() {
            return Ok(field);
        }
        let mut field = self.mask.field.at(&self.mask.time, step)?.loaded()?;
        if field.dtype() == DType::Bool {
            field = field.cast(DType::Int)?;
        }
        if region != Region::Full {
            let ice = self.statics.map("ais_mask")?;
            let inside = ice.cells.iter().map(|&value| self.holds(value) == (region == Region::Ice)).collect();
            field = field.keep_where(field.with_data(Values::new(field.shape(), inside).into()), Scalar::Int(0))?;
        }
        Ok(cover.field.get_or_init(|| field))
    }

    /// All that may be read. A script may look anywhere.
    fn windows(&self, quantity: &Quantity, step: usize, covers: &[Option<Rc<Cover>>]) -> Vec<Window> {
        let active = || quantity.specs.iter().filter_map(|&nth| Some((&self.specs[nth], covers[nth].as_deref()?)));
        if active().any(|(spec, _)| spec.shows_field()) {
            return vec![self.mask.shape().map(|len| 0..len)];
        }
        self.windows_under(quantity, step, active())
    }

    fn windows_under<'c>(
        &self,
        quantity: &Quantity,
        step: usize,
        active: impl Iterator<Item = (&'c Spec, &'c Cover)> + Clone,
    ) -> Vec<Window> {
        let shape = self.mask.shape();
        let graded =
            active.clone().filter(|(spec, _)| matches!(spec.spatial, Capability::BuiltIn(Spatial::MaxGradient)));
        let halos: Vec<Vec<usize>> =
            graded.filter_map(|(_, cover)| Some(self.gradient.as_ref()?.halo(&cover.footprint))).collect();
        let mut distinct: Vec<&Cover> = active.map(|(_, cover)| cover).collect();
        distinct.dedup_by(|a, b| std::ptr::eq(*a, *b));
        let grains = quantity.field.data().layout().select(&within(quantity, step, &shape.map(|len| 0..len))).grain;
        let tiles = Tiles::new([&grains[grains.len() - 2], &grains[grains.len() - 1]], shape);
        tiles.windows(distinct.iter().map(|cover| &cover.footprint.cells[..]).chain(halos.iter().map(Vec::as_slice)))
    }

    /// One step of `quantity` for a script. What lies near `footprints` is read now, and the rest only if it is used.
    fn shown_field<'c>(
        &self,
        quantity: &Quantity,
        step: usize,
        footprints: impl Iterator<Item = &'c Footprint>,
    ) -> Result<Field> {
        let all = within(quantity, step, &self.mask.shape().map(|len| 0..len));
        let mut near = all.clone();
        // A hook's time must not go on a network.
        if !quantity.field.data().is_remote() {
            near.splice(all.len() - 2.., Footprint::lines_of(footprints, self.mask.shape()));
        }
        let values = self.read(quantity, &near)?;
        let collection = &self.config.collections[self.specs[quantity.specs[0]].collection].name;
        let data = Shown::plan(quantity.field.data(), all, near, values, collection);
        Ok(quantity.field.at(&self.mask.time, step)?.with_data(data))
    }

    fn request(&self, steps: &[StepReads], mut wanted: Wanted) {
        for step in steps {
            for (quantity, windows) in self.quantities.iter().zip(&step.windows) {
                windows
                    .iter()
                    .for_each(|window| wanted.add(quantity.field.data(), &within(quantity, step.number, window)));
            }
        }
        wanted.request();
    }

    fn read(&self, quantity: &Quantity, window: &[Index]) -> Result<Values> {
        self.reading(&self.specs[quantity.specs[0]], || quantity.field.data().fetch(window))
    }

    /// Does `work` on the collection of `spec`, within its budget.
    pub fn reading<T>(&self, spec: &Spec, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let outcome = match self.opening(spec)?.limits {
            Some(limits) => budget::spend(limits, work),
            None => work(),
        };
        outcome.within(|| format!("collection `{}`", self.config.collections[spec.collection].name))
    }

    /// Whether `spec` is missing where its steps have a gap.
    pub fn minds_gaps(&self, spec: &Spec) -> bool {
        spec.is_total() && !self.config.policy().totals_skip_gaps
    }

    fn measure_step(
        &self,
        step: &StepReads,
        quantity: &Quantity,
        windows: &[Window],
        buffer: &mut Vec<f64>,
        measures: &mut [Measured],
    ) -> Result<()> {
        let active =
            || quantity.specs.iter().filter_map(|&nth| Some((nth, &self.specs[nth], step.covers[nth].as_deref()?)));
        let size: usize = quantity.field.shape()[1..].iter().product();
        budget::reserve(size * size_of::<f64>())?;
        buffer.resize(size.max(buffer.len()), f64::NAN);
        let mut shown = None;
        if active().any(|(_, spec, _)| spec.shows_field()) {
            let footprints = active().map(|(_, _, cover)| &cover.footprint);
            shown = Some(self.shown_field(quantity, step.number, footprints)?);
        }
        if active().any(|(_, spec, _)| !spec.shows_field()) {
            let unseen = active().filter(|(_, spec, _)| !spec.shows_field()).map(|(_, spec, cover)| (spec, cover));
            let own = shown.is_some().then(|| self.windows_under(quantity, step.number, unseen));
            for window in own.as_deref().unwrap_or(windows) {
                paste(
                    &self.read(quantity, &within(quantity, step.number, window))?,
                    window,
                    self.mask.shape(),
                    buffer,
                )?;
            }
        }
        for (nth, spec, cover) in active() {
            let mut skipped = Vec::new();
            let measure = match (&shown, &spec.spatial) {
                (Some(field), _) if spec.shows_field() => self.scripted(spec, field, cover, step.number, &mut skipped),
                (_, Capability::BuiltIn(spatial)) => {
                    self.built_in(*spatial, spec, &buffer[..size], &cover.footprint, &mut skipped)
                }
                _ => Err(error!("the field was not read")),
            };
            let measure = measure.within(|| naming(spec))?;
            measures[nth].steps.push((step.number, measure));
            let is_missing = measure.value().is_nan();
            let cells = if is_missing || spec.may_hide_gaps { &cover.footprint.cells } else { &skipped };
            // Only a total over space lacks something where just some of its cells are missing.
            let needs_each = is_missing || matches!(spec.spatial, Capability::BuiltIn(Spatial::WeightedSum));
            if self.minds_gaps(spec) && !cells.is_empty() {
                self.reading(spec, || measures[nth].holes.note(self, spec, step.number, cells, needs_each))?;
            }
        }
        Ok(())
    }

    /// Adds to `skipped` the cells that a total over space has no value for.
    fn built_in(
        &self,
        spatial: Spatial,
        spec: &Spec,
        values: &[f64],
        footprint: &Footprint,
        skipped: &mut Vec<usize>,
    ) -> Result<Measure> {
        let levels = Levels { values, cells: self.mask.cells(), sign: if spec.negate { -1.0 } else { 1.0 } };
        if values.len() > levels.cells && !spatial.takes_levels() {
            let error = error!(
                "`{}` has {} levels, and this spatial_func takes one",
                spec.variable,
                values.len() / levels.cells
            );
            return Err(error.help(format_args!(
                "derive a single level, as in `{}.sel(lev=850)`, or use min_over_levels",
                spec.variable
            )));
        }
        if spatial == Spatial::WeightedSum && self.minds_gaps(spec) {
            let is_missing = |cell: &&usize| values[**cell].is_nan() && levels.column(**cell).all(f64::is_nan);
            skipped.extend(footprint.cells.iter().filter(is_missing));
        }
        Ok(match (spatial, &self.gradient) {
            (Spatial::Max, _) => levels.plain(Reduction::Max, footprint),
            (Spatial::Min, _) => levels.plain(Reduction::Min, footprint),
            (Spatial::Quantile, _) => levels.plain(Reduction::quantile(spec.q[0]), footprint),
            (Spatial::Mean, _) => levels.mean(footprint),
            (Spatial::MaxGradient, Some(gradient)) => Measure::number(gradient.steepest(values, footprint)),
            _ => levels.weighted(
                spatial,
                footprint,
                &self.statics.map(AREAS)?.cells,
                self.config.policy().weighs_missing_cells,
            ),
        })
    }

    fn scripted(
        &self,
        spec: &Spec,
        field: &Field,
        cover: &Cover,
        step: usize,
        skipped: &mut Vec<usize>,
    ) -> Result<Measure> {
        let fitted = |result: &Dynamic| {
            let field = self.mask.fit(&Field::from_script(result)?)?;
            // A spatial function in a script computes what it uses of it.
            if spec.spatial.script().is_some() { Ok(field) } else { field.loaded() }
        };
        let transformed = |hook| self.call(hook, field, spec, fitted);
        let field = spec.transform.as_ref().and_then(Capability::script).map_or(Ok(field.clone()), transformed)?;
        match &spec.spatial {
            Capability::BuiltIn(spatial) => {
                self.built_in(*spatial, spec, &field.values()?.to_f64()?, &cover.footprint, skipped)
            }
            Capability::Script(hook) => {
                let region = if let Capability::BuiltIn(region) = spec.mask { region } else { Region::Full };
                let field = if spec.negate { field.unary(Unary::Negate)? } else { field };
                self.spatial_hook(hook, spec, field, self.shown(cover, step, region)?)
            }
        }
    }

    /// A hook may take `areas` only to get at `spec`, so the event need not have any.
    fn spatial_hook(&self, hook: &Hook, spec: &Spec, field: Field, mask: &Field) -> Result<Measure> {
        let lacks_areas = hook.arity() >= 3 && !self.statics.has(AREAS);
        let areas = (hook.arity() >= 3 && !lacks_areas).then(|| self.statics.map(AREAS)).transpose()?;
        let args = vec![
            field.into_script(),
            mask.clone().into_script(),
            areas.map(|areas| areas.field.clone()).into_script(),
            spec.entry_for(hook, 4),
        ];
        let note = |error: Error| {
            if lacks_areas { error.help("`areas` is (), since the event has no static `cell_areas`") } else { error }
        };
        hook.call(Host::nothing(), args, Measure::from_script).map_err(note)
    }
}

fn naming(spec: &Spec) -> String {
    format!("attribute `{}`", spec.name)
}

/// A hook that does not take the spec gives every attribute the same mask.
fn same_mask(a: &Spec, b: &Spec) -> bool {
    match (&a.mask, &b.mask) {
        (Capability::BuiltIn(a), Capability::BuiltIn(b)) => a == b,
        (Capability::Script(a), Capability::Script(b)) => a.name() == b.name() && a.arity() < 3,
        _ => false,
    }
}

/// One step and every level of `quantity`, in `window`.
fn within(quantity: &Quantity, step: usize, window: &Window) -> Vec<Index> {
    let shape = quantity.field.shape();
    [Index::one(step)]
        .into_iter()
        .chain(whole(&shape[1..shape.len() - 2]))
        .chain(window.clone().map(Index::Span))
        .collect()
}

/// Copies each level of `values` to its place among maps of `shape`.
fn paste(values: &Values, [rows, columns]: &Window, shape: [usize; 2], maps: &mut [f64]) -> Result<()> {
    let starts =
        (0..).flat_map(|level| rows.clone().map(move |row| (level * shape[0] + row) * shape[1] + columns.start));
    match values {
        _ if values.is_empty() => {}
        Values::F32(_) => values.cells::<f32>().chunks(columns.len()).zip(starts).for_each(|(row, start)| {
            maps[start..].iter_mut().zip(row).for_each(|(to, from)| *to = f64::from(*from));
        }),
        _ => values
            .to_f64()?
            .chunks(columns.len())
            .zip(starts)
            .for_each(|(row, start)| maps[start..][..row.len()].copy_from_slice(row)),
    }
    Ok(())
}
