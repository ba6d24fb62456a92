//! The lows of one map, and the contours round them. Highs are the lows of a map that is negated.

use std::collections::HashSet;

use super::adjacency::Adjacency;
use crate::base::{Result, budget};
use crate::events::input::{Disc, least_dot, reach_in_degrees};
use crate::field::geo::Point;
use crate::field::objects::cells_of;

/// Loops over cells look for an interruption this often.
const CELLS_PER_CHECK: usize = 1 << 12;

pub struct Relief<'a> {
    pub grid: &'a Adjacency,
    pub heights: Vec<f64>,
}

impl Relief<'_> {
    /// The cells that are lower than all next to them. A flat floor counts once, by its middle cell.
    pub fn lows(&self) -> Vec<usize> {
        let mut is_seen = vec![false; self.heights.len()];
        let mut lows = Vec::new();
        for (row, heights) in self.heights.chunks(self.grid.places.columns).enumerate() {
            for (column, height) in heights.iter().enumerate() {
                // Most cells lie on a slope along their row.
                let is_on_slope = column > 0 && heights[column - 1] < *height
                    || heights.get(column + 1).is_some_and(|next| next < height);
                let cell = row * heights.len() + column;
                if (!is_on_slope || self.grid.places.is_list) && !is_seen[cell] && !height.is_nan() {
                    lows.extend(self.middle_of_floor(cell, &mut is_seen));
                }
            }
        }
        lows
    }

    /// Of the connected cells that are as high as `start`, if all round them is known and higher.
    fn middle_of_floor(&self, start: usize, is_seen: &mut [bool]) -> Option<usize> {
        let height = self.heights[start];
        let mut floor = vec![start];
        let mut neighbours = Vec::new();
        let mut has_wall = false;
        let mut has_way_out = false;
        is_seen[start] = true;
        let mut next = 0;
        while let Some(&cell) = floor.get(next) {
            next += 1;
            has_way_out |= self.grid.is_edge(cell);
            self.grid.neighbours(cell, &mut neighbours);
            for &other in &neighbours {
                has_wall |= self.heights[other] > height;
                has_way_out |= self.heights[other] < height || self.heights[other].is_nan();
                if self.heights[other] == height && !std::mem::replace(&mut is_seen[other], true) {
                    floor.push(other);
                }
            }
        }
        if has_way_out || !has_wall {
            return None;
        }
        let places = &self.grid.places;
        let mut middle = Point::default();
        floor.iter().for_each(|cell| middle.add(places.point(*cell), 1.0));
        floor.into_iter().min_by(|a, b| middle.dot(places.point(*b)).total_cmp(&middle.dot(places.point(*a))))
    }

    /// Those of `lows` that have no lower one within `km`. Of two that are as low, the first stays.
    pub fn merged(&self, mut lows: Vec<usize>, km: f64) -> Result<Vec<usize>> {
        let places = &self.grid.places;
        let latitude = |cell: usize| places.at(cell)[0];
        lows.sort_by(|a, b| latitude(*a).total_cmp(&latitude(*b)));
        let points: Vec<Point> = lows.iter().map(|cell| places.point(*cell)).collect();
        let least = least_dot(km);
        let reach = reach_in_degrees(km);
        let mut kept = Vec::new();
        for (nth, &cell) in lows.iter().enumerate() {
            budget::checkpoint()?;
            let [from, to] = [-reach, reach].map(|by| lows.partition_point(|it| latitude(*it) < latitude(cell) + by));
            let beats = |other: usize| {
                points[other].dot(points[nth]) >= least
                    && (self.heights[lows[other]], lows[other]) < (self.heights[cell], cell)
            };
            if !(nth..to).chain((from..nth).rev()).any(beats) {
                kept.push(cell);
            }
        }
        kept.sort_unstable();
        Ok(kept)
    }

    /// The lowest cell within `km` of `cell`, which is that one itself unless another is lower.
    pub fn lowest_near(&self, cell: usize, km: f64) -> usize {
        if km == 0.0 {
            return cell;
        }
        let places = &self.grid.places;
        let near = Disc { centre: places.at(cell), radius_km: km }.runs(places).into_iter().flat_map(cells_of);
        let is_lower = |a: usize, b: usize| self.heights[a] < self.heights[b] || self.heights[b].is_nan();
        near.fold(cell, |lowest, other| if is_lower(other, lowest) { other } else { lowest })
    }

    /// Whether every way out from `origin` rises by `change` within `km`. One that meets the grid's edge or a missing
    /// value first is open.
    pub fn is_enclosed(&self, origin: usize, change: f64, km: f64) -> Result<bool> {
        let centre = self.grid.places.point(origin);
        let least = least_dot(km);
        let mut seen = HashSet::from([origin]);
        let mut waiting = vec![origin];
        let mut neighbours = Vec::new();
        while let Some(cell) = waiting.pop() {
            if seen.len().is_multiple_of(CELLS_PER_CHECK) {
                budget::checkpoint()?;
            }
            let rise = self.heights[cell] - self.heights[origin];
            if rise.is_nan() || self.grid.places.point(cell).dot(centre) < least {
                return Ok(false);
            }
            if rise >= change {
                continue;
            }
            if self.grid.is_edge(cell) {
                return Ok(false);
            }
            self.grid.neighbours(cell, &mut neighbours);
            waiting.extend(neighbours.iter().filter(|other| seen.insert(**other)));
        }
        Ok(true)
    }
}
