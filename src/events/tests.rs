use std::sync::atomic::Ordering;

use ndarray::ArrayD;

use super::input::{Input, Records, Sources};
use super::measure::Opened;
use super::{Event, Pipeline};
use crate::field::{Field, Scalar};
use crate::io::appender::{Content, Cube, Provenance, Request, StoreLayout};
use crate::io::{Reach, Uri};

fn field(hours: &[&str], cell: impl Fn(usize, usize, usize) -> f64) -> Field {
    let cells = ArrayD::from_shape_fn(vec![hours.len(), 40, 40], |at| cell(at[0], at[1], at[2]));
    let labels = (0..40).map(f64::from).collect::<Vec<_>>();
    let times: Vec<String> = hours.iter().map(|hour| format!("2020-01-01T{hour}")).collect();
    let times: Vec<&str> = times.iter().map(String::as_str).collect();
    let field = Field::from_array(&["time", "lat", "lon"], cells).unwrap();
    let field = field.with_times("time", &times, "standard").unwrap();
    field.with_coord("lat", &labels).unwrap().with_coord("lon", &labels).unwrap()
}

#[test]
fn a_storm_reads_only_the_chunks_under_it() {
    let folder = tempfile::tempdir().unwrap();
    let store = Uri::from(folder.path().join("rain.zarr"));
    let config = folder.path().join("pipeline.yaml");
    let rain =
        field(&["00", "01", "02", "03"], |t, y, x| (t * 10_000 + y * 100 + x) as f64).to_dataset("rain").unwrap();
    let layout = StoreLayout {
        chunks: [("time", 1), ("lat", 10), ("lon", 10)].map(|(dim, len)| (dim.to_owned(), len)).into(),
        ..StoreLayout::default()
    };
    let request = Request { layout, ..Request::default() };
    let content = Content::of("", rain, Some("time".to_owned()));
    Cube::open(&store, &Reach::default(), false).unwrap().write(&request, &[content], &Provenance::of("test")).unwrap();
    let spec = |func| {
        format!("{func}: {{variable: rain, collection: c, spatial_func: {func}, temporal_reducer: {func}, mask: full}}")
    };
    std::fs::write(
        &config,
        format!("data_source: {{collections: [c]}}\naggregation: {{variables: {{{}, {}}}}}", spec("max"), spec("min")),
    )
    .unwrap();

    // The mask's axes span all 16 tiles. It lies in one at its first step, and in two far corners at its second.
    let mask = field(&["01", "03"], |t, y, x| {
        f64::from([y / 10 == 1 && x / 10 == 2, (y, x) == (0, 0) || (y, x) == (39, 39)][t])
    });
    let mut event = Event::new("storm", &mask).unwrap();
    event.collections.push(("c".into(), vec![Input::Stored(store.into())]));
    let pipeline = Pipeline::load(&config).unwrap();
    let table = pipeline.run(&[event]).unwrap().to_dataset().unwrap();

    assert_eq!(
        ["max", "min"].map(|name| table.field(name).unwrap().item().unwrap()),
        [33_939.0, 11_020.0].map(Scalar::Float)
    );
    let coordinates = 3;
    assert_eq!(pipeline.config.reach.chunks_decoded.load(Ordering::Relaxed), coordinates + 1 + 2);
}

/// Putting a granule together costs as much as it is long, so doing that for each event would be quadratic.
#[test]
fn events_in_one_long_granule_share_its_assembly() {
    let hours: Vec<String> = (0..600).map(|hour| format!("2020-01-{:02}T{:02}", 1 + hour / 24, hour % 24)).collect();
    let hours: Vec<&str> = hours.iter().map(String::as_str).collect();
    let ones = |times: &[&str], labels: &[f64]| {
        let cells = ArrayD::from_elem(vec![times.len(), labels.len(), labels.len()], 1.0);
        let field = Field::from_array(&["time", "lat", "lon"], cells).unwrap();
        let field = field.with_times("time", times, "standard").unwrap();
        field.with_coord("lat", labels).unwrap().with_coord("lon", labels).unwrap()
    };
    let granule = ones(&hours, &[0.0, 1.0, 2.0]).to_dataset("v").unwrap();
    let folder = tempfile::tempdir().unwrap();
    let config = folder.path().join("pipeline.yaml");

    // Each of these makes a new time axis, by which an assembly is known.
    for options in ["time_offset: 2h", "resample: {freq: 2h}", "time_offset: 2h, derived: {d: \"v.diff('time')\"}"] {
        let peak = "{variable: v, collection: c, spatial_func: max, temporal_reducer: max, mask: full}";
        let text =
            format!("data_source: {{collections: {{c: {{{options}}}}}}}\naggregation: {{variables: {{peak: {peak}}}}}");
        std::fs::write(&config, text).unwrap();
        let pipeline = Pipeline::load(&config).unwrap();
        let sources = Sources::new(&pipeline.config);
        let records = Records::new(&sources);
        let event_at = |step: usize, place: f64| {
            Event::new("storm", &ones(&[hours[step]], &[place])).unwrap().with_collection("c", &granule)
        };
        let events = [event_at(10, 0.0), event_at(500, 2.0)];
        let opened = events.each_ref().map(|event| Opened::new(&records, event).unwrap());
        let axes = opened.each_ref().map(|event| event.groups[0].collections[0].assembly.times().unwrap());
        assert!(std::ptr::eq(axes[0].micros(), axes[1].micros()), "{options}");
    }
}
