//! Whose numbers to give, and what that decides.

/// Whose numbers to give where zagg's are wrong.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Compat {
    /// The right ones.
    #[default]
    None,
    /// zagg's, so that a published table can be reproduced.
    Zagg,
}

/// Each way in which zagg's numbers are wrong. The default has none of them.
#[derive(Clone, Copy, Default)]
pub struct Policy {
    /// An event sees only the granules of its own steps: no neighbours, and never the whole record.
    pub keeps_to_own_granules: bool,
    /// The bins of `resample` count from the first granule, wherever the event's steps lie.
    pub bins_follow_granules: bool,
    /// A step goes to the bin of its stamp, also if that is the end of the period that its bounds give.
    pub bins_follow_stamps: bool,
    /// A bin of `resample` is made from whatever steps it has, and in a sum a missing value is 0.
    pub takes_partial_bins: bool,
    /// A `sum` or an `integral` adds up what there is, and is not missing over a gap.
    pub totals_skip_gaps: bool,
    /// The area of a missing cell counts toward a mean, and a sum of only such cells is 0.
    pub weighs_missing_cells: bool,
    /// A static mask, such as the ice sheet, holds where its value is missing.
    pub missing_static_holds: bool,
    /// A gradient along a parallel is divided by the sine of the latitude, not by the cosine.
    pub gradient_divides_by_sine: bool,
    /// A gradient takes neighbours in their stored order, and so splits a grid at its seam.
    pub gradient_keeps_stored_order: bool,
}

impl Compat {
    pub fn policy(self) -> Policy {
        match self {
            Self::None => Policy::default(),
            Self::Zagg => Policy {
                keeps_to_own_granules: true,
                bins_follow_granules: true,
                bins_follow_stamps: true,
                takes_partial_bins: true,
                totals_skip_gaps: true,
                weighs_missing_cells: true,
                missing_static_holds: true,
                gradient_divides_by_sine: true,
                gradient_keeps_stored_order: true,
            },
        }
    }
}
