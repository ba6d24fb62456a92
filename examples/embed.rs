//! Embeds rhain's engine, and gives scripts a function written in Rust: `cargo run --release --example embed`.

use rhain::rhai::EvalAltResult;
use rhain::{Field, Grants, MeteredAllocator, Runtime};

// With this allocator, scripts are held to a memory limit too.
#[global_allocator]
static ALLOCATOR: MeteredAllocator = MeteredAllocator;

/// The difference between the greatest and the least value.
fn spread(field: Field) -> Result<f64, Box<EvalAltResult>> {
    let cells = field.to_array().map_err(|error| error.to_string())?;
    Ok(cells.fold(f64::NAN, |most, cell| most.max(*cell)) - cells.fold(f64::NAN, |least, cell| least.min(*cell)))
}

fn main() -> rhain::Result<()> {
    // Scripts get no file, network or environment, and ten seconds for each run.
    let mut runtime = Runtime::new(Grants::default(), Some(std::time::Duration::from_secs(10)))?;
    runtime.engine().register_fn("spread", spread);

    let hourly = Field::from_array(&["time"], rhain::ndarray::arr1(&[271.0, 275.0, 280.0, 290.0]).into_dyn())?;
    let times = ["2020-01-01T00", "2020-01-01T12", "2020-01-02T00", "2020-01-02T12"];
    runtime.set("t2m", hourly.with_times("time", &times, "standard")?);

    let spread: f64 = runtime.eval(r#"t2m.resample("1D").mean().spread()"#)?;
    println!("the daily means span {spread} K");
    Ok(())
}
