//! Steps in which each cell depends on its neighbours along one axis: windows, running totals, slopes.

use std::ops::Range;

use super::{Layout, Node, Plan};
use crate::array::index::{Index, cells, shape_of, whole};
use crate::array::{DType, Grain, Tiling, Values};
use crate::base::{Result, budget};
use crate::kernel::Unary;

/// How many positions behind and ahead a cell depends on.
#[derive(Clone, Copy)]
pub struct Halo(pub usize, pub usize);

impl Halo {
    pub const WHOLE: Halo = Halo(usize::MAX, usize::MAX);
}

/// Turns a stretch of one series, which starts at the given position, into its results, in place.
/// Results within the halo of a cut end are not used.
pub type Kernel = Box<dyn Fn(usize, &mut [f64]) + Send + Sync>;

struct Scan {
    input: Plan,
    axis: usize,
    halo: Halo,
    kernel: Kernel,
    dtype: DType,
}

impl Plan {
    pub fn scan(&self, axis: usize, halo: Halo, dtype: DType, kernel: Kernel) -> Result<Plan> {
        if !self.dtype().is_numeric() {
            crate::base::bail!("expected numbers, found {} values", self.dtype());
        }
        let (shape, mut input) = (self.shape(), self.clone());
        // Pieces several halos long keep the share that is read twice small.
        let piece = self.layout().grain[axis].longest(shape[axis]).max(1);
        let length =
            halo.0.saturating_add(halo.1).saturating_mul(8).clamp(1, shape[axis].max(1)).next_multiple_of(piece);
        let mut layout = Layout { dtype, ..self.layout().clone() };
        if length > piece || halo.0 >= shape[axis] {
            layout.grain[axis] = Grain::Every(length);
        }
        let block: Vec<usize> = layout.grain.iter().zip(shape).map(|(grain, &len)| grain.longest(len)).collect();
        // A block is held in its own type, and twice as float64.
        let room = self.series_room() * self.dtype().size() / 24;
        if cells(&block) > room {
            input = self.memoized();
            let mut free = vec![Grain::FREE; shape.len()];
            free[axis] = layout.grain[axis].clone();
            (layout.grain, layout.weight) = (Tiling::grown(shape, free, room).grains().to_vec(), 1.0);
        }
        Plan::derive(layout, &[&input], Scan { input: input.clone(), axis, halo, kernel, dtype })
    }
}

impl Scan {
    fn with_halo(&self, window: &[Index]) -> (Vec<Index>, Range<usize>) {
        let (wanted, len) = (window[self.axis].iter(), self.input.shape()[self.axis]);
        let (first, last) = (wanted.clone().min().unwrap_or(0), wanted.max().unwrap_or(0));
        let span = first.saturating_sub(self.halo.0)..(last + 1).saturating_add(self.halo.1).min(len);
        let mut wider = window.to_vec();
        wider[self.axis] = Index::Span(span.clone());
        (wider, span)
    }
}

impl Node for Scan {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let ((wider, span), rank) = (self.with_halo(window), window.len());
        let axis_last: Vec<usize> = (0..rank).filter(|&axis| axis != self.axis).chain([self.axis]).collect();
        let turned = self.input.fetch_prepared(&wider)?.transposed(&axis_last);
        let (shape, mut numbers) = (turned.shape().to_vec(), turned.to_f64()?);
        drop(turned);
        for series in numbers.chunks_exact_mut(span.len()) {
            budget::checkpoint()?;
            (self.kernel)(span.start, series);
        }
        let mut wanted = whole(&shape);
        wanted[rank - 1] = window[self.axis].iter().map(|at| at - span.start).collect();
        let results = Unary::FromFloat(self.dtype).apply(&Values::new(&shape, numbers).take(&wanted))?;
        let back: Vec<usize> = (0..rank).filter_map(|axis| axis_last.iter().position(|&from| from == axis)).collect();
        Ok(results.transposed(&back).reshaped(&shape_of(window)))
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        vec![(self.input.clone(), self.with_halo(window).0)]
    }

    fn label(&self) -> String {
        "scan".to_owned()
    }
}
