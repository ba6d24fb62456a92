//! Whole steps of one group, from a run's pieces and the store.

use std::collections::{BTreeMap, HashMap, HashSet};

use indexmap::{IndexMap, IndexSet};

use super::canvas::Canvas;
use super::declared::Declared;
use super::ledger::Ledger;
use super::makeup::{Makeup, Piece, Rules};
use super::painter::{Painter, Step};
use super::region::share_filled;
use crate::base::{Error, ErrorKind, Result, Within, error, pool};
use crate::field::{Dataset, Labelled, Scalar};
use crate::io::appender::{Conflict, Input, Keys, Mode, Part, Region, Tile, compressed, contested};

pub struct Assembly<'a> {
    pub dim: &'a str,
    pub stored: &'a Dataset,
    pub ledger: &'a Ledger,
    pub declared: Option<&'a Declared>,
    /// Steps that were taken out, and are not laid out again.
    pub vacated: &'a HashSet<i64>,
    pub rules: Rules<'a>,
}

#[derive(Default)]
pub struct Assembled {
    pub parts: Vec<Part>,
    /// For the record. There is always one.
    pub tiles: Vec<Tile>,
    /// The steps that have lost their last piece.
    pub emptied: Vec<i64>,
    pub conflicts: Vec<Conflict>,
    /// The first of those, in full.
    pub refusal: Option<Error>,
    /// The inputs that have not given all that they have.
    pub passed_over: HashSet<usize>,
    /// The sources that should be read too, if they are there.
    pub wanted: HashSet<String>,
}

fn is_same_grid(a: &Dataset, b: &Dataset, dim: &str) -> bool {
    let is_same = |name: &str| a.labels(name).zip(b.labels(name)).is_none_or(|(a, b)| a.same_values(b).unwrap_or(true));
    a.sizes().keys().all(|name| **name == *dim || is_same(name))
}

impl Assembly<'_> {
    fn keys_of(&self, part: &Part) -> Result<Keys> {
        let needed =
            || error!("`{}` needs a coordinate, to tell which step a piece is of", self.dim).within(&part.name);
        Keys::of(part, self.dim)?.ok_or_else(needed)
    }

    /// Whether some step of `parts` comes as several smaller grids that together are the whole. That shows tiles.
    pub fn finds_tiles(&self, parts: &[Part]) -> Result<bool> {
        let find = || {
            let parts = parts.iter().map(|part| part.along(self.dim)).collect::<Result<Vec<_>>>()?;
            let mut by_step = HashMap::<i64, Vec<usize>>::new();
            for (nth, part) in parts.iter().enumerate() {
                self.keys_of(part)?.keys.into_iter().for_each(|key| by_step.entry(key).or_default().push(nth));
            }
            let differ = |all: &Vec<usize>| {
                all[1..].iter().any(|nth| !is_same_grid(&parts[all[0]].dataset, &parts[*nth].dataset, self.dim))
            };
            let companies: HashSet<Vec<usize>> = by_step.into_values().filter(differ).collect();
            if companies.is_empty() {
                return Ok(false);
            }
            let canvas = Canvas::of(&parts[0].dataset, self.dim, self.stored, None, &parts)?;
            let regions = pool::map(&parts, |part| Ok(canvas.place(part.dataset.clone())?.0))?;
            let fills = |all: &Vec<usize>| {
                let own = Vec::from_iter(all.iter().map(|nth| &regions[*nth]).filter(|region| !region.is_empty()));
                share_filled(&own, &canvas.sizes()) == 1.0
            };
            Ok::<_, Error>(companies.iter().any(fills))
        };
        // The appender then says what is wrong with them as whole steps.
        find().or_else(|cause| if cause.kind() == ErrorKind::Stopped { Err(cause) } else { Ok(false) })
    }

    /// `is_known` tells whether an input is as the record has it.
    pub fn assemble(
        &self,
        parts: &[Part],
        inputs: &[Input],
        is_known: &(dyn Fn(&Input) -> bool + Sync),
    ) -> Result<Assembled> {
        let spelt_out = |part: &Part| {
            let part = part.along(self.dim)?;
            Ok(Part { dataset: part.dataset.with_grid_spelt_out().within(|| &part.name)?, ..part })
        };
        let mut parts = pool::map(parts, spelt_out)?;
        parts.retain(|part| !part.dataset.sizes().values().any(|len| *len == 0));
        let store = Part { name: "the store".to_owned(), dataset: self.stored.clone(), inputs: Vec::new() };
        let store = (!self.stored.sizes().is_empty()).then(|| store.along(self.dim)).transpose()?;
        let Some(model) = parts.first().or(store.as_ref()) else { return Ok(Assembled::default()) };
        let canvas = Canvas::of(&model.dataset, self.dim, self.stored, self.declared, &parts)?;
        let piece = |part: &Part| {
            let (region, dataset) = canvas.place(part.dataset.clone()).within(|| &part.name)?;
            let input = &inputs[part.inputs[0]];
            Ok(Piece {
                keys: self.keys_of(part)?,
                part: Part { dataset, ..part.clone() },
                source: input.source.clone(),
                region,
                version: self.rules.versions.map(|versions| versions.of_source(&input.source)).transpose()?,
                is_known: is_known(input),
            })
        };
        let pieces = pool::map(&parts, piece)?;
        let painter = Painter::new(self, model, &canvas, &pieces)?;

        let stored = store.as_ref().map(|store| self.keys_of(store)).transpose()?;
        let like = self.keys_of(model)?.labels.dtype();
        let declared = self.declared.map(|declared| declared.labels(self.dim, like)).transpose()?.flatten();
        let declared = declared.map(|labels| Keys::of_labels(labels, self.dim)).transpose()?;
        let places = |axis: &Keys| axis.keys.iter().copied().zip(0..).collect::<HashMap<i64, usize>>();
        let stored_at = stored.as_ref().map(places).unwrap_or_default();
        let slot_of = declared.as_ref().map(places);
        let label_of = |key: i64, makeup: &Makeup| match (makeup.new.first(), &stored, &declared) {
            (Some((nth, at)), ..) => pieces[*nth].keys.labels.get(*at),
            (_, Some(stored), _) if let Some(at) = stored_at.get(&key) => stored.labels.get(*at),
            (.., Some(declared)) if let Some(at) = slot_of.as_ref().and_then(|all| all.get(&key)) => {
                declared.labels.get(*at)
            }
            _ => Scalar::MISSING,
        };

        let mut assembled = Assembled::default();
        let rolling = self.rolling(&pieces, &stored_at)?;
        let mut makeups = self.rules.makeups(&pieces, self.ledger, &rolling, |key| stored_at.contains_key(&key));
        self.sift(&mut makeups, &pieces, slot_of.as_ref(), &stored_at, &mut assembled)?;
        let step = |(key, makeup): (i64, Makeup)| Step {
            key,
            label: label_of(key, &makeup),
            stored_at: stored_at.get(&key).copied(),
            makeup,
        };
        let steps = Vec::from_iter(makeups.into_iter().map(step));
        let painted = self.paint(&painter, &pieces, &steps, &mut assembled)?;

        let is_absent =
            |key: &i64| !stored_at.contains_key(key) && !painted.contains(key) && !self.vacated.contains(key);
        let slots = Vec::from_iter(declared.iter().flat_map(|axis| axis.keys.iter().copied()));
        let blank = Vec::from_iter(slots.iter().copied().filter(is_absent).map(|key| step((key, Makeup::default()))));
        if !blank.is_empty() {
            assembled.parts.push(painter.paint(&Vec::from_iter(&blank))??);
        }
        let laid_out =
            Vec::from_iter(slots.into_iter().filter(|key| !stored_at.contains_key(key) && !self.vacated.contains(key)));
        assembled.tiles.push(Tile { steps: compressed(&laid_out), is_withdrawn: true, ..Tile::default() });
        Ok(assembled)
    }

    /// Leaves only the steps that this run is to write.
    fn sift(
        &self,
        makeups: &mut BTreeMap<i64, Makeup>,
        pieces: &[Piece],
        declared: Option<&HashMap<i64, usize>>,
        stored: &HashMap<i64, usize>,
        assembled: &mut Assembled,
    ) -> Result<()> {
        let Rules { slots, mode, damaged, .. } = &self.rules;
        if slots.is_some() && declared.is_none() && stored.is_empty() {
            let error = error!("slots are positions on a declared axis, and `{}` has none", self.dim);
            return Err(error.help("give it labels in the option `grid`, or in the plugin's get_grid()"));
        }
        makeups.retain(|key, makeup| {
            let slot = declared.unwrap_or(stored).get(key);
            let is_another_writers = slots.as_ref().zip(slot).is_some_and(|(own, slot)| !own.contains(slot));
            let recorded = self.ledger.steps.get(key);
            let is_recorded = |(nth, _): &(usize, usize)| {
                recorded.is_none_or(|entry| {
                    entry.pieces.iter().any(|it| it.source.is_empty() || it.source == pieces[*nth].source)
                })
            };
            let is_left = is_another_writers
                || *mode == Mode::Resume && stored.contains_key(key) && makeup.new.iter().all(is_recorded);
            let unfinished = makeup.outranked.iter().chain(makeup.new.iter().map(|(nth, _)| nth).filter(|_| is_left));
            assembled.passed_over.extend(unfinished.map(|nth| pieces[*nth].part.inputs[0]));
            if let Some((nth, _)) =
                makeup.new.first().filter(|_| slot.is_none() && (declared.is_some() || slots.is_some()))
            {
                makeup.refusal = Some(error!("{} has a step that is not on the declared axis", pieces[*nth].part.name));
            }
            let has_work = !makeup.new.is_empty()
                || !makeup.withdrawn.is_empty()
                || makeup.refusal.is_some()
                || damaged.contains(key);
            if has_work && !is_left {
                assembled.wanted.extend(self.rules.needed_by(makeup, pieces).into_iter().cloned());
            }
            has_work && !is_left
        });
        Ok(())
    }

    /// Adds the parts and tiles of `steps`. Gives the keys of those that could be made.
    fn paint(
        &self,
        painter: &Painter,
        pieces: &[Piece],
        steps: &[Step],
        assembled: &mut Assembled,
    ) -> Result<HashSet<i64>> {
        let mut companies = IndexMap::<_, Vec<&Step>>::new();
        for step in steps {
            let Makeup { new, kept, withdrawn, refusal, .. } = &step.makeup;
            let is_slot = self.ledger.steps.get(&step.key).is_some_and(|entry| entry.is_slot);
            if new.is_empty() && kept.is_empty() && !withdrawn.is_empty() && !is_slot && refusal.is_none() {
                assembled.emptied.push(step.key);
                continue;
            }
            let earlier = [kept, withdrawn]
                .map(|all| Vec::from_iter(all.iter().map(std::sync::Arc::as_ptr).map(<*const _>::addr)));
            let alike = (Vec::from_iter(new.iter().map(|(nth, _)| *nth)), earlier, refusal.as_ref().map(|_| step.key));
            companies.entry(alike).or_default().push(step);
        }
        // Steps of the same pieces are painted together, and one by one only to find which of them clash.
        let of_company = |company: &Vec<&'_ Step>| match painter.paint(company)? {
            Err(_) if company.len() > 1 => {
                (0..company.len()).map(|nth| Ok((nth..nth + 1, painter.paint(&company[nth..=nth])?))).collect()
            }
            outcome => Ok(vec![(0..company.len(), outcome)]),
        };
        let companies = Vec::from_iter(companies.into_values());
        let mut painted = HashSet::new();
        let mut tiles = BTreeMap::<(bool, &str, &Region), Vec<i64>>::new();
        for (company, outcomes) in companies.iter().zip(pool::map(&companies, of_company)?) {
            for (some, outcome) in outcomes {
                let Step { label, makeup, .. } = company[some.start];
                let error = match outcome {
                    Ok(part) => {
                        assembled.parts.push(part);
                        for Step { key, makeup, .. } in company[some].iter().copied() {
                            painted.insert(*key);
                            self.changes_of(*key, makeup, pieces)
                                .into_iter()
                                .for_each(|it| tiles.entry(it).or_default().push(*key));
                        }
                        continue;
                    }
                    Err(clash) => clash.within(format_args!("the step {label}")),
                };
                assembled.conflicts.push(Conflict { step: label.to_string(), error: error.to_string() });
                assembled.passed_over.extend(makeup.new.iter().map(|(nth, _)| pieces[*nth].part.inputs[0]));
                assembled.refusal.get_or_insert(if makeup.refusal.is_some() { error } else { contested(error) });
            }
        }
        let tile = |((is_added, source, region), mut steps): ((bool, &str, &Region), Vec<i64>)| {
            steps.sort_unstable();
            Tile {
                source: source.to_owned(),
                region: region.clone(),
                steps: compressed(&steps),
                is_withdrawn: !is_added,
            }
        };
        assembled.tiles.extend(tiles.into_iter().map(tile));
        Ok(painted)
    }

    /// What the record is to say of a step: whether a piece is added or withdrawn, its source and its region.
    fn changes_of<'m>(
        &self,
        key: i64,
        makeup: &'m Makeup,
        pieces: &'m [Piece],
    ) -> IndexSet<(bool, &'m str, &'m Region)> {
        let entry = self.ledger.steps.get(&key);
        let is_recorded = |piece: &Piece| {
            piece.is_known && entry.is_some_and(|it| it.pieces.iter().any(|it| it.source == piece.source))
        };
        let new = makeup.new.iter().map(|(nth, _)| &pieces[*nth]).filter(|piece| !is_recorded(piece));
        let ground = makeup.kept.iter().filter(|_| entry.is_none()).map(|it| (true, &*it.source, &it.region));
        let withdrawn = makeup.withdrawn.iter().map(|it| (false, &*it.source, &it.region));
        new.map(|piece| (true, &*piece.source, &piece.region)).chain(ground).chain(withdrawn).collect()
    }
}
