//! A step in which each cell depends on its neighbours along one axis.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::blockwise::{Blockwise, Need};
use crate::array::index::{Index, shape_of, whole};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::kernel::Unary;
use crate::kernel::sweep::Sweep;
use crate::plan::layout::Layout;

#[derive(Clone, Serialize, Deserialize)]
pub struct Along {
    pub axis: usize,
    pub len: usize,
    pub sweep: Sweep,
    pub dtype: DType,
}

impl Along {
    fn reach_of(&self, wanted: &Range<usize>) -> Range<usize> {
        let [behind, ahead] = self.sweep.reach();
        wanted.start.saturating_sub(behind)..wanted.end.saturating_add(ahead).min(self.len)
    }

    /// Ascending stretches that hold all of `wanted`. Two are one where their reaches meet.
    fn stretches(&self, wanted: &Index) -> Vec<Range<usize>> {
        let mut runs = wanted.runs();
        runs.sort_by_key(|run| run.start);
        let mut stretches: Vec<Range<usize>> = Vec::new();
        for run in runs {
            match stretches.last_mut() {
                Some(last) if self.reach_of(&run).start <= self.reach_of(last).end => last.end = last.end.max(run.end),
                _ => stretches.push(run),
            }
        }
        stretches
    }

    fn over(&self, stretch: &Range<usize>, given: Values) -> Result<Values> {
        let floats = Unary::Cast(given.dtype().float()).apply(&given)?;
        drop(given);
        let results = self.sweep.apply(floats, self.axis, self.reach_of(stretch), stretch.clone())?;
        Unary::FromFloat(self.dtype).apply(&results)
    }
}

impl Blockwise for Along {
    fn label(&self) -> String {
        match &self.sweep {
            Sweep::CumSum => "cumsum".to_owned(),
            Sweep::Slope(_) => "differentiate".to_owned(),
            Sweep::Rolling(rolling) => format!("rolling {}", rolling.reduction.name()),
            Sweep::RunLengths(_) => "run_lengths".to_owned(),
        }
    }

    fn layout(&self, inputs: &[&Layout]) -> Layout {
        let [behind, ahead] = self.sweep.reach();
        Layout { dtype: self.dtype, ..inputs[0].clone() }.with_halo(self.axis, behind.saturating_add(ahead))
    }

    fn needs(&self, out: &[Index]) -> Vec<Need> {
        let need = |stretch: &Range<usize>| {
            let mut window = out.to_vec();
            window[self.axis] = Index::Span(self.reach_of(stretch));
            Need { input: 0, window }
        };
        self.stretches(&out[self.axis]).iter().map(need).collect()
    }

    fn compute(&self, out: &[Index], mut given: Vec<Values>) -> Result<Values> {
        let wanted = &out[self.axis];
        if let Index::Span(span) = wanted {
            return self.over(span, given.swap_remove(0));
        }
        let shape = shape_of(out);
        let mut results = Values::blank(self.dtype, &shape)?;
        let mut order: Vec<usize> = (0..wanted.len()).collect();
        order.sort_by_key(|&nth| wanted.get(nth));
        let mut rest = &order[..];
        for (stretch, values) in self.stretches(wanted).iter().zip(given) {
            let (own, later) = rest.split_at(rest.partition_point(|&nth| wanted.get(nth) < stretch.end));
            rest = later;
            let mut picks = whole(&shape);
            picks[self.axis] = own.iter().map(|&nth| wanted.get(nth) - stretch.start).collect();
            let mut places = whole(&shape);
            places[self.axis] = own.iter().copied().collect();
            results.put(&places, &self.over(stretch, values)?.take(&picks));
        }
        Ok(results)
    }
}
