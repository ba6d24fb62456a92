//! Laying zones on a grid: in the plane of its axes where that is sound, and else cell by cell.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use super::cells::{Cells, Patches};
use super::coverage::{self, Edges, Zone};
use super::grid::{Grid, Kind};
use super::lattice::Lattice;
use super::neighbours::Neighbours;
use super::overlap;
use super::point::{EARTH_RADIUS, Point};
use super::projection::Projection;
use super::rings::{self, Polygon, Ring, sides};
use crate::base::{Error, Result, Within, error, pool};
use crate::field::model::axis::turns_toward;
use crate::field::model::crs::Crs;
use crate::kernel::accumulate::Stretch;

/// In another plane, a side is drawn in pieces until it strays by less than this share of its length, or than a centimetre.
const MOST_STRAY: f64 = 1e-5;
const MOST_HALVINGS: usize = 14;
/// In degrees: a larger zone may hold a place at which a projection breaks.
const LARGEST_PROJECTED: f64 = 60.0;

/// The zones of one file.
pub struct Zones {
    pub all: Vec<Zone>,
    /// `None` for the longitudes and latitudes of WGS 84.
    pub crs: Option<Crs>,
}

pub fn one_cell((row, column): (usize, usize), share: f64) -> Stretch {
    Stretch { row, columns: column..column + 1, share }
}

/// Takes points to another plane.
struct Mover<F> {
    moved: F,
    centimetre: f64,
    /// Whether x is a longitude there.
    has_seam: bool,
}

impl<F: Fn([f64; 2]) -> [f64; 2]> Mover<F> {
    /// Adds the points after the first of a side. Each end is given in both planes. `None` if the side breaks.
    fn add_side(
        &self,
        [from, to]: [[[f64; 2]; 2]; 2],
        slack: Option<f64>,
        depth: usize,
        ring: &mut Ring,
    ) -> Option<()> {
        let beside = |[x, y]: [f64; 2]| [x + if self.has_seam { turns_toward(x, from[1][0]) } else { 0.0 }, y];
        let middle = [0, 1].map(|nth| (from[0][nth] + to[0][nth]) / 2.0);
        let [middle, end] = [[middle, beside((self.moved)(middle))], [to[0], beside(to[1])]];
        let length = (end[1][0] - from[1][0]).hypot(end[1][1] - from[1][1]);
        let slack = slack.unwrap_or((MOST_STRAY * length).max(self.centimetre));
        let [across, up] = [0, 1].map(|nth| middle[1][nth] - (from[1][nth] + end[1][nth]) / 2.0);
        // A side that runs through a pole is a step in longitude, however often it is halved.
        if across.hypot(up) <= slack && (depth > 0 || length < 1e6 * self.centimetre)
            || depth == MOST_HALVINGS && self.has_seam
        {
            ring.push(to[1]);
            return Some(());
        }
        (depth < MOST_HALVINGS && (across + up).is_finite()).then_some(())?;
        self.add_side([from, middle], Some(slack), depth + 1, ring)?;
        self.add_side([middle, to], Some(slack), depth + 1, ring)
    }

    fn ring(&self, given: &Ring) -> Option<Ring> {
        let both: Vec<[[f64; 2]; 2]> = given.iter().map(|point| [*point, (self.moved)(*point)]).collect();
        let mut ring = Vec::new();
        for (nth, (a, b)) in sides(given).enumerate().filter(|(_, (a, b))| a != b) {
            self.add_side([[a, both[nth][1]], [b, both[(nth + 1) % both.len()][1]]], None, 0, &mut ring)?;
        }
        Some(ring)
    }

    fn polygons(&self, polygons: &[Polygon]) -> Option<Vec<Polygon>> {
        polygons.iter().map(|rings| rings.iter().map(|ring| self.ring(ring)).collect()).collect()
    }
}

/// A zone on a grid.
struct Placed {
    /// In the plane of the grid's axes, if it is whole there.
    in_plane: Option<Zone>,
    stretches: Vec<Stretch>,
    overhang: Option<f64>,
}

struct Layer<'a> {
    grid: &'a Grid,
    cells: &'a Cells,
    /// Those of a grid with axes.
    edges: Option<&'a [Edges; 2]>,
    /// That of the zones, and whether its plane is one of longitudes and latitudes.
    theirs: (Projection, bool),
    /// The grid's steps in one of the zones', if they are in one projection.
    scale: Option<f64>,
    patches: OnceLock<Result<Patches>>,
    neighbours: OnceLock<Neighbours<'a>>,
}

impl Layer<'_> {
    /// In longitudes and latitudes, and untangled.
    fn on_globe(&self, zone: &Zone) -> Result<Zone> {
        let (projection, is_geographic) = &self.theirs;
        let moved = |[x, y]: [f64; 2]| {
            let [north, east] = projection.to_rim(x, y);
            [east, north]
        };
        let each = |ring: &Ring| ring.iter().copied().map(moved).collect();
        let polygons = match is_geographic {
            true => Some(zone.polygons.iter().map(|rings| rings.iter().map(each).collect()).collect()),
            false => {
                Mover { moved, centimetre: (0.01 / EARTH_RADIUS).to_degrees(), has_seam: true }.polygons(&zone.polygons)
            }
        };
        let points: Ring = each(&zone.points);
        let is_place = |[east, north]: &[f64; 2]| east.abs() <= 720.0 && north.abs() <= 90.001;
        let Some(polygons) = polygons.filter(|all| all.iter().flatten().flatten().chain(&points).all(is_place)) else {
            return Err(
                error!("it does not lie on the globe in its CRS").help("if the file states that wrongly, give `crs`")
            );
        };
        Ok(Zone { name: zone.name.clone(), polygons: rings::untangled(&polygons)?, points })
    }

    /// `None` if the projection breaks it, or if it lies far from the grid.
    fn projected(&self, lattice: &Lattice, polygons: &Vec<Polygon>) -> Result<Option<Vec<Polygon>>> {
        let projection = &lattice.projection;
        let points = || polygons.iter().flatten().flatten();
        let is_small =
            (0..2).map(|axis| rings::extent(points(), axis)).all(|(least, most)| most - least < LARGEST_PROJECTED);
        let moved = |[east, north]: [f64; 2]| projection.to_plane(north, east);
        // Far from where it is meant for, a projection may put a place anywhere.
        let comes_back = |&[east, north]: &[f64; 2]| {
            let [x, y] = moved([east, north]);
            Point::from(projection.to_globe(x, y)).angle_to(Point::at(north, east)) < 1e-6
        };
        Ok(match &self.grid.kind {
            Kind::Rectilinear if projection.is_plain() => Some(polygons.clone()),
            Kind::Rotated(Some(rotation)) => Some(rings::rotated(polygons, rotation)?),
            _ if !is_small || !polygons.iter().all(|rings| rings[0].first().is_some_and(comes_back)) => None,
            kind => Mover { moved, centimetre: projection.steps_in(0.01), has_seam: *kind == Kind::Rectilinear }
                .polygons(polygons),
        })
    }

    /// For a zone in the grid's own projection.
    fn scaled(zone: &Zone, scale: f64) -> Result<Zone> {
        let scaled = |ring: &Ring| ring.iter().map(|point| point.map(|it| it * scale)).collect();
        let polygons: Vec<Polygon> = zone.polygons.iter().map(|rings| rings.iter().map(scaled).collect()).collect();
        Ok(Zone {
            name: zone.name.clone(),
            polygons: rings::untangled_in_plane(&polygons)?,
            points: scaled(&zone.points),
        })
    }

    fn in_plane(&self, on_globe: &Zone) -> Result<Option<Zone>> {
        let Cells::Lattice(lattice) = self.cells else { return Ok(None) };
        let name = on_globe.name.clone();
        let locate = (!on_globe.points.is_empty()).then(|| lattice.locator());
        let points = locate
            .iter()
            .flat_map(|locate| on_globe.points.iter().map(|[east, north]| locate([*north, *east])))
            .collect();
        Ok(self.projected(lattice, &on_globe.polygons)?.map(|polygons| Zone { name, polygons, points }))
    }

    fn holders(&self, on_globe: &Zone, in_plane: Option<&Zone>) -> BTreeSet<(usize, usize)> {
        match (self.cells, self.edges.zip(in_plane)) {
            (Cells::Mesh(mesh), _) => {
                let neighbours = || self.neighbours.get_or_init(|| Neighbours::of(mesh));
                let cells =
                    on_globe.points.iter().filter_map(|[east, north]| neighbours().holder(Point::at(*north, *east)));
                cells.map(|cell| (cell / mesh.centres.columns, cell % mesh.centres.columns)).collect()
            }
            (_, Some(([rows, columns], zone))) => zone
                .points
                .iter()
                .filter_map(|[x, y]| rows.holder(*y, &[0.0]).zip(columns.holder(*x, columns.turns())))
                .collect(),
            _ => BTreeSet::new(),
        }
    }

    fn lay(&self, zone: &Zone) -> Result<Placed> {
        let scaled = self.scale.map(|scale| Self::scaled(zone, scale)).transpose()?;
        if let Some(([rows, columns], Zone { polygons, .. })) = self.edges.zip(scaled.as_ref())
            && !polygons.is_empty()
            && coverage::lies_within(polygons, rows, columns)
        {
            return Ok(Placed {
                stretches: coverage::cover(polygons, rows, columns)?,
                in_plane: scaled,
                overhang: None,
            });
        }
        let on_globe = self.on_globe(zone)?;
        let in_plane = scaled.map_or_else(|| self.in_plane(&on_globe), |scaled| Ok(Some(scaled)))?;
        let (stretches, is_within) = match self.edges.zip(in_plane.as_ref()) {
            _ if on_globe.polygons.is_empty() => {
                (self.holders(&on_globe, in_plane.as_ref()).into_iter().map(|cell| one_cell(cell, 1.0)).collect(), true)
            }
            Some(([rows, columns], Zone { polygons, .. })) => {
                (coverage::cover(polygons, rows, columns)?, coverage::lies_within(polygons, rows, columns))
            }
            None => {
                let patches = self.patches.get_or_init(|| self.cells.patches()).as_ref().map_err(Error::clone)?;
                overlap::cover(&on_globe.polygons, self.cells, patches)?
            }
        };
        Ok(Placed { in_plane, stretches, overhang: (!is_within).then(|| coverage::area(&on_globe.polygons)) })
    }
}

pub struct Laid {
    /// For each zone, its cells.
    pub stretches: Vec<Vec<Stretch>>,
    /// For each zone that the grid does not hold whole, its area on the unit sphere.
    pub overhangs: Vec<Option<f64>>,
    in_plane: Vec<Option<Zone>>,
    edges: Option<[Edges; 2]>,
}

impl Laid {
    pub fn on(grid: &Grid, zones: &Zones) -> Result<Self> {
        let mut ours = grid.projection()?;
        let mut theirs =
            zones.crs.as_ref().map_or_else(|| Ok(Projection::default()), |crs| Projection::of(crs, None))?;
        let is_one_datum = ours.shares_datum(&theirs);
        if !is_one_datum {
            let points = zones.all.iter().flat_map(|zone| zone.polygons.iter().flatten().flatten().chain(&zone.points));
            let near = points.copied().next().unwrap_or([f64::NAN; 2]);
            (ours, theirs) = (grid.shifted_projection()?, theirs.shifted(near).within(|| "the zones")?);
        }
        let is_alike = |(ours, theirs): (Crs, &Crs)| !theirs.is_geographic() && ours.is_same(theirs);
        let is_one_plane = is_one_datum
            && grid.kind == Kind::Projected
            && Crs::of(&grid.coords).zip(zones.crs.as_ref()).is_some_and(is_alike);
        let scale = is_one_plane.then(|| ours.steps_in(1.0) / theirs.steps_in(1.0));
        let cells = Cells::of(grid, ours)?;
        cells.check_sized()?;
        let edges = match &cells {
            Cells::Lattice(lattice) => Some([Edges::of(&lattice.axes[0])?, Edges::of(&lattice.axes[1])?]),
            Cells::Mesh(_) => None,
        };
        // A mesh needs these for every polygon, and here they are made in parallel.
        let patches = if edges.is_none() { OnceLock::from(cells.patches()) } else { OnceLock::new() };
        let theirs = (theirs, zones.crs.as_ref().is_none_or(Crs::is_geographic));
        let layer =
            Layer { grid, cells: &cells, edges: edges.as_ref(), theirs, scale, patches, neighbours: OnceLock::new() };
        let groups: Vec<&[Zone]> = zones.all.chunks(zones.all.len().div_ceil(256)).collect();
        let lay = |zone: &Zone| layer.lay(zone).within(|| format!("zone `{}`", zone.name));
        let placed = pool::map(&groups, |group| group.iter().map(lay).collect::<Result<Vec<Placed>>>())?;
        let mut laid = Self { stretches: Vec::new(), overhangs: Vec::new(), in_plane: Vec::new(), edges };
        for Placed { in_plane, stretches, overhang } in placed.into_iter().flatten() {
            laid.stretches.push(stretches);
            laid.overhangs.push(overhang);
            laid.in_plane.push(in_plane);
        }
        Ok(laid)
    }

    /// The zones in the plane of the grid's axes, and the edges along those.
    pub fn in_plane(&self) -> Result<(Vec<Zone>, &[Edges; 2])> {
        let zones = self.in_plane.iter().cloned().collect::<Option<Vec<Zone>>>();
        zones.zip(self.edges.as_ref()).ok_or_else(|| {
            error!("with weights, each zone must lie whole in the grid's projection")
                .help("leave out those far from the grid")
        })
    }
}
