//! What makes cells one object, and objects one track.

#[derive(Clone, Copy)]
pub enum Length {
    Steps(usize),
    Micros(i64),
}

#[derive(Clone, Copy, Default)]
pub struct Rules {
    pub diagonal: bool,
    /// Whether the first and last column are neighbours. The default is what the grid says.
    pub wrap: Option<bool>,
    pub min_cells: usize,
    pub min_area_km2: f64,
    /// The share of the smaller of two objects that the other must cover.
    pub min_overlap: f64,
    pub min_duration: Option<Length>,
    pub max_gap: Option<Length>,
    /// Whether an object goes on only as the one that it overlaps most, or joins all that it overlaps.
    pub follows_largest: bool,
}
