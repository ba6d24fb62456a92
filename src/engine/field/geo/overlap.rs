//! The ground that the cells of any grid share with those of another, or with polygons.

use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::boxes::Boxes;
use super::cells::{Cells, Patches, Window};
use super::coverage::LEAST_SHARE;
use super::outline::{Bounds, Outline, Side, Spot, spot};
use super::rings::{Polygon, densely};
use crate::array::index::Index;
use crate::base::{Result, budget};
use crate::kernel::accumulate::Stretch;
use crate::plan::steps::Term;

/// What the `window` of `new` cells takes from the `old` ones: shares of the old for a sum, or else weights for a mean.
pub fn terms(old: &Cells, patches: &Patches, new: &Cells, window: &Window, is_sum: bool) -> Result<Vec<Term>> {
    let mut outlines: Vec<(u32, Outline)> = Vec::new();
    let number = |[row, column]: [usize; 2]| (row - window[0].get(0)) * window[1].len() + column - window[1].get(0);
    new.outlines(window, !is_sum, |cell, outline| outlines.push((number(cell) as u32, outline.clone())));
    let index = Boxes::new(outlines.iter().map(|(_, outline)| outline.bounds));
    let all = outlines.iter().fold(Bounds::default(), |all, (_, outline)| all.with(outline.bounds));
    // For each new cell, the area of the largest old one that it meets, or its own if that is less.
    let mut scales = vec![0.0_f64; window[0].len() * window[1].len()];
    let mut terms = Vec::new();
    for nth in patches.meeting(all).iter().filter(|nth| index.meets(patches.bounds[*nth])) {
        budget::checkpoint().and_then(|()| budget::reserve(0))?;
        old.outlines(&patches.windows[nth], false, |cell, theirs| {
            index.visit(theirs.bounds, |nth, turn| {
                let (new, ours) = &outlines[nth];
                let shared = ours.shared(theirs, turn);
                let smaller = ours.area.min(theirs.area);
                if shared > LEAST_SHARE * smaller {
                    scales[*new as usize] = scales[*new as usize].max(smaller);
                    let weight = if is_sum { shared / theirs.area } else { shared };
                    terms.push(Term { new: *new, old: cell.map(|it| it as u32), weight });
                }
            });
        });
    }
    if !is_sum {
        terms.iter_mut().for_each(|term| term.weight /= scales[term.new as usize]);
    }
    Ok(terms)
}

/// The cells that untangled `polygons` cover, and whether those hold all of the polygons.
pub fn cover(polygons: &[Polygon], cells: &Cells, patches: &Patches) -> Result<(Vec<Stretch>, bool)> {
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut zone = Outline::default();
    let mut parts = Vec::new();
    for (nth, ring) in polygons.iter().flat_map(|rings| rings.iter().enumerate()) {
        let spots: Vec<Spot> = densely(ring).map(|[east, north]| spot([north, east])).collect();
        zone.add_ring(&spots, if nth == 0 { 1.0 } else { -1.0 });
        parts.extend((nth == 0).then(|| Bounds::of(&spots)));
    }
    let item = |side: &Side| GeomWithData::new(Rectangle::from_corners([side.west, 0.0], [side.east, 0.0]), *side);
    let sides = RTree::bulk_load(zone.sides.iter().map(item).collect());
    let whole = Boxes::new([zone.bounds]);
    let near = Index::union_of(&Vec::from_iter(parts.iter().map(|part| patches.meeting(*part))));
    let mut covered = 0.0;
    for nth in near.iter() {
        budget::checkpoint().and_then(|()| budget::reserve(0))?;
        cells.outlines(&patches.windows[nth], false, |[row, column], cell| {
            let mut shared = 0.0;
            whole.visit(cell.bounds, |_, turn| {
                let Bounds { low, high } = cell.bounds.moved(turn);
                for side in sides.locate_in_envelope_intersecting(AABB::from_corners([low[0], 0.0], [high[0], 0.0])) {
                    shared += cell.sides.iter().map(|own| side.data.shared(own, turn)).sum::<f64>();
                }
            });
            covered += shared;
            let share = shared / cell.area;
            let share = if share > 1.0 - 100.0 * LEAST_SHARE { 1.0 } else { share };
            match stretches.last_mut() {
                _ if shared <= 100.0 * LEAST_SHARE * cell.area.min(zone.area) => {}
                Some(last) if (last.row, last.columns.end, last.share) == (row, column, share) => last.columns.end += 1,
                _ => stretches.push(Stretch { row, columns: column..column + 1, share }),
            }
        });
    }
    stretches.sort_by_key(|stretch| (stretch.row, stretch.columns.start));
    Ok((stretches, covered > (1.0 - 1e-5) * zone.area))
}
