//! Polynomials and waves in each series.

use std::slice;
use std::sync::Arc;

use super::series::{Gives, by_series};
use crate::array::time::DAY;
use crate::array::{DType, Values};
use crate::base::{Result, bail, error};
use crate::field::model::units::Known;
use crate::field::model::{Attr, Field, Labelled, Name, Sizes, Variable};
use crate::field::verbs::compute::binary;
use crate::field::verbs::units::power;
use crate::kernel::{Binary, Routine, Unary};

const HIGHEST_DEGREE: usize = 20;
const DEGREE: &str = "degree";
/// Coefficients differ in their units, so they only remember those of what was fitted.
const FITTED_UNITS: &str = "fitted_units";

#[doc(hidden)]
impl Field {
    /// As the variable of a polynomial. As in xarray, times are nanoseconds since 1970.
    fn as_abscissa(&self) -> Result<Field> {
        match self.dtype() {
            DType::Time(_) => binary(Binary::Multiply, self.unary(Unary::ToFloat)?.without_meaning(), 1000.0),
            _ => Ok(self.cast(DType::F64)?.without_meaning()),
        }
    }

    /// `name` is a dimension, or a coordinate along one.
    fn fitted<const N: usize>(
        &self,
        name: &str,
        degree: usize,
        routine: Routine,
        gives: [(Gives, DType); N],
    ) -> Result<[Field; N]> {
        if degree > HIGHEST_DEGREE {
            bail!("a polynomial's degree is at most {HIGHEST_DEGREE}, not {degree}");
        }
        if !self.dtype().is_numeric() {
            bail!("expected numbers, found {} values", self.dtype());
        }
        let places = self.coord(name)?.as_abscissa()?;
        let [dim] = places.dims() else { bail!("`{name}` does not lie along one dimension") };
        by_series(routine, &[self, &places], slice::from_ref(dim), gives)
    }

    /// The coefficients from the highest, and the sum of the squared residuals.
    pub fn polyfit(&self, dim: &str, degree: usize) -> Result<[Field; 2]> {
        let gives =
            [Gives::along(DEGREE, degree.saturating_add(1)), Gives::Array(Sizes::new())].map(|it| (it, DType::F64));
        let [coefficients, squares] = self.fitted(dim, degree, Routine::Polyfit { degree }, gives)?;
        let degrees = Variable::along(&DEGREE.into(), Values::vector((0..=degree as i64).rev().collect()))?;
        let mut coefficients = coefficients.assign_coord(DEGREE, degrees)?.transpose(&[DEGREE.into()])?;
        if let Some(units) = self.variable.text_attr("units") {
            let attrs = Arc::make_mut(&mut coefficients.variable.attrs);
            attrs.insert(FITTED_UNITS.to_owned(), units.into());
            attrs
                .extend(self.variable.attrs.get_key_value("units_metadata").map(|(key, it)| (key.clone(), it.clone())));
        }
        Ok([coefficients, squares.knowing(power(self.variable.known(), 2.0).into_difference())])
    }

    /// The polynomial with these coefficients, at each of `places`.
    pub fn polyval(&self, places: &Field) -> Result<Field> {
        let degrees = self.labels(DEGREE).map(|labels| labels.data.load()).transpose()?;
        let degrees = degrees.filter(|it| it.dtype() == DType::Int).ok_or_else(|| {
            error!("coefficients need the dimension `{DEGREE}`, labelled by whole numbers")
                .help("polyfit() gives those")
        })?;
        let degrees: &[i64] = degrees.cells();
        if degrees.iter().any(|degree| !(0..=HIGHEST_DEGREE as i64).contains(degree)) {
            bail!("a polynomial's degrees lie between 0 and {HIGHEST_DEGREE}");
        }
        let places = places.as_abscissa()?;
        let mut sum = binary(Binary::Multiply, &places, 0.0)?;
        for degree in (0..=degrees.iter().copied().max().unwrap_or(0)).rev() {
            sum = binary(Binary::Multiply, sum, &places)?;
            for at in (0..degrees.len()).filter(|&at| degrees[at] == degree) {
                let coefficient = Field::new(None, self.at(DEGREE, at)?.variable, &self.coords);
                sum = binary(Binary::Add, sum, coefficient.without_meaning())?;
            }
        }
        let attrs = Arc::make_mut(&mut sum.variable.attrs);
        for (from, to) in [(FITTED_UNITS, "units"), ("units_metadata", "units_metadata")] {
            attrs.extend(self.variable.attrs.get(from).map(|attr: &Attr| (to.to_owned(), attr.clone())));
        }
        Ok(sum)
    }

    /// What is left of each series once its polynomial is taken away.
    pub fn detrend(&self, dim: &str, degree: usize) -> Result<Field> {
        let [rest] = self.fitted(dim, degree, Routine::Detrend { degree }, [(Gives::Series, self.dtype().float())])?;
        Ok(rest.knowing(self.variable.known().into_difference()))
    }

    /// The real and imaginary parts, along `frequency`: in cycles per day along time, and else per unit of the labels.
    pub fn rfft(&self, dim: &Name) -> Result<[Field; 2]> {
        let places = self.positions_along(dim, DAY as f64)?;
        let [first, .., last] = places[..] else { bail!("a spectrum needs two positions along `{dim}`") };
        let step = (last - first) / (places.len() - 1) as f64;
        // Months and years count as even.
        let slack = if self.times_along(dim).is_some() && step > 27.0 { 0.1 } else { 1e-3 };
        if !places.windows(2).all(|pair| ((pair[1] - pair[0]) / step - 1.0).abs() <= slack) {
            let help = "make them even first, as with resample() and interpolate_na()";
            return Err(error!("spectra and filters need even steps along `{dim}`").help(help));
        }
        let name = Name::from("frequency");
        let count = places.len() / 2 + 1;
        let gives = [(); 2].map(|()| (Gives::along(&name, count), DType::F64));
        let frequencies = (0..count).map(|nth| nth as f64 / (places.len() as f64 * step.abs())).collect();
        let units: Known = power(self.units_along(dim, DAY as f64), -1.0);
        let labels = Variable::along(&name, Values::vector(frequencies))?.knowing(units);
        let [real, imaginary] = by_series(Routine::Fourier, &[self], slice::from_ref(dim), gives)?
            .map(|part| part.knowing(self.variable.known().into_difference()).assign_coord(&name, labels.clone()));
        Ok([real?, imaginary?])
    }
}
