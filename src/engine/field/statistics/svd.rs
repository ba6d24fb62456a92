//! The singular values and vectors of a matrix that need not fit in memory.
//!
//! The matrix streams past in bands of whole rows, whose heights depend on its shape alone. That gives the vectors of one
//! side. Those of the other are a lazy product with them.

use std::slice;

use faer::{Mat, MatRef};

use super::series::{Gives, by_series};
use crate::array::index::Index;
use crate::array::{BLOCK_CELLS, DType, Grain, Tiling, Values};
use crate::base::{Result, bail, budget, error, listing};
use crate::exec::{self, Blocks, Output};
use crate::field::model::{Field, Labelled, Name, Variable};
use crate::kernel::Routine;
use crate::plan::Plan;

/// Up to this width one exact pass is quicker than a search for a few modes.
const NARROW: usize = 512;
const WIDEST_FOR_ALL_MODES: usize = 4096;
/// The search holds a few dozen vectors of this length, at most, to spare its input a rechunking.
const LONGEST_SEARCHED: usize = 1 << 16;
/// Vectors that are sought beside those that are wanted, and the sets of them that are held.
const SPARE_MODES: usize = 8;
const SETS_HELD: usize = 6;
const MOST_PASSES: usize = 500;
/// The search ends when each residual is this share of the greatest eigenvalue.
const TOLERANCE: f64 = 1e-11;

/// The values, descending, and a column for each.
type Modes = (Vec<f64>, Mat<f64>);

/// What `join` makes of what `work` gives for each band of `height` rows of `matrix`, in their order.
fn over_bands(
    matrix: &Plan,
    height: usize,
    work: impl Fn(MatRef<f64>) -> Mat<f64> + Sync,
    join: impl Fn(Mat<f64>, Mat<f64>) -> Mat<f64>,
) -> Result<Mat<f64>> {
    let width = matrix.shape()[1];
    let bands = Tiling::new(matrix.shape(), vec![Grain::Every(height), Grain::Every(width)]);
    let of_band = |_, _: &[Index], given: Vec<Values>| {
        budget::reserve(given[0].len().saturating_mul(3 * size_of::<f64>()))?;
        let numbers = given[0].to_f64()?;
        if !numbers.iter().all(|x| x.is_finite()) {
            return Err(error!("svd() needs a value in every cell").help("use dropna() or fillna() first"));
        }
        Ok(work(MatRef::from_row_major_slice(&numbers, numbers.len() / width, width)))
    };
    let mut total = None;
    exec::run(vec![Output::of(matrix, Blocks::InOrder(bands))], of_band, |_, _, part| {
        total = Some(match total.take() {
            Some(earlier) => join(earlier, part),
            None => part,
        });
        Ok(())
    })?;
    total.ok_or_else(|| error!("internal error: a matrix has no rows"))
}

fn beside(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let cell =
        |row, column| if column < left.ncols() { left[(row, column)] } else { right[(row, column - left.ncols())] };
    Mat::from_fn(left.nrows(), left.ncols() + right.ncols(), cell)
}

fn decomposed(matrix: MatRef<f64>) -> Result<Modes> {
    let svd = matrix.thin_svd().map_err(|_| error!("the singular values do not settle"))?;
    Ok((svd.S().column_vector().iter().copied().collect(), svd.V().to_owned()))
}

/// By the triangle of a QR decomposition, which keeps the digits of small values.
fn all_modes(matrix: &Plan) -> Result<Modes> {
    let width = matrix.shape()[1];
    let triangle = |rows: MatRef<f64>| rows.qr().thin_R().to_owned();
    let join =
        |earlier: Mat<f64>, later: Mat<f64>| triangle(beside(earlier.transpose(), later.transpose()).transpose());
    let height = (4 * width).min(WIDEST_FOR_ALL_MODES).max(BLOCK_CELLS / width);
    decomposed(over_bands(matrix, height, triangle, join)?.as_ref())
}

/// The leading eigenvectors of the matrix's transpose times itself, by block Lanczos with restarts.
fn leading_modes(matrix: &Plan, count: usize) -> Result<Modes> {
    let width = matrix.shape()[1];
    let set = count + SPARE_MODES;
    budget::reserve(width.saturating_mul(4 * SETS_HELD * set * size_of::<f64>()))?;
    let height = (16 * BLOCK_CELLS / width).max(set);
    // Any start will do that has some of every mode.
    let mut next = Mat::from_fn(width, set, |row, column| (((row * set + column + 1) as f64).sin() * 1e6).fract());
    let [mut basis, mut images] = [Mat::zeros(width, 0), Mat::zeros(width, 0)];
    for _ in 0..MOST_PASSES {
        let new = beside(basis.as_ref(), next.as_ref()).qr().compute_thin_Q().subcols(basis.ncols(), set).to_owned();
        let image =
            over_bands(matrix, height, |rows| rows.transpose() * (rows * new.as_ref()), |sum, part| sum + part)?;
        [basis, images] = [beside(basis.as_ref(), new.as_ref()), beside(images.as_ref(), image.as_ref())];
        let (squares, turn) = decomposed((basis.transpose() * images.as_ref()).as_ref())?;
        let best = turn.subcols(0, turn.ncols().min(2 * set));
        let [vectors, their_images] = [&basis, &images].map(|all| all.as_ref() * best);
        next = Mat::from_fn(width, set, |row, mode| their_images[(row, mode)] - squares[mode] * vectors[(row, mode)]);
        if (0..count).all(|mode| next.col(mode).norm_l2() <= TOLERANCE * squares[0]) {
            return Ok((squares.into_iter().map(f64::sqrt).collect(), vectors));
        }
        if basis.ncols() >= SETS_HELD * set {
            [basis, images] = [vectors, their_images];
        }
    }
    Err(error!("the singular values do not settle in {MOST_PASSES} passes").help("ask for fewer modes"))
}

#[doc(hidden)]
impl Field {
    /// numpy's `u`, `s` and `vh`, along the dimension `mode`: all, or only the first `count`.
    pub fn svd(&self, count: Option<usize>) -> Result<[Field; 3]> {
        let (&[rows, columns], true) = (self.shape(), self.dtype().is_numeric()) else {
            let error =
                error!("svd() needs numbers on two dimensions, not {} on ({})", self.dtype(), listing(self.dims()));
            return Err(error.help("lay several in a row with stack()"));
        };
        let rank = rows.min(columns);
        let count = count.unwrap_or(rank);
        if !(1..=rank).contains(&count) {
            bail!("a matrix of {rows} by {columns} has {rank} modes, and cannot give {count}");
        }
        let searches = rank > NARROW && (SETS_HELD + 1) * (count + SPARE_MODES) <= rank / 2;
        if !searches && rank > WIDEST_FOR_ALL_MODES {
            let error = error!("a matrix of {rows} by {columns} is too large for {count} modes");
            return Err(error.help("ask for the first few, as in svd(x, 10)"));
        }
        let is_turned = columns > rows && !(searches && columns <= LONGEST_SEARCHED);
        let [long, wide] = if is_turned { [1, 0] } else { [0, 1] }.map(|axis| self.dims()[axis].clone());
        let source = if searches { self.with_data(self.data().kept()) } else { self.clone() };
        let matrix = source.variable.arranged([long, wide.clone()])?.data;
        let (values, vectors) = if searches { leading_modes(&matrix, count)? } else { all_modes(&matrix)? };
        let len = vectors.nrows();
        // Either sign is right, so the greatest entry is made positive.
        let sign = |mode| {
            vectors.col(mode).iter().fold(0.0f64, |most, &x| if x.abs() > most.abs() { x } else { most }).signum()
        };
        let signs: Vec<f64> = (0..count).map(sign).collect();
        let scaled = |by: &dyn Fn(usize) -> f64| {
            let cells =
                (0..len * count).map(|at| vectors[(at / count, at % count)] * signs[at % count] * by(at % count));
            Values::new(&[len, count], cells.collect())
        };
        let noise = values[0] * if searches { TOLERANCE.sqrt() } else { len as f64 * f64::EPSILON };
        let inverse = scaled(&|mode| if values[mode] > noise { 1.0 / values[mode] } else { 0.0 });
        let mode = Name::from("mode");
        let gives = [(Gives::along(&mode, count), DType::F64)];
        let [other] = by_series(Routine::Project(inverse), &[&source], slice::from_ref(&wide), gives)?;
        let own = Field::new(None, Variable::new([wide, mode.clone()], scaled(&|_| 1.0))?, &self.coords);
        let [u, vh] = if is_turned { [own, other] } else { [other, own] };
        let s = Field::from(Variable::along(&mode, Values::vector(values[..count].to_vec()))?);
        let labels = Variable::along(&mode, Values::vector((0..count as i64).collect()))?;
        let labelled = |field: Field| field.assign_coord(&mode, labels.clone());
        Ok([
            labelled(u.transpose(&self.dims()[..1])?)?,
            labelled(s.knowing(self.variable.known().into_difference()))?,
            labelled(vh.transpose(slice::from_ref(&mode))?)?,
        ])
    }
}
