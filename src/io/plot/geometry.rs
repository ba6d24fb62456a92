//! Points, rectangles and paths on a page. The second coordinate runs down.

pub type Point = [f64; 2];

#[derive(Clone, Copy)]
pub struct Rect {
    pub left: f64,
    pub top: f64,
    pub width: f64,
    pub height: f64,
}

impl Rect {
    pub fn right(self) -> f64 {
        self.left + self.width
    }

    pub fn bottom(self) -> f64 {
        self.top + self.height
    }

    /// The point at these shares of its width and height.
    pub fn at(self, [across, down]: Point) -> Point {
        [self.left + across * self.width, self.top + down * self.height]
    }

    pub fn outline(self) -> Vec<Point> {
        [[0.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0], [0.0, 0.0]].map(|shares| self.at(shares)).to_vec()
    }

    /// Its columns and rows of pixels, at `density` pixels to a unit.
    pub fn pixels(self, density: f64) -> [usize; 2] {
        [self.width, self.height].map(|side| ((side * density).round() as usize).max(1))
    }
}

/// The least and the greatest of both coordinates.
pub fn bounds(points: impl IntoIterator<Item = Point>) -> [Point; 2] {
    points.into_iter().fold([[f64::INFINITY; 2], [f64::NEG_INFINITY; 2]], |[low, high], [x, y]| {
        [[low[0].min(x), low[1].min(y)], [high[0].max(x), high[1].max(y)]]
    })
}

pub fn distance_to_segment(point: Point, from: Point, to: Point) -> f64 {
    let [along, off] = [to, point].map(|end| [end[0] - from[0], end[1] - from[1]]);
    let length = along[0] * along[0] + along[1] * along[1];
    let share = if length > 0.0 { ((off[0] * along[0] + off[1] * along[1]) / length).clamp(0.0, 1.0) } else { 0.0 };
    let [x, y] = [off[0] - share * along[0], off[1] - share * along[1]];
    (x * x + y * y).sqrt()
}

/// The pieces of a path that lie in the square from 0 to 1.
pub fn clipped(path: &[Point]) -> Vec<Vec<Point>> {
    let is_inside = |point: &Point| point.iter().all(|share| (0.0..=1.0).contains(share));
    if path.iter().all(is_inside) {
        return vec![path.to_vec()];
    }
    let mut pieces: Vec<Vec<Point>> = Vec::new();
    let mut goes_on = false;
    for pair in path.windows(2) {
        let Some([from, to]) = clipped_segment(pair[0], pair[1]) else {
            goes_on = false;
            continue;
        };
        match pieces.last_mut().filter(|_| goes_on) {
            Some(piece) => piece.push(to),
            None => pieces.push(vec![from, to]),
        }
        goes_on = is_inside(&pair[1]);
    }
    pieces
}

fn clipped_segment(from: Point, to: Point) -> Option<[Point; 2]> {
    let (mut enters, mut leaves) = (0.0_f64, 1.0_f64);
    for (start, end) in from.into_iter().zip(to) {
        if !(end - start).is_finite() || start.max(end) < 0.0 || start.min(end) > 1.0 {
            return None;
        }
        if start != end {
            let [a, b] = [0.0, 1.0].map(|edge| (edge - start) / (end - start));
            (enters, leaves) = (enters.max(a.min(b)), leaves.min(a.max(b)));
        }
    }
    let at = |share: f64| [0, 1].map(|nth| (from[nth] + (to[nth] - from[nth]) * share).clamp(0.0, 1.0));
    (enters <= leaves).then(|| [at(enters), at(leaves)])
}

/// Without the points that move a path by less than `tolerance`, after Douglas and Peucker.
pub fn simplified(path: &[Point], tolerance: f64) -> Vec<Point> {
    let mut kept = vec![0];
    let mut ends = vec![path.len() - 1];
    while let (Some(&from), Some(&to)) = (kept.last(), ends.last()) {
        let offsets = (from + 1..to).map(|nth| (distance_to_segment(path[nth], path[from], path[to]), nth));
        match offsets.max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((offset, furthest)) if offset > tolerance => ends.push(furthest),
            _ => kept.extend(ends.pop()),
        }
    }
    kept.into_iter().map(|nth| path[nth]).collect()
}

#[cfg(test)]
mod tests {
    use super::clipped;

    #[test]
    fn a_path_that_leaves_and_returns_is_cut_in_two() {
        let pieces = clipped(&[[0.0, 0.5], [0.5, 1.5], [1.0, 0.5]]);
        assert_eq!(pieces, [[[0.0, 0.5], [0.25, 1.0]], [[0.75, 1.0], [1.0, 0.5]]]);
        assert!(clipped(&[[0.5, f64::INFINITY], [0.5, f64::NAN]]).is_empty());
    }
}
