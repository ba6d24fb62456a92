//! How a user asks for variables to be stored: xarray's `encoding`.

use indexmap::IndexMap;

use super::coding::{Packing, as_f64};
use super::{Coding, TimeUnits};
use crate::base::{Result, Within, bail, error, unknown};
use crate::field::{Attr, Attrs, DType, Variable, Variables};
use crate::raw::Stored;

const CODING_KEYS: [&str; 6] = ["dtype", "scale_factor", "add_offset", "_FillValue", "units", "calendar"];
/// Zarr has `chunks`, and NetCDF the rest.
const LAYOUT_KEYS: [&str; 5] = ["chunks", "chunksizes", "zlib", "complevel", "shuffle"];
/// xarray's and netCDF4's, where `zlib` is asked for without one.
const USUAL_LEVEL: i64 = 4;

/// By variable.
#[derive(Clone, Debug, Default)]
pub struct Encodings(IndexMap<String, Attrs>);

impl Encodings {
    /// `deflates` tells whether the format takes NetCDF's settings for compression.
    pub fn new(given: Attrs, deflates: bool) -> Result<Self> {
        let known = || CODING_KEYS.iter().chain(&LAYOUT_KEYS[..if deflates { LAYOUT_KEYS.len() } else { 2 }]);
        let checked = |(name, settings): (String, Attr)| {
            let Attr::Map(settings) = settings else {
                let help = "it goes by variable, as in #{tas: #{dtype: \"int16\", scale_factor: 0.01}}";
                return Err(error!("the encoding of `{name}` is not a map").help(help));
            };
            match settings.keys().find(|key| !known().any(|own| own == key)) {
                Some(key) => Err(unknown("setting", key, known()).within(format_args!("the encoding of `{name}`"))),
                None => Ok((name, settings)),
            }
        };
        given.into_iter().map(checked).collect::<Result<_>>().map(Self)
    }

    pub fn check_names(&self, variables: &Variables) -> Result<()> {
        match self.0.keys().find(|name| !variables.contains_key(name.as_str())) {
            Some(name) => Err(unknown("variable", name, variables.keys()).within("the encoding")),
            None => Ok(()),
        }
    }

    pub fn setting(&self, name: &str, key: &str) -> Option<&Attr> {
        self.0.get(name)?.get(key).filter(|value| **value != Attr::Null)
    }

    /// The lengths of a chunk: a list of all, or a map of some, with the others whole.
    pub fn chunks(&self, name: &str, variable: &Variable) -> Result<Option<Vec<usize>>> {
        let length = |value: &Attr| match value {
            Attr::Int(len @ 1..) => Ok(*len as usize),
            _ => bail!("a chunk's length is a whole number from 1, not {value}"),
        };
        Ok(Some(match self.setting(name, "chunks").or(self.setting(name, "chunksizes")) {
            None => return Ok(None),
            Some(Attr::List(all)) if all.len() == variable.dims.len() => {
                all.iter().map(length).collect::<Result<_>>()?
            }
            Some(Attr::Map(some)) => {
                if let Some(dim) = some.keys().find(|dim| !variable.has_dim(dim)) {
                    return Err(unknown("dimension", dim, &*variable.dims));
                }
                variable
                    .sizes()
                    .map(|(dim, len)| some.get(&*dim).map_or(Ok(len.max(1)), length))
                    .collect::<Result<_>>()?
            }
            Some(other) => bail!("chunks need a length for each of {} dimensions, not {other}", variable.dims.len()),
        }))
    }

    /// The level of deflate, which is otherwise `usual`, and whether bytes are shuffled first.
    pub fn compression(&self, name: &str, usual: i64) -> Result<(i32, bool)> {
        let flag = |key: &str| match self.setting(name, key) {
            None => Ok(None),
            Some(Attr::Bool(flag)) => Ok(Some(*flag)),
            Some(other) => bail!("`{key}` is true or false, not {other}"),
        };
        let level = match (flag("zlib")?, self.setting(name, "complevel")) {
            (Some(false), _) => Attr::Int(0),
            (_, Some(level)) => level.clone(),
            (Some(true), None) if usual == 0 => Attr::Int(USUAL_LEVEL),
            _ => Attr::Int(usual),
        };
        match level {
            Attr::Int(level @ 0..=9) => Ok((level as i32, flag("shuffle")?.unwrap_or(true))),
            _ => bail!("compression is a level from 0 to 9, not {level}"),
        }
    }

    /// `usual`, as it is asked for. The bounds of a time follow that time.
    pub fn coding(&self, name: &str, variables: &Variables, usual: Coding) -> Result<Coding> {
        let parent = variables.iter().find(|(_, it)| usual.time.is_some() && it.text_attr("bounds") == Some(name));
        let owner = parent.map_or(name, |(parent, _)| parent);
        match self.0.get(owner).filter(|settings| CODING_KEYS.iter().any(|key| settings.contains_key(*key))) {
            Some(settings) => changed(usual, variables[name].dtype(), settings).within(|| "its encoding"),
            None => Ok(usual),
        }
    }
}

fn changed(mut coding: Coding, dtype: DType, settings: &Attrs) -> Result<Coding> {
    let given = |key: &str| settings.get(key).filter(|value| **value != Attr::Null);
    let text = |key: &str| given(key).map(Attr::to_string);
    let number = |key: &str| match given(key) {
        Some(value) if !as_f64(value).is_finite() => bail!("`{key}` must be a number, not {value}"),
        value => Ok(value.map(as_f64)),
    };
    if dtype == DType::Text {
        bail!("text is always stored as text");
    }
    match (dtype, text("units"), text("calendar")) {
        (_, None, None) => {}
        (DType::Time(own), units, calendar) => {
            let calendar = calendar.map_or(Ok(own), |name| name.parse())?;
            own.shared_with(calendar).map_err(|cause| cause.help("use convert_calendar() first"))?;
            let units = units.or(coding.time.map(|it| it.to_string())).unwrap_or_default();
            let parsed = TimeUnits::parse(&units, Some(&calendar.to_string()))?;
            coding.time =
                Some(parsed.ok_or_else(|| error!("`{units}` are no units of time, as \"days since 1850-01-01\" are"))?);
            coding.stored = Stored::F64;
        }
        _ => return Err(error!("only times take `units` and `calendar`").help("use convert_units() or assign_attrs()")),
    }
    if let Some(name) = text("dtype") {
        coding.stored = numeric_type(&name)?;
        coding.boolean = false;
    }
    let [scale, offset] = [number("scale_factor")?, number("add_offset")?];
    if scale == Some(0.0) {
        bail!("`scale_factor` cannot be 0");
    }
    let packing = Packing { scale: scale.unwrap_or(1.0), offset: offset.unwrap_or(0.0), single: false };
    coding.packing = scale.or(offset).map(|_| packing);
    let may_be_missing = !std::mem::take(&mut coding.missing).is_empty();
    let marker = match (settings.get("_FillValue"), coding.stored.limits()) {
        (Some(Attr::Null), _) => return Ok(coding),
        (Some(marker @ (Attr::Int(_) | Attr::Float(_))), _) => marker.clone(),
        (Some(other), _) => bail!("`_FillValue` must be a number, or () for none, not {other}"),
        (None, _) if !may_be_missing => return Ok(coding),
        (None, Some((least, most))) => Attr::Int((if least < 0 { least } else { most }).min(i64::MAX.into()) as i64),
        (None, None) => Attr::Float(f64::NAN),
    };
    coding.add_missing(&marker, coding.stored);
    if coding.missing.is_empty() {
        bail!("{} cannot hold the `_FillValue` {marker}", coding.stored);
    }
    Ok(coding)
}

/// By numpy's names, long or short.
fn numeric_type(name: &str) -> Result<Stored> {
    use Stored::*;
    let all = [I8, U8, I16, U16, I32, U32, I64, U64, F32, F64];
    let is_named = |stored: &Stored| {
        let long = stored.to_string();
        name.eq_ignore_ascii_case(&long) || name.trim_start_matches('<') == format!("{}{}", &long[..1], stored.size())
    };
    all.into_iter().find(is_named).ok_or_else(|| unknown("type", name, all.map(|stored| stored.to_string())))
}
