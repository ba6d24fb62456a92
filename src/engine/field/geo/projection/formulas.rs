//! The projections that the crate `proj-core` lacks. Lengths are in units of the Earth's major radius, and angles in radians.

use std::f64::consts::{FRAC_PI_2, PI, SQRT_2};

use crate::field::model::axis::turned;
use crate::field::model::crs::Crs;

/// A point on the rim of a map may be this far beyond it, by rounding.
const SLACK: f64 = 1e-9;

#[derive(Clone)]
enum Method {
    Sinusoidal,
    /// With the scale along the equator.
    CylindricalEqualArea(f64),
    Mollweide,
    /// With the satellite's height.
    Geostationary {
        height: f64,
        sweeps_x: bool,
    },
    /// With the conformal latitude of its centre, and the diameter of its sphere.
    Stereographic {
        centre: f64,
        diameter: f64,
    },
}

/// An ellipsoid, by its eccentricity.
#[derive(Clone, Copy)]
struct Earth(f64);

impl Earth {
    fn parallel_radius(self, latitude: f64) -> f64 {
        latitude.cos() / (1.0 - (self.0 * latitude.sin()).powi(2)).sqrt()
    }

    /// From the equator, by Helmert's series.
    fn meridian_length(self, latitude: f64) -> f64 {
        let minor = (1.0 - self.0 * self.0).sqrt();
        let n = (1.0 - minor) / (1.0 + minor);
        let terms = [-1.5 * (n - n.powi(3) / 8.0), 15.0 / 16.0 * n * n, -35.0 / 48.0 * n.powi(3)];
        let waves: f64 = terms.iter().zip([2.0, 4.0, 6.0]).map(|(term, times)| term * (times * latitude).sin()).sum();
        ((1.0 + n * n / 4.0 + n.powi(4) / 64.0) * latitude + waves) / (1.0 + n)
    }

    /// The area up to the latitude with this sine, for a radian of longitude.
    fn zone_area(self, sine: f64) -> f64 {
        let e = self.0;
        if e == 0.0 { sine } else { (1.0 - e * e) * (sine / (1.0 - (e * sine).powi(2)) + (e * sine).atanh() / e) / 2.0 }
    }

    fn conformal(self, latitude: f64) -> f64 {
        (latitude.tan().asinh() - self.0 * (self.0 * latitude.sin()).atanh()).sinh().atan()
    }

    /// The way back through a function of these that is all but the identity.
    fn undo(self, wanted: f64, function: impl Fn(f64) -> f64) -> f64 {
        (0..if self.0 == 0.0 { 0 } else { 6 }).fold(wanted, |guess, _| guess + wanted - function(guess))
    }
}

/// Mollweide's auxiliary angle, whose double plus the sine of that is in proportion to the sine of the latitude.
fn auxiliary_angle(latitude: f64) -> f64 {
    let wanted = PI * latitude.sin().abs();
    let near_pole = PI - (6.0 * (PI - wanted)).cbrt();
    let improve = |double: f64, _| double - (double + double.sin() - wanted) / (1.0 + double.cos()).max(1e-12);
    ((0..8).fold(near_pole.max(wanted / 2.0), improve) / 2.0).copysign(latitude)
}

#[derive(Clone)]
pub struct Formula {
    method: Method,
    earth: Earth,
    radius: f64,
    meridian: f64,
    /// The false easting and northing, in metres.
    origin: [f64; 2],
}

impl Formula {
    /// `unit` is the length in metres of a step of 1 along the axes.
    pub fn of(crs: &Crs, unit: f64) -> Option<Self> {
        let [radius, minor] = crs.radii();
        let earth = Earth((1.0 - (minor / radius).powi(2)).sqrt());
        let scale = crs.number("scale_factor_at_central_meridian").unwrap_or(1.0);
        let method = match crs.kind()? {
            "sinusoidal" => Method::Sinusoidal,
            "mollweide" => Method::Mollweide,
            "lambert_cylindrical_equal_area" => {
                let parallel = crs.number("standard_parallel");
                Method::CylindricalEqualArea(parallel.map_or(scale, |it| earth.parallel_radius(it.to_radians())))
            }
            "geostationary" => Method::Geostationary {
                height: crs.number("perspective_point_height")? / radius,
                sweeps_x: crs.sweeps_x()?,
            },
            "stereographic" => {
                let latitude = crs.number("latitude_of_projection_origin").filter(|it| it.abs() < 90.0)?.to_radians();
                let centre = earth.conformal(latitude);
                Method::Stereographic { centre, diameter: 2.0 * scale * earth.parallel_radius(latitude) / centre.cos() }
            }
            _ => return None,
        };
        let meridian = crs.number("longitude_of_central_meridian").unwrap_or(0.0);
        let origin = crs.origin(unit);
        (radius > 0.0 && earth.0 < 0.5).then_some(Self { method, earth, radius, meridian, origin })
    }

    /// Metres, from degrees.
    pub fn to_plane(&self, latitude: f64, longitude: f64) -> [f64; 2] {
        let [north, east] = [latitude, turned(longitude - self.meridian)].map(f64::to_radians);
        let earth = self.earth;
        let point = match self.method {
            Method::Sinusoidal => [east * earth.parallel_radius(north), earth.meridian_length(north)],
            Method::CylindricalEqualArea(scale) => [east * scale, earth.zone_area(north.sin()) / scale],
            Method::Mollweide => {
                let (sine, cosine) = auxiliary_angle(north).sin_cos();
                [2.0 * SQRT_2 / PI * east * cosine, SQRT_2 * sine]
            }
            Method::Geostationary { height, sweeps_x } => {
                let across = earth.parallel_radius(north);
                let [front, side, up] =
                    [across * east.cos(), across * east.sin(), across * (1.0 - earth.0.powi(2)) * north.tan()];
                let away = 1.0 + height - front;
                let angles = match sweeps_x {
                    _ if front * (1.0 + height) < 1.0 => [f64::NAN; 2],
                    true => [side.atan2(up.hypot(away)), up.atan2(away)],
                    false => [side.atan2(away), up.atan2(side.hypot(away))],
                };
                angles.map(|angle| angle * height)
            }
            Method::Stereographic { centre, diameter } => {
                let (sine, cosine) = earth.conformal(north).sin_cos();
                let scale = diameter / (1.0 + centre.sin() * sine + centre.cos() * cosine * east.cos());
                [scale * cosine * east.sin(), scale * (centre.cos() * sine - centre.sin() * cosine * east.cos())]
            }
        };
        [0, 1].map(|nth| point[nth] * self.radius + self.origin[nth])
    }

    /// Degrees, from metres. A point off a map of the world gives NaN, unless it `takes_rim`.
    pub fn to_globe(&self, metres: [f64; 2], takes_rim: bool) -> [f64; 2] {
        let [x, y] = [0, 1].map(|nth| (metres[nth] - self.origin[nth]) / self.radius);
        let within = |value: f64, most: f64| match takes_rim || value.abs() <= most + SLACK {
            true => value.clamp(-most, most),
            false => f64::NAN,
        };
        let earth = self.earth;
        let [north, east] = match self.method {
            Method::Sinusoidal => {
                let north = within(earth.undo(y, |it| earth.meridian_length(it)), FRAC_PI_2);
                [north, within(x / earth.parallel_radius(north), PI)]
            }
            Method::CylindricalEqualArea(scale) => {
                [within(earth.undo(y * scale, |sine| earth.zone_area(sine)), 1.0).asin(), x / scale]
            }
            Method::Mollweide => {
                let angle = within(y / SQRT_2, 1.0).asin();
                [((2.0 * angle + (2.0 * angle).sin()) / PI).asin(), within(PI * x / (2.0 * SQRT_2 * angle.cos()), PI)]
            }
            Method::Geostationary { height, sweeps_x } => {
                let [side, up] = [x, y].map(|it| (it / height).tan());
                let [side, up] = if sweeps_x { [side * up.hypot(1.0), up] } else { [side, up * side.hypot(1.0)] };
                let squash = 1.0 - earth.0.powi(2);
                let (square, distance) = (1.0 + side * side + up * up / squash, 1.0 + height);
                // The nearer point at which the line of sight meets the ellipsoid.
                let away = (distance - (distance * distance - square * (distance * distance - 1.0)).sqrt()) / square;
                let front = distance - away;
                [(away * up / squash).atan2(front.hypot(away * side)), (away * side).atan2(front)]
            }
            Method::Stereographic { centre, diameter } => {
                let [x, y] = [x / diameter, y / diameter];
                let level = 1.0 - x * x - y * y;
                let front = level * centre.cos() - 2.0 * y * centre.sin();
                let conformal = (level * centre.sin() + 2.0 * y * centre.cos()).atan2(front.hypot(2.0 * x));
                [earth.undo(conformal, |it| earth.conformal(it)), (2.0 * x).atan2(front)]
            }
        };
        if (north + east).is_nan() { [f64::NAN; 2] } else { [north.to_degrees(), east.to_degrees() + self.meridian] }
    }
}
