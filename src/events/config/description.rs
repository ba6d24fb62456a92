//! Attributes that need no variable: when and where an event is, and how large.

use super::spec::{REGIONS, Region, refuse_lost_settings};
use crate::array::time::Calendar;
use crate::base::Result;
use crate::base::yaml::Node;
use crate::field::DType;
use crate::script::function::choose;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fact {
    Start,
    End,
    Duration,
    PeakArea,
    MeanArea,
    /// Latitude is 0, and longitude 1.
    Centroid(usize),
    TrackLength,
    LeastLatitude,
    MostLatitude,
    ExtremeLatitude,
    Landfall,
    Region,
    /// The text that the mask has under this attribute.
    Told(&'static str),
}

pub const SPLIT_FROM: &str = "split_from";
pub const MERGED_INTO: &str = "merged_into";
pub const TRUNCATED: &str = "truncated";

#[rustfmt::skip]
const FACTS: [(&str, Fact); 16] = [
    ("start", Fact::Start), ("end", Fact::End), ("duration_hours", Fact::Duration),
    ("peak_area_km2", Fact::PeakArea), ("mean_area_km2", Fact::MeanArea),
    ("centroid_lat", Fact::Centroid(0)), ("centroid_lon", Fact::Centroid(1)), ("track_length_km", Fact::TrackLength),
    ("min_lat", Fact::LeastLatitude), ("max_lat", Fact::MostLatitude), ("extreme_lat", Fact::ExtremeLatitude),
    ("landfall_time", Fact::Landfall), ("region", Fact::Region),
    (SPLIT_FROM, Fact::Told(SPLIT_FROM)), (MERGED_INTO, Fact::Told(MERGED_INTO)), (TRUNCATED, Fact::Told(TRUNCATED)),
];

pub struct Description {
    pub name: String,
    pub column: usize,
    pub fact: Fact,
    pub region: Region,
    /// The land, or the regions.
    pub map: Option<String>,
}

impl Description {
    pub fn is_one(node: &Node) -> bool {
        node.value().is_string() || node.get("describe").is_some()
    }

    pub fn parse(name: &str, column: usize, node: &Node) -> Result<Self> {
        if node.value().is_mapping() {
            refuse_lost_settings(node, &["describe", "static", "mask", "footprint"])?;
        }
        let fact = node.get("describe").as_ref().unwrap_or(node).parsed(|word| {
            // The names carry their units, which people leave off.
            let fuller = FACTS.iter().map(|(name, _)| name).find(|name| name.starts_with(word));
            choose("description", word, &FACTS)
                .map_err(|error| fuller.iter().fold(error, |error, name| error.help(format_args!("try `{name}`"))))
        })?;
        let map = match (fact, node.get("static")) {
            (Fact::Landfall | Fact::Region, Some(named)) => Some(named.text()?),
            (Fact::Landfall, None) => Some("ais_mask".to_owned()),
            (Fact::Region, None) => {
                return Err(node.error("`static` is missing").help("write {describe: region, static: NAME}"));
            }
            (_, Some(named)) => return Err(named.error("only landfall_time and region take a static")),
            (_, None) => None,
        };
        let region =
            node.get("mask").map_or(Ok(Region::Full), |node| node.parsed(|word| choose("mask", word, &REGIONS)))?;
        Ok(Self { name: name.to_owned(), column, fact, region, map })
    }

    pub fn blank(&self) -> DType {
        match self.fact {
            Fact::Start | Fact::End | Fact::Landfall => DType::Time(Calendar::Standard),
            Fact::Told(_) => DType::Text,
            _ => DType::F64,
        }
    }

    pub fn units(&self) -> Option<&'static str> {
        match self.fact {
            Fact::Duration => Some("h"),
            Fact::PeakArea | Fact::MeanArea => Some("km2"),
            Fact::TrackLength => Some("km"),
            Fact::Centroid(1) => Some("degrees_east"),
            Fact::Centroid(_) | Fact::LeastLatitude | Fact::MostLatitude | Fact::ExtremeLatitude => {
                Some("degrees_north")
            }
            Fact::Start | Fact::End | Fact::Landfall | Fact::Region | Fact::Told(_) => None,
        }
    }

    /// What its value at one step is.
    pub fn step_title(&self) -> &'static str {
        match self.fact {
            Fact::PeakArea | Fact::MeanArea => "area",
            Fact::Centroid(0) => "latitude of the centre",
            Fact::Centroid(_) => "longitude of the centre",
            Fact::LeastLatitude => "least latitude",
            Fact::MostLatitude => "greatest latitude",
            Fact::ExtremeLatitude => "most poleward latitude",
            _ => "",
        }
    }

    pub fn statics(&self) -> impl Iterator<Item = &str> {
        self.map.as_deref().into_iter().chain((self.region != Region::Full).then_some("ais_mask"))
    }

    /// The static that says where land is.
    pub fn land(&self) -> Option<&str> {
        self.map.as_deref().filter(|_| self.fact == Fact::Landfall)
    }
}
