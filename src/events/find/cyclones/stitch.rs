//! Joining each step's points to the tracks of the steps before.

use super::points::Candidate;
use crate::base::{Result, budget};
use crate::events::input::least_dot;
use crate::field::geo::{Places, Point};

pub struct Track {
    /// Tracks are numbered as they start.
    pub number: usize,
    pub points: Vec<Candidate>,
    /// The places of its first and last step in an unbroken record.
    first: usize,
    last: usize,
    head: Point,
}

impl Track {
    /// From its first step through its last.
    pub fn steps(&self) -> usize {
        self.last - self.first + 1
    }
}

pub struct Stitcher<'a> {
    places: &'a Places,
    least_dot: f64,
    max_gap: usize,
    started: usize,
    open: Vec<Track>,
}

/// A point that is within a track's range.
struct Match {
    steps_apart: usize,
    nearness: f64,
    track: usize,
    point: usize,
}

impl<'a> Stitcher<'a> {
    pub fn new(places: &'a Places, max_range_km: f64, max_gap: usize) -> Self {
        Self { places, least_dot: least_dot(max_range_km), max_gap, started: 0, open: Vec::new() }
    }

    /// Adds the points of the step at `position`, and gives the tracks that can no longer go on.
    pub fn add(&mut self, position: usize, points: Vec<Candidate>) -> Result<Vec<Track>> {
        let ended = self.open.extract_if(.., |track| position - track.last - 1 > self.max_gap).collect();
        let mut owners = vec![None; points.len()];
        let mut has_gone_on = vec![false; self.open.len()];
        for Match { track, point, .. } in self.matches(position, &points)? {
            if owners[point].is_none() && !has_gone_on[track] {
                owners[point] = Some(track);
                has_gone_on[track] = true;
            }
        }
        for (point, owner) in points.into_iter().zip(owners) {
            let head = self.places.point(point.cell);
            let track = match owner {
                Some(nth) => &mut self.open[nth],
                None => {
                    let number = self.started;
                    self.started += 1;
                    self.open.push_mut(Track { number, points: Vec::new(), first: position, last: position, head })
                }
            };
            track.points.push(point);
            track.last = position;
            track.head = head;
        }
        Ok(ended)
    }

    /// The best first: those that bridge the shortest gap, and among them the nearest.
    fn matches(&self, position: usize, points: &[Candidate]) -> Result<Vec<Match>> {
        let places: Vec<Point> = points.iter().map(|point| self.places.point(point.cell)).collect();
        let mut matches = Vec::new();
        for (track, Track { last, head, .. }) in self.open.iter().enumerate() {
            budget::checkpoint()?;
            budget::reserve(0)?;
            let near =
                places.iter().map(|place| place.dot(*head)).enumerate().filter(|(_, dot)| *dot >= self.least_dot);
            matches.extend(near.map(|(point, nearness)| Match {
                steps_apart: position - last,
                nearness,
                track,
                point,
            }));
        }
        matches.sort_by(|a, b| a.steps_apart.cmp(&b.steps_apart).then(b.nearness.total_cmp(&a.nearness)));
        Ok(matches)
    }

    /// The tracks that are left at the end of the record.
    pub fn finish(self) -> Vec<Track> {
        self.open
    }
}
