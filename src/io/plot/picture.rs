//! A figure as a PNG file.

use plotters::coord::Shift;
use plotters::prelude::*;

use super::{Axis, Figure, colour};
use crate::base::{Error, Result, error};
use crate::{Reach, Uri};

const WIDTH: u32 = 1000;
const HEIGHT: u32 = 560;
const BAR_WIDTH: u32 = 130;
const FONT: &str = "sans-serif";

type Area<'a> = DrawingArea<BitMapBackend<'a>, Shift>;
type Drawn = Result<(), Box<dyn std::error::Error>>;

impl Figure {
    pub fn write_png(&self, uri: &Uri, reach: &Reach) -> Result<()> {
        reach.write_file(uri, |draft| self.draw_png(&mut draft.file))
    }

    pub fn draw_png(&self, output: impl std::io::Write) -> Result<()> {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans::regular())
            .map_err(|_| error!("cannot load the font"))?;
        let mut pixels = vec![u8::MAX; (WIDTH * HEIGHT * 3) as usize];
        self.draw(&BitMapBackend::with_buffer(&mut pixels, (WIDTH, HEIGHT)).into_drawing_area()).map_err(Error::new)?;
        let mut encoder = png::Encoder::new(output, WIDTH, HEIGHT);
        encoder.set_color(png::ColorType::Rgb);
        let mut writer = encoder.write_header().map_err(Error::new)?;
        writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(Error::new)
    }

    fn draw(&self, page: &Area) -> Drawn {
        let page = page.margin(10, 0, 0, 0).titled(&self.title, (FONT, 22))?;
        let Some(y) = &self.y else { return self.draw_series(&page) };
        let (map, bar) = page.split_horizontally(WIDTH - BAR_WIDTH);
        self.draw_map(&map, y)?;
        let mut chart = ChartBuilder::on(&bar)
            .margin(10)
            .margin_bottom(60)
            .right_y_label_area_size(90)
            .build_cartesian_2d(0.0..1.0, self.low..self.high)?;
        let label = |value: &f64| self.value_label(*value);
        chart
            .configure_mesh()
            .disable_mesh()
            .y_label_formatter(&label)
            .y_desc(&self.quantity)
            .label_style((FONT, 15))
            .draw()?;
        let level = |nth: i32| self.low + (self.high - self.low) * f64::from(nth) / 200.0;
        let band =
            |nth| Rectangle::new([(0.0, level(nth)), (1.0, level(nth + 1))], colour(self.share(level(nth))).filled());
        chart.draw_series((0..200).map(band))?;
        Ok(())
    }

    fn draw_map(&self, area: &Area, y: &Axis) -> Drawn {
        let mut builder = ChartBuilder::on(area);
        let mut chart = builder
            .margin(10)
            .x_label_area_size(50)
            .y_label_area_size(80)
            .build_cartesian_2d(self.x.extent(), y.extent())?;
        let across = |place: &f64| self.x.label(*place);
        let up = |place: &f64| y.label(*place);
        let mut mesh = chart.configure_mesh();
        mesh.disable_mesh().x_labels(8).x_label_formatter(&across).y_label_formatter(&up);
        mesh.x_desc(&self.x.title).y_desc(&y.title).label_style((FONT, 15)).draw()?;
        let canvas = chart.plotting_area().strip_coord_spec();
        let (width, height) = canvas.dim_in_pixel();
        for (row, down) in self.pixels(y, width as usize, height as usize).iter().zip(0..) {
            row.iter().zip(0..).try_for_each(|(share, right)| canvas.draw_pixel((right, down), &colour(*share)))?;
        }
        Ok(())
    }

    fn draw_series(&self, area: &Area) -> Drawn {
        let mut builder = ChartBuilder::on(area);
        let room = (self.high - self.low) * 0.03;
        builder.margin(10).margin_right(50).x_label_area_size(50).y_label_area_size(90);
        let mut chart = builder.build_cartesian_2d(self.x.extent(), self.low - room..self.high + room)?;
        let across = |place: &f64| self.x.label(*place);
        let up = |value: &f64| self.value_label(*value);
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0).x_labels(6).x_label_formatter(&across).y_label_formatter(&up);
        mesh.x_desc(&self.x.title).y_desc(&self.quantity).label_style((FONT, 15)).draw()?;
        let points: Vec<(f64, f64)> = self.x.places.iter().copied().zip(self.cells.iter().copied()).collect();
        for stretch in points.split(|(_, value)| !value.is_finite()) {
            let line = LineSeries::new(stretch.iter().copied(), colour(Some(0.3)).filled().stroke_width(2));
            chart.draw_series(line.point_size(if stretch.len() == 1 { 2 } else { 0 }))?;
        }
        Ok(())
    }
}
