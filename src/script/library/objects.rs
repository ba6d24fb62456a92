//! Connected objects.

use std::sync::Arc;

use rhai::{Dynamic, FnPtr};

use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail};
use crate::convert::{FromScript, map_of};
use crate::field::objects::{self, Filter, Length, Rules, Shape};
use crate::field::{Attr, Attrs, Field, Labelled, Variable};
use crate::function::{Call, Options, Topic, define, give};

pub const TOPIC: Topic = Topic {
    title: "Objects",
    functions: &[define(
        "label(mask, options?)",
        "Numbers the connected objects of a boolean field on time and space from 1, in order of first appearance, with \
         0 outside. Cells join across faces, across the seam of a global grid, and by overlap in time. The options are \
         those of `events.detect`: `diagonal`, `wrap`, `min_cells`, `min_area_km2`, `filter` (a function of an object), \
         `min_overlap`, `min_duration`, `max_gap` and `follow`. With `follow: \"largest\"`, the attributes `split_from` \
         and `merged_into` list another label, or 0, for each label.",
        "label(field([[1, 0, 1], [1, 0, 0]])).values() => [[1, 0, 2], [1, 0, 0]]",
        label,
    )
    .aka("ndimage.label connected_components track blobs StitchBlobs")],
};

pub const RULES: [&str; 9] =
    ["diagonal", "wrap", "min_cells", "min_area_km2", "filter", "min_overlap", "min_duration", "max_gap", "follow"];

impl FromScript for Length {
    fn from_script(value: &Dynamic) -> Result<Self> {
        if !value.is_string() {
            return usize::from_script(value).map(Self::Steps);
        }
        match parse_duration(&value.to_string())? {
            micros @ 0.. => Ok(Self::Micros(micros)),
            _ => bail!("a length of time cannot be negative"),
        }
    }
}

/// All of [`RULES`] but the filter.
pub fn rules_of(options: &Options) -> Result<Rules> {
    let rules = Rules {
        diagonal: options.get("diagonal")?.unwrap_or(false),
        wrap: options.get("wrap")?,
        min_cells: options.get("min_cells")?.unwrap_or(0),
        min_area_km2: options.get("min_area_km2")?.unwrap_or(0.0),
        min_overlap: options.get("min_overlap")?.unwrap_or(0.0),
        min_duration: options.get("min_duration")?,
        max_gap: options.get("max_gap")?,
        follows_largest: options.choice("follow", &[("all", false), ("largest", true)])?.unwrap_or(false),
    };
    if !(0.0..=1.0).contains(&rules.min_overlap) {
        bail!("`min_overlap` is a share from 0 to 1, not {}", rules.min_overlap);
    }
    Ok(rules)
}

/// An object as a filter sees it.
pub fn shown(shape: &Shape) -> Dynamic {
    let Shape { cells, area_km2, length_km, width_km, orientation, centroid: [lat, lon] } = *shape;
    let mut object = map_of([
        ("area_km2", area_km2),
        ("length_km", length_km),
        ("width_km", width_km),
        ("orientation", orientation),
        ("lat", lat),
        ("lon", lon),
    ]);
    object.insert("cells".into(), (cells as i64).into());
    object.into()
}

fn label(call: &Call) -> Result<Dynamic> {
    let (mask, options) = (call.get::<Field>(0)?, call.options(1, &RULES)?);
    let (rules, function) = (rules_of(&options)?, options.get::<FnPtr>("filter")?);
    let keeps = function.map(|function| {
        move |shape: &Shape| {
            bool::from_script(&call.back(&function, vec![shown(shape)])?).within(|| "the filter's result")
        }
    });
    let found = Arc::new(objects::label(&mask, &rules, keeps.as_ref().map(|keeps| keeps as &Filter))?);
    let mut attrs = Attrs::new();
    if rules.follows_largest {
        let lineage = found.lineage()?;
        let list = |side: usize| Attr::List(lineage.iter().map(|pair| Attr::Int(pair[side].into())).collect());
        attrs.extend([("split_from".to_owned(), list(0)), ("merged_into".to_owned(), list(1))]);
    }
    let (time, [rows, columns]) = (found.frame.time.clone(), found.frame.space.clone());
    let labels = Variable::new([time.clone(), rows, columns], found.plan())?.with_attrs(attrs);
    let labels = if mask.variable.has_dim(&time) { labels } else { labels.without(&[time])? };
    give(Field::new(Some("labels".into()), labels.arranged(mask.dims())?, mask.coords()))
}
