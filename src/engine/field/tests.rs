//! Whatever the chunks, a lazy, threaded result equals a plain loop's.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::compute::binary;
use super::resample::Resample;
use super::windows::Rolling;
use super::{DType, Field, Labelled, Name, Plan, Values, Variable};
use crate::array::index::Index;
use crate::array::time::{Calendar, HOUR};
use crate::base::Result;
use crate::kernel::Binary;
use crate::plan::{CellSource, Layout, Reduction};

const DIMS: [&str; 3] = ["time", "y", "x"];

/// Values that a plan takes for a file's.
struct Chunked(Values);

impl CellSource for Chunked {
    fn read(&self, window: &[Index]) -> Result<Values> {
        Ok(self.0.take(window))
    }

    fn label(&self) -> String {
        "chunks".to_owned()
    }
}

#[derive(Clone, Debug)]
struct Case {
    shape: [usize; 3],
    chunks: [usize; 3],
    seed: usize,
}

impl Case {
    /// Small whole numbers, whose sums are exact in any order. About one in seven is missing.
    fn cell(&self, [t, y, x]: [usize; 3]) -> f64 {
        let mixed = (t * 7919 + y * 104_729 + x * 1_299_709 + self.seed) % 1009;
        if mixed.is_multiple_of(7) { f64::NAN } else { mixed as f64 - 500.0 }
    }

    /// The weight makes blocks tiny, so that even a small field takes many.
    fn field(&self) -> Field {
        let cells = positions(self.shape).map(|at| self.cell(at)).collect();
        let layout = Layout { weight: 4000.0, ..Layout::chunked(&self.shape, DType::F64, &self.chunks) };
        let data = Plan::source(layout, std::sync::Arc::new(Chunked(Values::new(&self.shape, cells))));
        let times = Values::times(
            &self.shape[..1],
            (0..self.shape[0] as i64).map(|nth| nth * HOUR).collect(),
            Calendar::Standard,
        );
        Field::from(Variable::new(DIMS.map(Name::from), data).unwrap())
            .assign_coord("time", Variable::along(&"time".into(), times).unwrap())
            .unwrap()
    }
}

fn positions([steps, rows, columns]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> {
    (0..steps).flat_map(move |t| (0..rows).flat_map(move |y| (0..columns).map(move |x| [t, y, x])))
}

fn cases() -> impl Strategy<Value = Case> {
    ([1..30usize, 1..9usize, 1..9usize], [1..12usize, 1..9usize, 1..9usize], 0..1000usize)
        .prop_map(|(shape, chunks, seed)| Case { shape, chunks, seed })
}

fn reductions() -> impl Strategy<Value = Reduction> {
    use Reduction::*;
    prop::sample::select(vec![
        Sum,
        Mean,
        Min,
        Max,
        Count,
        Std { ddof: 0.0 },
        Reduction::MEDIAN,
        Reduction::quantile(0.85),
    ])
}

fn by_loop(reduction: Reduction, cells: impl Iterator<Item = f64>) -> f64 {
    let mut cells: Vec<f64> = cells.filter(|cell| !cell.is_nan()).collect();
    cells.sort_by(f64::total_cmp);
    let count = cells.len() as f64;
    let sum = cells.iter().sum::<f64>();
    match reduction {
        Reduction::Count => count,
        _ if cells.is_empty() => f64::NAN,
        Reduction::Sum => sum,
        Reduction::Mean => sum / count,
        Reduction::Min => cells[0],
        Reduction::Max => cells[cells.len() - 1],
        Reduction::Quantile(crate::kernel::Share { share: q, .. }) => {
            let place = q * (count - 1.0);
            cells[place.floor() as usize]
                + place.fract() * (cells[place.ceil() as usize] - cells[place.floor() as usize])
        }
        _ => (cells.iter().map(|cell| (cell - sum / count).powi(2)).sum::<f64>() / count).sqrt(),
    }
}

fn assert_equal(found: Result<Field>, expected: impl Iterator<Item = f64>) {
    let found: Vec<f64> = found.unwrap().values().unwrap().to_f64().unwrap();
    let expected: Vec<f64> = expected.collect();
    let agree = |(a, b): (&f64, &f64)| a.is_nan() && b.is_nan() || (a - b).abs() < 1e-9;
    assert!(found.len() == expected.len() && found.iter().zip(&expected).all(agree), "{found:?}\n{expected:?}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn reductions_over_any_dimensions(case in cases(), reduction in reductions(), over in any::<[bool; 3]>()) {
        let dims: Vec<Name> = (0..3).filter(|&axis| over[axis]).map(|axis| DIMS[axis].into()).collect();
        let extent = |reduced: bool| [0, 1, 2].map(|axis| if over[axis] == reduced { case.shape[axis] } else { 1 });
        let one = |kept: [usize; 3]| by_loop(reduction, positions(extent(true)).map(|at| case.cell([0, 1, 2].map(|axis| at[axis] + kept[axis]))));
        prop_assume!(!dims.is_empty());
        assert_equal(case.field().reduce(reduction, &dims), positions(extent(false)).map(one));
    }

    #[test]
    fn a_selection_through_resampling_and_arithmetic(case in cases(), reduction in reductions(), hours in 1..7usize, picks in prop::collection::vec(0..100usize, 1..6)) {
        let [steps, rows, columns] = case.shape;
        let field = case.field();
        let picks: Vec<usize> = picks.iter().map(|pick| pick % columns).collect();
        let shifted = binary(Binary::Subtract, binary(Binary::Multiply, &field, 2.0).unwrap(), field.at("time", 0).unwrap()).unwrap();
        let bins = Resample::new(format!("{hours}h").parse().unwrap()).bins(&shifted).unwrap();
        let found = bins.grouping.reduce(&shifted, reduction).unwrap().take("x", &picks.iter().copied().collect());
        let one = |[bin, y, pick]: [usize; 3]| {
            by_loop(reduction, (bin * hours..steps.min((bin + 1) * hours)).map(|t| 2.0 * case.cell([t, y, picks[pick]]) - case.cell([0, y, picks[pick]])))
        };
        assert_equal(found, positions([steps.div_ceil(hours), rows, picks.len()]).map(one));
    }

    #[test]
    fn windows_across_chunks(case in cases(), reduction in reductions(), width in 1..6usize) {
        let rolling = Rolling { widths: vec![("time".into(), width)], center: false, min_periods: 1 };
        let one = |[t, y, x]: [usize; 3]| by_loop(reduction, ((t + 1).saturating_sub(width)..=t).map(|t| case.cell([t, y, x])));
        prop_assume!(reduction != Reduction::Count);
        assert_equal(rolling.reduce(&case.field(), reduction), positions(case.shape).map(one));
    }

    #[test]
    fn running_totals_across_chunks(case in cases()) {
        let one = |[t, y, x]: [usize; 3]| (0..=t).map(|t| case.cell([t, y, x])).filter(|cell| !cell.is_nan()).sum::<f64>();
        assert_equal(case.field().cumsum("time").and_then(|total| total.fill_missing(0.0)), positions(case.shape).map(one));
    }

    #[test]
    fn pieces_joined_and_transposed(case in cases(), cut in 0..30usize) {
        let [steps, rows, columns] = case.shape;
        let field = case.field();
        let pieces = [cut.min(steps)..steps, 0..cut.min(steps)].map(|span| field.take("time", &Index::Span(span)).unwrap());
        let found = super::combine::concat_fields(&pieces, "time").and_then(|joined| joined.transpose(&["x", "time", "y"].map(Name::from)));
        assert_equal(found, positions([columns, steps, rows]).map(|[x, t, y]| case.cell([(t + cut.min(steps)) % steps, y, x])));
    }
}
