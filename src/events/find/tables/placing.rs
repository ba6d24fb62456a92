//! A table's tracks, put on the steps and the grid of a record.

use std::io::{BufReader, Read};

use super::fixes::{Fix, Tracks};
use super::{delimited, stitch_nodes};
use crate::array::time::{Calendar, usual_step};
use crate::base::{Result, Within, bail, budget, error, log};
use crate::events::config::{Config, TrackTable};
use crate::events::find::discs::{SAME_PLACE, between, catalogue_of_discs, places_of};
use crate::events::find::rim::Rim;
use crate::events::find::scene::Scene;
use crate::events::find::truncation::{Edges, skips_after};
use crate::events::input::{Catalogue, Disc, Event, Events, Input, Outline, Patch, Sources, Trace};
use crate::field::Scalar;
use crate::field::geo::{EARTH_RADIUS_KM, Places, Point};
use crate::field::objects::{Frame, Length};
use crate::io::{self, Uri};

const LARGEST_TABLE: u64 = 1 << 31;
/// The kind of a table, and its header, are found within this many bytes.
const HEAD_BYTES: u64 = 1 << 18;

pub fn tabled_events(table: &TrackTable, sources: &Sources) -> Result<Events> {
    let config = sources.config;
    let (frame, _) = Frame::of(&Scene::open(&table.search, sources)?.any_field()?)?;
    let places = places_of(&frame)?;
    check_radius(table.radius_km, &places, frame.shape)?;
    let rim = Rim::of(&places, frame.shape);
    let time_step = frame.times()?.and_then(|times| usual_step(times.cells::<i64>().iter().copied()));
    let catalogue = catalogue_of_discs(config, frame, time_step)?;
    let mut tracks = tracks_of(table, config, catalogue.times[0].calendar())?;
    tracks.0.retain(|_, fixes| fixes.iter().any(|fix| fix.place.is_some()));
    let listed = tracks.0.len();
    let are_numbered = tracks.0.keys().all(|key| as_number(key).is_some());
    let mut edges = Edges::ends_only(config);
    let mut events = Events::default();
    for (key, fixes) in tracks.0 {
        budget::checkpoint()?;
        let fixes = in_order(fixes).within(|| format!("track `{key}`"))?;
        let outline = outline_of(&fixes, table, &catalogue, &places, &rim);
        if outline.patches.is_empty() {
            continue;
        }
        edges.count(&outline);
        let key = as_number(&key).filter(|_| are_numbered).map_or(Scalar::Text(key.into()), Scalar::Int);
        events.push(Event::of(key, Input::Traced(Trace { catalogue: catalogue.clone(), outline }.into())))?;
    }
    if events.len() < listed {
        let [first, last] = [0, catalogue.times.len() - 1].map(|step| catalogue.times[step]);
        let left_out = listed - events.len();
        log::line(format_args!(
            "left out {left_out} of {listed} tracks, which meet no cell at a step from {first} to {last}"
        ));
    }
    edges.warn(events.len());
    Ok(events)
}

/// `007` is a name, and not a number.
fn as_number(key: &str) -> Option<i64> {
    key.parse().ok().filter(|number: &i64| number.to_string() == key)
}

/// A smaller disc could fall between the cells' centres, and its step would be lost.
fn check_radius(radius_km: f64, places: &Places, [rows, columns]: [usize; 2]) -> Result<()> {
    let corners = (1..rows).flat_map(|row| (1..columns).map(move |column| row * columns + column));
    let diagonals = corners.map(|cell| places.point(cell).dot(places.point(cell - columns - 1)));
    let least_km = diagonals.fold(1.0, f64::min).acos() * EARTH_RADIUS_KM / 2.0;
    if radius_km < least_km {
        let error = error!("a disc of {radius_km} km may hold the centre of no cell of this grid");
        return Err(error.help(format_args!("make `radius_km` at least {}", least_km.ceil())));
    }
    Ok(())
}

fn tracks_of(table: &TrackTable, config: &Config, calendar: Calendar) -> Result<Tracks> {
    let mut files = Vec::new();
    for place in config.resolved(&table.uris)? {
        files.extend(io::expand(&place, &config.reach)?);
    }
    let mut all = Tracks::default();
    for file in &files {
        for (mut key, fixes) in read(file, table, config, calendar).within(|| file)?.0 {
            // Each file numbers its own tracks.
            if files.len() > 1 && key.parse::<u64>().is_ok() {
                if files.iter().any(|other| other != file && other.name() == file.name()) {
                    bail!("two tables are named {}, so their numbered tracks cannot be told apart", file.name());
                }
                key = format!("{}_{key}", file.name());
            }
            all.0.entry(key).or_default().extend(fixes);
        }
    }
    Ok(all)
}

fn read(uri: &Uri, table: &TrackTable, config: &Config, calendar: Calendar) -> Result<Tracks> {
    let mut rest = config.reach.stream(uri, LARGEST_TABLE)?;
    let mut head = Vec::new();
    rest.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
    let head = head.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&head);
    if head.contains(&0) {
        return Err(error!("it is not UTF-8 text").help("save the table as CSV, in UTF-8"));
    }
    if !stitch_nodes::is_one(&String::from_utf8_lossy(head)) {
        return delimited::read(head, head.chain(rest), table, calendar);
    }
    if !table.select.is_empty() || table.columns.iter().any(Option::is_some) {
        bail!("`select` and `columns` need a header, and StitchNodes' own format has none");
    }
    stitch_nodes::read(BufReader::new(head.chain(rest)), calendar)
}

/// By time, and each time once.
fn in_order(mut fixes: Vec<Fix>) -> Result<Vec<Fix>> {
    fixes.sort_by_key(|fix| fix.time.micros());
    let at_once = || fixes.windows(2).filter(|pair| pair[0].time == pair[1].time);
    // Then `select` chose one version of the track, such as a member's, and not a part of it.
    if at_once().any(|pair| pair[0].place.is_some() != pair[1].place.is_some()) {
        return in_order(fixes.into_iter().filter(|fix| fix.place.is_some()).collect());
    }
    let are_apart = |(a, b): ([f64; 2], [f64; 2])| Point::from(a).angle_to(b.into()) > SAME_PLACE;
    if let Some(pair) = at_once().find(|pair| pair[0].place.zip(pair[1].place).is_some_and(are_apart)) {
        let error = error!("it is at two places at {}", pair[0].time);
        return Err(
            error.help("give each track a key of its own and each point its hour, or choose rows with `select`")
        );
    }
    fixes.dedup_by_key(|fix| fix.time.micros());
    Ok(fixes)
}

/// Where the track is at `micros`, which lies within its life: at a point, or on the great circle between two.
fn place_at(fixes: &[Fix], micros: i64, max_gap: i64) -> Option<[f64; 2]> {
    let after = fixes.partition_point(|fix| fix.time.micros() < micros);
    if fixes[after].time.micros() == micros {
        return fixes[after].place;
    }
    let [from, to] = [fixes[after - 1], fixes[after]];
    let length = to.time.micros() - from.time.micros();
    let share = (micros - from.time.micros()) as f64 / length as f64;
    (length <= max_gap).then_some(between(from.place?, to.place?, share))
}

fn outline_of(fixes: &[Fix], table: &TrackTable, catalogue: &Catalogue, places: &Places, rim: &Rim) -> Outline {
    let Catalogue { times, time_step, .. } = catalogue;
    let usual = time_step.unwrap_or(0);
    let max_gap = match table.max_gap {
        Length::Micros(micros) => micros,
        Length::Steps(steps) => usual.saturating_mul(steps as i64),
    };
    let [born, gone] = [fixes[0], fixes[fixes.len() - 1]].map(|fix| fix.time.micros());
    let life = times.partition_point(|time| time.micros() < born)..times.partition_point(|time| time.micros() <= gone);
    let patch = |step: usize| {
        let disc = Disc { centre: place_at(fixes, times[step].micros(), max_gap)?, radius_km: table.radius_km };
        (!disc.runs(places).is_empty()).then_some((step, Patch::Disc(disc)))
    };
    let patches: Vec<_> = life.clone().filter_map(patch).collect();
    let (Some(&(first, _)), Some(&(last, _))) = (patches.first(), patches.last()) else { return Outline::default() };
    // The table itself shows whether the track lived for a step longer than the record has it.
    let is_unseen = |beyond: i64, next_is_absent: bool| beyond > 0 && beyond >= usual && next_is_absent;
    let truncated = [
        first > life.start || is_unseen(times[first].micros() - born, first == 0 || skips_after(catalogue, first - 1)),
        last + 1 < life.end
            || is_unseen(gone - times[last].micros(), last + 1 == times.len() || skips_after(catalogue, last)),
    ];
    let is_partly_seen = patches.len() <= last - first || rim.cuts_any(&patches);
    Outline { patches, truncated, is_partly_seen, ..Outline::default() }
}
