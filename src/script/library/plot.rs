//! Pictures.

use rhai::Dynamic;

use crate::base::context::{Context, Message};
use crate::base::{Result, Within};
use crate::convert::FromScript;
use crate::exec::{Blocks, Output};
use crate::field::Field;
use crate::function::{Call, Function, Options, define, give};
use crate::io::outputs::Kind;
use crate::io::plot::{Center, Figure, Format, Levels, Style};
use crate::options::Literal::Flag;
use crate::options::option;
use crate::{Data, Host, Printer};

pub const PLOT: Function = define(
    "plot(data, uri?, options?)",
    "Draws lines, a map or panels of them: in the terminal, or as a PNG or SVG file with axes, units, coastlines and a \
     legend or colour bar. A dataset's variables are a line each.",
    r#"sample().t2m.mean("time").plot("map.png", #{cmap: "magma"}); exists("map.png") => true"#,
    draw,
)
.options(
    1..=2,
    &[
        option("title", "the text above the picture"),
        option("cmap", "a colour map by matplotlib's name, with _r for its reverse"),
        option("vmin", "the low end of the scale"),
        option("vmax", "the high end of the scale"),
        option("center", "the middle of a diverging scale, or false for none. It is 0 if values have both signs"),
        option("robust", "whether colours run from the 2nd to the 98th percentile").or(Flag(false)),
        option("levels", "the edges of bands of colour, or about how many to have"),
        option("coastlines", "whether to draw them. Maps on latitude and longitude have them"),
        option("x", "the dimension that runs across"),
        option("y", "the dimension that runs up"),
        option("yincrease", "whether the upright axis rises. Pressure and depth run downward"),
        option("hue", "the dimension that has a line for each label"),
        option("add_legend", "whether to name the lines. Several lines are named"),
        option("col", "the dimension that has a panel for each label"),
        option("row", "the dimension that has a row of panels for each label"),
        option("col_wrap", "how many panels of `col` stand in a row"),
    ],
)
.aka("imshow pcolormesh contourf shaded graph savefig facet");

fn draw(call: &Call) -> Result<Dynamic> {
    let host = Host::current();
    let style = style(&call.options()?)?;
    let fields = quantities(call.get(0)?)?;
    if call.unless_options::<String>(1)?.is_none() {
        return give(show(&Figure::of(&fields, &style)?, host.printer)?);
    }
    let format = Format::of(&call.uri(1)?)?;
    if call.only_explains(1, || Ok(fields.iter().map(|field| Output::of(field.data(), Blocks::Any)).collect()))? {
        return give(());
    }
    give(Figure::of(&fields, &style)?.write(&call.output(1, Kind::Picture)?, &host.reach, format)?)
}

fn show(figure: &Figure, printer: Printer) -> Result<()> {
    match Context::current().audience().filter(|audience| audience.sees_pictures && printer == Printer::Stdout) {
        Some(audience) => {
            let mut png = Vec::new();
            figure.draw(&mut png, Format::Png)?;
            (audience.hear)(Message::Png(png));
        }
        None => printer.print_trusted(&figure.to_text(printer.is_terminal())),
    }
    Ok(())
}

fn quantities(data: Data) -> Result<Vec<Field>> {
    match data {
        Data::Field(field) => Ok(vec![field]),
        Data::Dataset(dataset) => {
            let fields = dataset.whole_fields()?.into_iter().map(|(_, field)| field);
            Ok(fields.filter(|field| field.dtype().is_numeric() && !dataset.is_auxiliary(field)).collect())
        }
    }
}

fn style(options: &Options) -> Result<Style> {
    let center = |given: Dynamic| match given.as_bool() {
        Ok(true) => Ok(Center::At(0.0)),
        Ok(false) => Ok(Center::Never),
        Err(_) => f64::from_script(&given).map(Center::At).within(|| "option `center`"),
    };
    let levels = |given: Dynamic| match given.is_array() {
        true => Vec::from_script(&given).map(Levels::At),
        false => usize::from_script(&given).map(Levels::About),
    };
    Ok(Style {
        title: options.get("title")?,
        cmap: options.get("cmap")?,
        vmin: options.get("vmin")?,
        vmax: options.get("vmax")?,
        center: options.get("center")?.map(center).transpose()?.unwrap_or_default(),
        robust: options.value("robust")?,
        levels: options.get("levels")?.map(levels).transpose().within(|| "option `levels`")?,
        coastlines: options.get("coastlines")?,
        x: options.get("x")?,
        y: options.get("y")?,
        yincrease: options.get("yincrease")?,
        hue: options.get("hue")?,
        add_legend: options.get("add_legend")?,
        col: options.get("col")?,
        row: options.get("row")?,
        col_wrap: options.get("col_wrap")?,
    })
}
