//! Maps of a published dataset. All its periods share one scale, so that they can be compared.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::array::index::Index;
use crate::base::{ErrorKind, Result, error};
use crate::datasets::{GEOGRAPHIC, Instance, Stored};
use crate::field::geo::{Grid, in_plane_of};
use crate::field::{Field, Labelled, Name};
use crate::io::plot::overlay::{self, Overlay};
use crate::io::plot::{Center, Figure, Format, Style};

/// A larger grid is thinned to this many cells along its longer side.
const MOST_ALONG: usize = 600;
/// The scale is found from as many periods as hold this many cells.
const CELLS_FOR_SCALE: usize = 8_000_000;
/// The share of values at each end that may lie beyond the scale.
const TAIL: f64 = 0.002;

pub struct Mapped<'a> {
    instance: &'a Instance,
    id: &'a str,
    stored: Stored,
    field: Field,
}

struct Scale {
    range: [f64; 2],
    colours: String,
}

impl<'a> Mapped<'a> {
    pub fn of(instance: &'a Instance, id: &'a str) -> Result<Self> {
        let stored = instance.published_store(id).and_then(|_| instance.require(id))?;
        let field = stored.dataset.field(stored.text("variable").unwrap_or_default())?;
        Ok(Self { instance, id, stored, field })
    }

    fn other_dims(&self) -> Vec<Name> {
        self.field.dims().iter().filter(|dim| !["time", "y", "x"].contains(&&***dim)).cloned().collect()
    }

    /// The last one by default.
    fn position_of(&self, text: Option<&str>) -> Result<usize> {
        let Stored { periods, .. } = &self.stored;
        let period = self.stored.period();
        let Some(text) = text else { return Ok(periods.len().saturating_sub(1)) };
        let span = period.first_in(text).and_then(|first| Ok([first, period.last_in(text)?]));
        let [first, last] = span.map_err(|mistake| mistake.of_kind(ErrorKind::Usage))?;
        if first != last {
            let error = error!("{text} is more than one period of this {period} dataset");
            return Err(error
                .help(format_args!("choose one from {} to {}", period.id(first), period.id(last)))
                .of_kind(ErrorKind::Usage));
        }
        let absent =
            || error!("`{}` does not have this period, {}", self.id, period.id(first)).of_kind(ErrorKind::Absent);
        periods.iter().position(|start| *start == first).ok_or_else(absent)
    }

    /// `layer` is a position along the first dimension other than time, y and x.
    fn map(&self, nth: usize, layer: usize) -> Result<Field> {
        let mut map = self.field.at("time", nth)?;
        for (place, dim) in self.other_dims().iter().enumerate() {
            if place == 0 && layer >= map.size_of(dim)? {
                return Err(error!("there is no such {dim}").of_kind(ErrorKind::Usage));
            }
            map = map.at(dim, if place == 0 { layer } else { 0 })?;
        }
        Ok(map)
    }

    fn stride(&self) -> Result<usize> {
        Ok(self.field.size_of("y")?.max(self.field.size_of("x")?).div_ceil(MOST_ALONG))
    }

    /// The cells that are drawn, from the north-west.
    fn thinned(&self, field: &Field) -> Result<Field> {
        let stride = self.stride()?;
        ["y", "x"].iter().try_fold(field.clone(), |field, dim| {
            let labels = field.coord(dim)?.values()?.to_f64()?;
            let mut order = Vec::from_iter(0..labels.len());
            order.sort_by(|a, b| labels[*a].total_cmp(&labels[*b]));
            if *dim == "y" {
                order.reverse();
            }
            field.take(dim, &order.chunks(stride).map(|block| block[block.len() / 2]).collect())
        })
    }

    fn usual_range(&self) -> Result<[f64; 2]> {
        let count = self.stored.periods.len();
        let wanted = (CELLS_FOR_SCALE * count / self.field.data().cells().max(1)).clamp(1, 200);
        // Steps of the golden ratio never fall in with the seasons.
        let mut chosen =
            Vec::from_iter((0..wanted).map(|nth| ((nth as f64 * 0.618_034).fract() * count as f64) as usize));
        chosen.sort_unstable();
        chosen.dedup();
        let periods = if wanted >= count { Index::all(count) } else { chosen.into_iter().collect() };
        let mut values = self.thinned(&self.field.take("time", &periods)?)?.values()?.to_f64()?;
        values.retain(|value| value.is_finite());
        if values.is_empty() {
            return Ok([0.0, 1.0]);
        }
        let last = values.len() - 1;
        let tail = (last as f64 * TAIL) as usize;
        let [low, high] = [tail, last - tail].map(|rank| *values.select_nth_unstable_by(rank, f64::total_cmp).1);
        Ok(match (low, high) {
            _ if low == high => [low.min(0.0), if high > 0.0 { high } else { low + 1.0 }],
            _ if low > 0.0 && low < high / 4.0 => [0.0, high],
            _ => [low, high],
        })
    }

    fn scale(&self) -> Result<Scale> {
        let display = &self.instance.template_entry(self.id)["display"];
        let stated = display["range"][0].as_f64().zip(display["range"][1].as_f64()).filter(|(low, high)| low < high);
        let [low, high] = stated.map_or_else(|| self.usual_range(), |(low, high)| Ok([low, high]))?;
        let is_anomaly = self.instance.describe(self.id)?["derived_by"] == "climate_anomaly";
        let reach = high.abs().max(low.abs());
        let range = if is_anomaly && stated.is_none() { [-reach, reach] } else { [low, high] };
        let units = self.field.variable.text_attr("units").unwrap_or_default();
        let usual = match (is_anomaly, units.starts_with("mm")) {
            (true, is_rain) if is_rain || units == "%" => "BrBG",
            (true, _) => "RdBu_r",
            (false, true) if low >= 0.0 => "Blues",
            _ => "viridis",
        };
        let colours = display["colormap"].as_str().filter(|name| overlay::shades(name).is_ok());
        Ok(Scale { range, colours: colours.unwrap_or(usual).to_owned() })
    }

    fn period_id(&self, nth: usize) -> String {
        self.stored.period().id(self.stored.periods[nth])
    }

    pub fn png(&self, period: Option<&str>) -> Result<Vec<u8>> {
        let nth = self.position_of(period)?;
        let Scale { range: [low, high], colours } = self.scale()?;
        let title = format!("{}, {}", self.stored.text("title").unwrap_or(self.id), self.period_id(nth));
        let style = Style {
            title: Some(title),
            vmin: Some(low),
            vmax: Some(high),
            cmap: Some(colours),
            center: Center::Never,
            ..Style::default()
        };
        let mut png = Vec::new();
        Figure::of(&[self.map(nth, 0)?], &style)?.draw(&mut png, Format::Png).map(|()| png)
    }

    fn overlay(&self, grid: &Grid) -> Result<Overlay> {
        let projection = (self.instance.crs != GEOGRAPHIC).then(|| grid.projection()).transpose()?;
        Ok(Overlay::new(self.stored.bounds()?, projection))
    }

    /// All that the maps of its periods have in common.
    pub fn frame(&self) -> Result<Value> {
        let Scale { range, colours } = self.scale()?;
        let shown = self.thinned(&self.field)?;
        let labels = |dim: &Name| {
            Ok::<_, crate::base::Error>(Vec::from_iter(shown.coord(dim)?.values()?.scalars().map(|it| it.to_string())))
        };
        let layers = self
            .other_dims()
            .first()
            .map(|dim| labels(dim).map(|all| json!({"name": **dim, "labels": all})))
            .transpose()?;
        let overlay = self.overlay(&Grid::of(&self.field)?)?;
        Ok(json!({
            "periods": Vec::from_iter((0..self.stored.periods.len()).map(|nth| self.period_id(nth))),
            "layers": layers,
            "units": self.field.variable.text_attr("units"),
            "x": shown.coord("x")?.values()?.to_f64()?,
            "y": shown.coord("y")?.values()?.to_f64()?,
            "bounds": self.stored.bounds()?,
            "in_degrees": self.instance.crs == GEOGRAPHIC,
            "stride": self.stride()?,
            "range": range,
            "colours": overlay::shades(&colours)?,
            "shores": overlay.shores(),
            "borders": overlay.borders(),
        }))
    }

    /// One map's values as little-endian floats, row by row from the north.
    pub fn cells(&self, period: Option<&str>, layer: usize) -> Result<Value> {
        let nth = self.position_of(period)?;
        let values = self.thinned(&self.map(nth, layer)?)?.values()?.to_f64()?;
        let bytes = Vec::from_iter(values.into_iter().flat_map(|value| (value as f32).to_le_bytes()));
        Ok(json!({"period": self.period_id(nth), "values": BASE64_STANDARD.encode(bytes)}))
    }

    pub fn outlines(&self, set: &str) -> Result<Value> {
        let (zones, names) = self.instance.districts(set)?;
        let grid = Grid::of(&self.field)?;
        let overlay = self.overlay(&grid)?;
        let outline = |(zone, name)| json!({"name": name, "path": overlay.zone(zone)});
        Ok(in_plane_of(&grid, &zones)?.iter().zip(names).map(outline).collect())
    }
}
