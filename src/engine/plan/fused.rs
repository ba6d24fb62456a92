//! Element-wise steps. A chain of them runs as one program on each block, and a value that the
//! chain uses twice is computed once.

use std::collections::HashMap;
use std::sync::OnceLock;

use super::{Layout, Node, Plan};
use crate::array::index::{Index, shape_of};
use crate::array::{DType, Values};
use crate::base::Result;
use crate::kernel::{Op, Unary};

pub struct Fused {
    op: Op,
    /// Each has the result's shape, or length 1 on the axes where it is broadcast.
    operands: Vec<Plan>,
    shape: Vec<usize>,
    program: OnceLock<Program>,
}

/// The steps below a [`Fused`], each once, in an order in which operands come first.
struct Program {
    steps: Vec<Instruction>,
    /// The slots of the last operation's operands.
    results: Vec<usize>,
}

struct Instruction {
    plan: Plan,
    /// The slots that an operation reads. Without any, the plan is read as it is.
    operands: Vec<usize>,
    /// The last step that needs this slot.
    needed_until: usize,
}

impl Fused {
    fn compile(&self) -> Program {
        let (mut steps, mut slots) = (Vec::<Instruction>::new(), HashMap::new());
        let mut pending: Vec<&Plan> = self.operands.iter().rev().collect();
        while let Some(&plan) = pending.last() {
            let inner = plan.node::<Fused>().filter(|inner| inner.shape == self.shape);
            let operands = inner.map_or(&[][..], |inner| &inner.operands);
            if let Some(unseen) = operands.iter().find(|operand| !slots.contains_key(&operand.id())) {
                pending.push(unseen);
                continue;
            }
            pending.pop();
            if !slots.contains_key(&plan.id()) {
                let (slot, operands) =
                    (steps.len(), operands.iter().map(|operand| slots[&operand.id()]).collect::<Vec<usize>>());
                operands.iter().for_each(|&operand| steps[operand].needed_until = slot);
                steps.push(Instruction { plan: plan.clone(), operands, needed_until: slot });
                slots.insert(plan.id(), slot);
            }
        }
        let results: Vec<usize> = self.operands.iter().map(|operand| slots[&operand.id()]).collect();
        results.iter().for_each(|&slot| steps[slot].needed_until = usize::MAX);
        Program { steps, results }
    }

    fn operand_window(&self, operand: &Plan, window: &[Index]) -> Vec<Index> {
        let axes = window.iter().zip(operand.shape());
        axes.map(|(index, &len)| if len == 1 { Index::one(0) } else { index.clone() }).collect()
    }
}

impl Node for Fused {
    fn read(&self, window: &[Index]) -> Result<Values> {
        let (program, shape) = (self.program.get_or_init(|| self.compile()), shape_of(window));
        let mut slots: Vec<Option<Values>> = Vec::with_capacity(program.steps.len());
        let apply = |op: &Op, operands: &[usize], slots: &[Option<Values>]| {
            op.apply(&operands.iter().filter_map(|&slot| slots[slot].as_ref()).collect::<Vec<_>>(), &shape)
        };
        for (slot, step) in program.steps.iter().enumerate() {
            let values = match step.plan.node::<Fused>().filter(|_| !step.operands.is_empty()) {
                Some(inner) => apply(&inner.op, &step.operands, &slots).map_err(|error| step.plan.blame(error))?,
                None => step.plan.read(&self.operand_window(&step.plan, window))?,
            };
            slots.push(Some(values));
            let spent = step.operands.iter().filter(|&&operand| program.steps[operand].needed_until == slot);
            spent.for_each(|&operand| slots[operand] = None);
        }
        apply(&self.op, &program.results, &slots)
    }

    fn inputs(&self, window: &[Index]) -> Vec<(Plan, Vec<Index>)> {
        let leaves = self.program.get_or_init(|| self.compile()).steps.iter().filter(|step| step.operands.is_empty());
        leaves.map(|step| (step.plan.clone(), self.operand_window(&step.plan, window))).collect()
    }

    fn label(&self) -> String {
        "compute".to_owned()
    }
}

impl Plan {
    /// `op` on each cell of `operands`, which have the same axes, each of one length or of length 1.
    pub fn elementwise(op: Op, operands: &[&Plan]) -> Result<Plan> {
        let (wanted, dtype) = op.signature(&operands.iter().map(|operand| operand.dtype()).collect::<Vec<_>>())?;
        let operands = operands.iter().zip(wanted).map(|(operand, dtype)| operand.cast(dtype));
        Self::fuse(op, operands.collect::<Result<_>>()?, dtype)
    }

    /// The cells as another type. What the type cannot hold is an error when it is computed.
    pub fn cast(&self, dtype: DType) -> Result<Plan> {
        if self.dtype() == dtype { Ok(self.clone()) } else { Self::elementwise(Op::Unary(Unary::Cast(dtype)), &[self]) }
    }

    fn fuse(op: Op, mut operands: Vec<Plan>, dtype: DType) -> Result<Plan> {
        let longest = |axis| operands.iter().map(|operand| operand.shape()[axis]).find(|&len| len != 1).unwrap_or(1);
        let shape: Vec<usize> = (0..operands[0].shape().len()).map(longest).collect();
        // Hooks make many small steps, so these skip the bookkeeping of a lazy one.
        if let Some(loaded) = operands.iter().map(Plan::loaded).collect::<Option<Vec<_>>>()
            && crate::array::index::cells(&shape) <= crate::array::BLOCK_CELLS
        {
            return Ok(op.apply(&loaded, &shape)?.into());
        }
        let mut layout = Layout::free(&shape, dtype);
        for operand in &mut operands {
            if operand.shape() != shape {
                *operand = operand.memoized();
            }
            layout.weight = layout.weight.max(operand.layout().weight);
            for (axis, grain) in operand.layout().grain.iter().enumerate() {
                if grain.count(shape[axis]) < layout.grain[axis].count(shape[axis]) {
                    layout.grain[axis] = grain.clone();
                }
            }
        }
        let node = Fused { op, operands: operands.clone(), shape, program: OnceLock::new() };
        Plan::derive(layout, &operands.iter().collect::<Vec<_>>(), node)
    }
}
