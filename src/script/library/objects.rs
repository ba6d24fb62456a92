//! Connected objects.

use std::sync::Arc;

use rhai::{Dynamic, FnPtr};

use crate::array::time::parse_duration;
use crate::base::{Result, Within, bail};
use crate::convert::{FromScript, map_of};
use crate::field::objects::{self, Filter, Length, Rules, Shape};
use crate::field::{Attr, Attrs, Field, Labelled, Variable};
use crate::function::{Call, Topic, define, give};
use crate::options::Literal::{Flag, Text, Whole};
use crate::options::{Keyword, Options, option};

pub const TOPIC: Topic = Topic {
    title: "Objects",
    functions: &[define(
        "label(mask, options?)",
        "Numbers the connected objects of a boolean field on time and space from 1, in order of first appearance, with \
         0 outside. Cells join across faces, across the seam of a global grid, and by overlap in time. The options are \
         those of `events.detect`. With `follow: \"largest\"`, the attributes `split_from` \
         and `merged_into` list another label, or 0, for each label.",
        "label(field([[1, 0, 1], [1, 0, 0]])).values() => [[1, 0, 2], [1, 0, 0]]",
        label,
    )
    .options(1..=1, &OPTIONS)
    .aka("ndimage.label connected_components track blobs StitchBlobs")],
};

/// Whether a track follows only the largest overlap.
const FOLLOWS_LARGEST: [(&str, bool); 2] = [("all", false), ("largest", true)];

const OPTIONS: [Keyword; 9] = [
    option("diagonal", "whether cells that share only a corner join").or(Flag(false)),
    option("wrap", "whether cells join across the seam, by default on a global grid"),
    option("min_cells", "the fewest cells of an object at one step").or(Whole(0)),
    option("min_area_km2", "the least area of an object at one step").or(Whole(0)),
    option("filter", "a function of an object, which says whether to keep it"),
    option("min_overlap", "the share of the smaller object's area that two must have in common").or(Whole(0)),
    option("min_duration", "how long a track must last: steps, or a time such as \"6h\""),
    option("max_gap", "how long a track may vanish and still go on: steps, or a time"),
    option("follow", "which overlaps a track follows").one_of(&FOLLOWS_LARGEST).or(Text("all")),
];

/// The names of `label`'s options, which are also keys of a config.
pub const RULES: [&str; OPTIONS.len()] = {
    let mut names = [""; OPTIONS.len()];
    let mut nth = 0;
    while nth < names.len() {
        names[nth] = OPTIONS[nth].name;
        nth += 1;
    }
    names
};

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
    let options = options.read_as(&OPTIONS);
    let rules = Rules {
        diagonal: options.value("diagonal")?,
        wrap: options.get("wrap")?,
        min_cells: options.value("min_cells")?,
        min_area_km2: options.value("min_area_km2")?,
        min_overlap: options.value("min_overlap")?,
        min_duration: options.get("min_duration")?,
        max_gap: options.get("max_gap")?,
        follows_largest: options.chosen("follow", &FOLLOWS_LARGEST)?,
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
    let mask = call.get::<Field>(0)?;
    let options = call.options()?;
    let rules = rules_of(&options)?;
    let function = options.get::<FnPtr>("filter")?;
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
    let time = found.frame.time.clone();
    let [rows, columns] = found.frame.space.clone();
    let labels = Variable::new([time.clone(), rows, columns], found.plan())?.with_attrs(attrs);
    let labels = if mask.variable.has_dim(&time) { labels } else { labels.without(&[time])? };
    give(Field::new(Some("labels".into()), labels.arranged(mask.dims())?, mask.coords()))
}
