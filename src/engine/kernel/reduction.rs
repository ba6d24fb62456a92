//! The list of statistics. `fold.rs` has the state of each, and `quantile.rs` the one that needs all of its values.

use serde::{Deserialize, Serialize};

use super::quantile::Share;
use crate::array::DType;

/// A way to turn many cells into one. All skip missing cells.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Reduction {
    Sum,
    Product,
    Mean,
    Min,
    Max,
    Variance {
        ddof: f64,
    },
    Std {
        ddof: f64,
    },
    Count,
    Any,
    All,
    Quantile(Share),
    First,
    Last,
    /// The most cells in a row that are not 0. A missing one ends a run.
    LongestRun,

    // The second operand of these is a weight. A missing cell takes its weight with it.
    WeightedSum,
    WeightedMean,
    WeightedVariance,
    WeightedStd,
    /// The sum of the weights alone.
    Weight,

    // These give the second operand of the extreme cell, and of equal cells the least.
    PlaceOfMin,
    PlaceOfMax,

    /// The least-squares slope of the first operand on the second.
    Slope,
    /// Pearson's.
    Correlation,
    Covariance {
        ddof: f64,
    },
}

impl Reduction {
    pub const MEDIAN: Self = Self::quantile(0.5);

    /// Interpolated linearly, as numpy does by default.
    pub const fn quantile(share: f64) -> Self {
        Self::Quantile(Share::linear(share))
    }

    /// What messages call it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sum | Self::WeightedSum => "sum",
            Self::Product => "product",
            Self::Mean | Self::WeightedMean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::Variance { .. } | Self::WeightedVariance => "variance",
            Self::Std { .. } | Self::WeightedStd => "std",
            Self::Count | Self::Weight => "count",
            Self::Any => "any",
            Self::All => "all",
            Self::Quantile(_) => "quantile",
            Self::First => "first",
            Self::Last => "last",
            Self::LongestRun => "longest run",
            Self::PlaceOfMin => "idxmin",
            Self::PlaceOfMax => "idxmax",
            Self::Slope => "trend",
            Self::Covariance { .. } => "covariance",
            Self::Correlation => "correlation",
        }
    }

    /// The same statistic with weights, if there is one.
    pub fn weighted(self) -> Option<Self> {
        match self {
            Self::Sum => Some(Self::WeightedSum),
            Self::Mean => Some(Self::WeightedMean),
            Self::Variance { ddof: 0.0 } => Some(Self::WeightedVariance),
            Self::Std { ddof: 0.0 } => Some(Self::WeightedStd),
            _ => None,
        }
    }

    /// Whether the result is in the units of the input.
    pub fn keeps_units(self) -> bool {
        use Reduction::*;
        matches!(self, Sum | Mean | Min | Max | Std { .. } | Quantile(_) | First | Last | WeightedMean | WeightedStd)
    }

    pub fn applies_to(self, dtype: DType) -> bool {
        use Reduction::*;
        match dtype {
            DType::Text => false,
            DType::Time(_) => {
                matches!(self, Mean | Min | Max | Count | Quantile(_) | First | Last | PlaceOfMin | PlaceOfMax)
            }
            _ => true,
        }
    }

    /// Whether it has a value for no cells at all, or too few.
    pub fn is_never_missing(self) -> bool {
        matches!(self, Self::Count | Self::Any | Self::All)
    }

    /// The type of a result that is not missing.
    pub fn dtype(self, input: DType) -> DType {
        use Reduction::*;
        match (self, input) {
            (Count, _) | (Sum, DType::Bool) | (LongestRun, DType::Bool | DType::Int) => DType::Int,
            (Any | All, _) => DType::Bool,
            (Sum | Min | Max | First | Last | LongestRun, _) => input,
            (Product | Mean | Variance { .. } | Std { .. } | Quantile(_), DType::F32 | DType::Time(_)) => input,
            _ => DType::F64,
        }
    }
}
