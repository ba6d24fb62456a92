//! The built-in spatial functions and temporal reducers, by name.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spatial {
    Max,
    Min,
    WeightedSum,
    WeightedMean,
    MinOverLevels,
    MaxGradient,
    Mean,
    Quantile,
}

pub const SPATIAL_FUNCS: [(&str, Spatial); 8] = [
    ("max", Spatial::Max),
    ("min", Spatial::Min),
    ("weighted_sum", Spatial::WeightedSum),
    ("weighted_mean", Spatial::WeightedMean),
    ("min_over_levels", Spatial::MinOverLevels),
    ("max_gradient", Spatial::MaxGradient),
    ("mean", Spatial::Mean),
    ("quantile", Spatial::Quantile),
];

impl Spatial {
    pub fn needs_areas(self) -> bool {
        matches!(self, Self::WeightedSum | Self::WeightedMean | Self::MinOverLevels)
    }

    pub fn takes_levels(self) -> bool {
        !matches!(self, Self::WeightedMean | Self::MaxGradient | Self::Mean | Self::Quantile)
    }
}

#[derive(Clone, Copy)]
pub enum Reducer {
    Max,
    Min,
    Sum,
    WeightedMean,
    MeanOfRatios,
    First,
    Quantile,
    TimeOfMax,
    TimeOfMin,
    /// Over seconds.
    Integral,
}

pub const REDUCERS: [(&str, Reducer); 12] = [
    ("max", Reducer::Max),
    ("min", Reducer::Min),
    ("sum", Reducer::Sum),
    ("weighted_mean", Reducer::WeightedMean),
    ("mean_of_ratios", Reducer::MeanOfRatios),
    ("first_landfall", Reducer::First),
    ("mean", Reducer::MeanOfRatios),
    ("quantile", Reducer::Quantile),
    ("time_of_peak", Reducer::TimeOfMax),
    ("time_of_max", Reducer::TimeOfMax),
    ("time_of_min", Reducer::TimeOfMin),
    ("integral", Reducer::Integral),
];
