//! A user's function on fields: what it is given, and the dimensions of what it gives.

use std::sync::Arc;

use crate::array::index::{Index, cells};
use crate::array::{BLOCK_CELLS, DType, Grain, Tiling};
use crate::base::{Error, ErrorKind, Result, bail, error, unknown};
use crate::field::model::{Field, Name, Variable, Variables};
use crate::field::verbs::joint::{aligned, shared_name};
use crate::lanes::program::Program;
use crate::lanes::{Kernel, Outline, Part, Signature, wrong_length};
use crate::plan::Plan;
use crate::plan::steps::{Axis, Call, Input, Role};

/// A function, as far as it could be compiled.
pub struct Function<'a> {
    pub program: Result<Arc<Program>>,
    /// What keeps a program from running, although it tells the result's type, as a `print` does.
    pub obstacle: Option<Error>,
    /// Gives the same function in the interpreter.
    pub interpreted: &'a dyn Fn() -> Result<Kernel>,
    /// Is told why, if that is what runs.
    pub warn: &'a dyn Fn(Error),
    /// The type of its numbers, in place of the one that it returns.
    pub dtype: Option<DType>,
    /// The dimensions of arrays that do not follow the inputs'.
    pub new_dims: Vec<Name>,
}

/// Each field of a result, with its key if the function gives a map.
pub type Applied = Vec<(Option<Name>, Field)>;

/// Inputs on one grid, and what the function gets of each axis.
pub(super) struct Inputs {
    pub name: Option<Name>,
    pub axes: Vec<Axis>,
    pub plans: Vec<(Plan, Input)>,
    /// Those of the result.
    pub coords: Arc<Variables>,
}

impl Inputs {
    /// `field` has the `roles` on some axes. The result has the dimensions `dims`.
    pub fn grouped(
        field: &Field,
        data: Plan,
        dims: &[Name],
        roles: Vec<(usize, Role)>,
        coords: Arc<Variables>,
    ) -> Result<Self> {
        let mut axes = axes_of(dims, data.shape(), &coords)?;
        let mut arrays = Vec::new();
        for (axis, role) in roles {
            axes[axis].role = role;
            arrays.push(axis);
        }
        arrays.sort_unstable();
        let input = Input { shape: data.shape().to_vec(), arrays, dtype: field.dtype() };
        Ok(Self { name: field.name.clone(), axes, plans: vec![(data, input)], coords })
    }

    /// `fields` on one grid, as arrays along `dims`.
    pub fn aligned(fields: &[Field], dims: &[Name]) -> Result<Self> {
        let (sizes, coords, variables) = aligned(&fields.iter().collect::<Vec<_>>())?;
        let all: Arc<[Name]> = sizes.keys().cloned().collect();
        let mut axes = axes_of(&all, &sizes.into_values().collect::<Vec<_>>(), &coords)?;
        for dim in dims {
            let axis =
                axes.iter_mut().find(|axis| axis.name == *dim).ok_or_else(|| unknown("dimension", dim, &*all))?;
            *axis = Axis { role: Role::Whole, labels: None, ..axis.clone() };
        }
        let with_arrays = |variable: &Variable| {
            let arrays = (0..all.len()).filter(|&axis| dims.contains(&all[axis]) && variable.has_dim(&all[axis]));
            let data = variable.arranged(all.clone())?.data;
            let input = Input { shape: data.shape().to_vec(), arrays: arrays.collect(), dtype: data.dtype() };
            Ok((data, input))
        };
        let plans = variables.iter().map(with_arrays).collect::<Result<_>>()?;
        let named: Vec<&Field> =
            fields.iter().filter(|field| field.name.is_some() || !field.dims().is_empty()).collect();
        Ok(Self { name: shared_name(&named), axes, plans, coords })
    }

    /// The `parts` that `kernel` gives. Arrays that do not follow the inputs lie on `new_dims`.
    pub fn given_to(mut self, kernel: Kernel, parts: Vec<(Part, bool)>, new_dims: &[Name]) -> Result<Applied> {
        while self.wholes().count() < new_dims.len() {
            self.add_axis()?;
        }
        let plans =
            Plan::apply(self.call(kernel), parts.clone(), self.plans.iter().map(|(plan, _)| plan.clone()).collect())?;
        let field = |((part, follows), data): ((Part, bool), Plan)| {
            let mut unused = new_dims.iter().take(part.lens.len());
            let name_of = |axis: &Axis| match axis.role {
                Role::Whole if !follows => unused.next().cloned(),
                _ => Some(axis.name.clone()).filter(|name| !name.is_empty()),
            };
            let names: Vec<Option<Name>> = self.axes.iter().map(name_of).collect();
            let kept: Vec<Option<usize>> = (0..names.len()).filter(|&axis| names[axis].is_some()).map(Some).collect();
            let variable = Variable::new(names.into_iter().flatten().collect::<Vec<_>>(), data.arrange(&kept)?)?;
            let mut coords = self.coords.clone();
            if !follows && !part.lens.is_empty() {
                let is_stale =
                    |name: &Name, coord: &Variable| new_dims.iter().any(|dim| dim == name || coord.has_dim(dim));
                Arc::make_mut(&mut coords).retain(|name, coord| !is_stale(name, coord));
            }
            Ok((part.key.clone(), Field::new(part.key.or(self.name.clone()), variable, &coords)))
        };
        parts.into_iter().zip(plans).map(field).collect()
    }

    fn call(&self, kernel: Kernel) -> Call {
        Call { kernel, axes: self.axes.clone(), inputs: self.plans.iter().map(|(_, input)| input.clone()).collect() }
    }

    fn wholes(&self) -> impl Iterator<Item = &Axis> {
        self.axes.iter().filter(|axis| matches!(axis.role, Role::Whole))
    }

    /// Puts an axis of length 1 first, or after the last whole one, for a dimension of the result to lie on.
    fn add_axis(&mut self) -> Result<()> {
        let at = self.axes.iter().rposition(|axis| matches!(axis.role, Role::Whole)).map_or(0, |last| last + 1);
        let mut order: Vec<Option<usize>> = (0..self.axes.len()).map(Some).collect();
        order.insert(at, None);
        for (plan, input) in &mut self.plans {
            *plan = plan.arrange(&order)?;
            input.shape.insert(at, 1);
        }
        self.axes.insert(at, Axis { role: Role::Whole, len: 1, name: "".into(), labels: None });
        Ok(())
    }

    /// Runs `kernel` until a cell shows what it gives. The first mostly does, and only then is more read.
    fn probe(&self, kernel: &Kernel) -> Result<Option<Vec<Outline>>> {
        let call = self.call(kernel.clone());
        let counts: Vec<usize> = self.axes.iter().map(Axis::count).collect();
        if cells(&counts) == 0 {
            return Ok(None);
        }
        let look = |plans: &[Plan], calls: &[Index]| {
            let given = call.needs(calls).into_iter().map(|need| plans[need.input].fetch(&need.window));
            call.outlines(calls, &given.collect::<Result<Vec<_>>>()?)
        };
        let plans: Vec<Plan> = self.plans.iter().map(|(plan, _)| plan.clone()).collect();
        if let Some(found) = look(&plans, &vec![Index::one(0); counts.len()])? {
            return Ok(Some(found));
        }
        let kept: Vec<Plan> = plans.iter().map(Plan::kept).collect();
        let each = cells(&self.axes.iter().map(Axis::longest).collect::<Vec<_>>());
        let blocks = Tiling::grown(&counts, vec![Grain::FREE; counts.len()], 16 * BLOCK_CELLS / each.max(1));
        blocks.blocks().find_map(|calls| look(&kept, &calls).transpose()).transpose()
    }
}

fn axes_of(dims: &[Name], shape: &[usize], coords: &Variables) -> Result<Vec<Axis>> {
    let axis = |(dim, &len): (&Name, &usize)| {
        let labels = coords.get(dim).filter(|labels| labels.dims[..] == [dim.clone()]);
        Ok(Axis { role: Role::Each, len, name: dim.clone(), labels: labels.map(|it| it.data.load()).transpose()? })
    };
    dims.iter().zip(shape).map(axis).collect()
}

impl Function<'_> {
    /// xarray's `apply_ufunc`: the function for each position off `dims`, with arrays along them.
    pub fn apply(self, fields: &[Field], dims: &[Name]) -> Result<Applied> {
        let results = self.on(Inputs::aligned(fields, dims)?)?;
        Ok(results.into_iter().map(|(key, result)| (key, result.along_as(fields.iter()))).collect())
    }

    /// What runs, and what it gives.
    fn kernel(&self, inputs: &Inputs) -> Result<(Kernel, Vec<Outline>)> {
        let argument = |(plan, input): &(Plan, Input)| {
            let len = |&axis: &usize| {
                Some(inputs.axes[axis].longest()).filter(|_| !matches!(inputs.axes[axis].role, Role::Groups { .. }))
            };
            let shape = input.arrays.iter().map(len).collect();
            Signature { dtype: input.dtype, shape, is_padded: input.dtype != plan.dtype() }
        };
        let arguments: Vec<_> = inputs.plans.iter().map(argument).collect();
        let inferred = self.program.clone().and_then(|program| Ok((program.outlines(&arguments)?, program)));
        let (obstacle, outlines) = match (inferred, self.obstacle.clone()) {
            (Ok((outlines, program)), None) => return Ok((Kernel::Compiled(program), outlines)),
            (Err(error), _) if error.kind() == ErrorKind::Stopped => return Err(error),
            (Ok((outlines, _)), Some(obstacle)) => (obstacle, Some(outlines)),
            (Err(error), obstacle) => (obstacle.unwrap_or(error), None),
        };
        let kernel = (self.interpreted)()?;
        let outlines = match outlines {
            Some(outlines) => outlines,
            None => {
                let found =
                    inputs.probe(&kernel)?.unwrap_or(vec![Part { key: None, dtype: DType::F64, lens: Vec::new() }]);
                // That one cell gives a whole number shows nothing about the others.
                let loosened = |part: Outline| Part {
                    dtype: if part.dtype == DType::Int { DType::F64 } else { part.dtype },
                    ..part
                };
                found.into_iter().map(loosened).collect()
            }
        };
        (self.warn)(obstacle);
        Ok((kernel, outlines))
    }

    /// Each part, and whether its arrays follow those of the inputs.
    fn parts(&self, inputs: &Inputs, kernel: &Kernel, mut outlines: Vec<Outline>) -> Result<Vec<(Part, bool)>> {
        let own: Vec<usize> = inputs.wholes().map(|axis| axis.len).collect();
        if !self.new_dims.is_empty() && outlines.iter().any(|outline| outline.lens.contains(&None)) {
            let found = inputs.probe(kernel)?.unwrap_or_default();
            for outline in outlines.iter_mut().filter(|outline| outline.lens.contains(&None)) {
                let same = found.iter().find(|it| it.key == outline.key && it.lens.len() == outline.lens.len());
                let refusal = || error!("the first cell that has a result does not show how long its arrays are");
                outline.lens = same.ok_or_else(refusal)?.lens.clone();
            }
        }
        let fits = |outline: &Outline| {
            outline.lens.len() == own.len()
                && outline.lens.iter().zip(&own).all(|(len, own)| len.is_none_or(|len| len == *own || len == 0))
        };
        let arrays = || outlines.iter().filter(|outline| !outline.lens.is_empty());
        if !self.new_dims.is_empty() && arrays().next().is_none() {
            bail!("`dim` names the dimension of an array, and the function gives none");
        }
        // Only beside an array of another length does one of the input's length keep its dimension.
        let all_are_new = !self.new_dims.is_empty() && arrays().all(fits);
        let has_gaps = inputs.axes.iter().any(|axis| match &axis.role {
            Role::Groups { members, least } => least.is_some() || members.iter().any(Index::is_empty),
            role => matches!(role, Role::Moving { .. }),
        });
        let part = |outline: &Outline| {
            let follows = !outline.lens.is_empty() && fits(outline) && !all_are_new;
            let lens = if follows { own.clone() } else { outline.lens.iter().flatten().copied().collect() };
            let dtype = self.dtype.filter(|_| outline.dtype.is_numeric()).unwrap_or(outline.dtype);
            match (&lens[..], &own[..]) {
                _ if follows || outline.lens.is_empty() || outline.lens.len() == self.new_dims.len() => {}
                ([found], [wanted]) if self.new_dims.is_empty() => return Err(wrong_length(*found, *wanted)),
                _ if inputs.plans.iter().any(|(_, input)| input.arrays.len() > own.len()) => {
                    bail!("the function gives an array, and a group takes one value")
                }
                _ => {
                    let error = error!("the function gives an array that does not follow its input");
                    return Err(error.help(format_args!(
                        "name its {} new dimension(s), as in #{{dim: \"name\"}}",
                        outline.lens.len()
                    )));
                }
            }
            Ok((
                Part { key: outline.key.clone(), dtype: if has_gaps { dtype.nullable() } else { dtype }, lens },
                follows,
            ))
        };
        outlines.iter().map(part).collect()
    }

    pub(super) fn on(self, inputs: Inputs) -> Result<Applied> {
        let (kernel, outlines) = self.kernel(&inputs)?;
        let parts = self.parts(&inputs, &kernel, outlines)?;
        inputs.given_to(kernel, parts, &self.new_dims)
    }
}
