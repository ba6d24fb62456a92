//! Boxes on a grid.

use std::ops::Range;

use crate::field::Sizes;
use crate::io::appender::Region;

/// The positions of `region` along a dimension of this length.
pub fn span_of(region: &Region, dim: &str, len: usize) -> Range<usize> {
    region.get(dim).map_or(0..len, |[start, end]| *start..*end)
}

pub fn meet(a: &Region, b: &Region) -> bool {
    a.iter().all(|(dim, [start, end])| b.get(dim).is_none_or(|[first, last]| start < last && first < end))
}

/// `0..len`, cut wherever one of `spans` starts or ends.
pub fn stretches(len: usize, spans: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut cuts: Vec<usize> =
        spans.flat_map(|span| [span.start, span.end]).filter(|at| (1..len).contains(at)).collect();
    cuts.sort_unstable();
    cuts.dedup();
    [0].iter().chain(&cuts).zip(cuts.iter().chain([&len])).map(|(start, end)| *start..*end).collect()
}

/// The share of a grid's cells that lie in any of `regions`. It is exactly 1 if all do.
pub fn share_filled(regions: &[&Region], sizes: &Sizes) -> f64 {
    fn count(regions: &[&Region], dims: &[(&str, usize)]) -> u128 {
        let [(dim, len), rest @ ..] = dims else { return u128::from(!regions.is_empty()) };
        let of_stretch = |stretch: Range<usize>| {
            let within = regions.iter().copied().filter(|region| span_of(region, dim, *len).contains(&stretch.start));
            stretch.len() as u128 * count(&Vec::from_iter(within), rest)
        };
        stretches(*len, regions.iter().map(|region| span_of(region, dim, *len))).into_iter().map(of_stretch).sum()
    }
    let is_cut = |(dim, _): &(&str, usize)| regions.iter().any(|region| region.contains_key(*dim));
    let dims = Vec::from_iter(sizes.iter().map(|(dim, len)| (&**dim, *len)).filter(is_cut));
    count(regions, &dims) as f64 / count(&[&Region::new()], &dims).max(1) as f64
}
