//! A random plan gives the same bits however it is sent, cut and run.

use std::any::Any;
use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Blocks, Dispatch, Made, Output, Shipment, Spreader, Worksite, spreading};
use crate::array::index::{Index, cells, narrow, shape_of, whole};
use crate::array::{DType, Depot, Grain, Tiling, Values};
use crate::base::Result;
use crate::base::context::Context;
use crate::base::packing::{Packed, pack, unpack};
use crate::kernel::accumulate::Stretch;
use crate::kernel::sweep::{Moving, Sweep};
use crate::kernel::{Binary, Op, Reduction};
use crate::plan::{Address, Blending, CellSource, Graph, Groups, Layout, Plan};

#[derive(Clone, Debug)]
struct File {
    shape: [usize; 3],
    chunks: [usize; 3],
    /// A large one makes blocks and parts tiny, so that even a small array takes many.
    weight: f64,
}

struct Reader(Values);

impl CellSource for Reader {
    fn read(&self, window: &[Index]) -> Result<Values> {
        Ok(self.0.take(window))
    }

    fn label(&self) -> String {
        "file".to_owned()
    }

    fn address(&self) -> Option<Address> {
        Some(Address {
            choices: "".into(),
            uri: "file".into(),
            group: "".into(),
            variable: "x".into(),
            decoding: Default::default(),
            fingerprint: Some("1".into()),
        })
    }
}

impl File {
    /// Numbers whose sums round, so that another order shows. About one in eleven is missing.
    fn values(&self) -> Values {
        let cell = |nth: usize| if nth * 7919 % 101 < 9 { f64::NAN } else { (nth as f64 * 0.7).sin() * 3.0 + 1.0 };
        Values::new(&self.shape, (0..cells(&self.shape)).map(cell).collect())
    }

    fn open(&self) -> Plan {
        let layout = Layout { weight: self.weight, ..Layout::chunked(&self.shape, DType::F64, &self.chunks) };
        Plan::source(layout, Arc::new(Reader(self.values())))
    }

    /// As a source that only this process has.
    fn open_unaddressed(&self) -> Plan {
        struct Unaddressed(Reader);
        impl CellSource for Unaddressed {
            fn read(&self, window: &[Index]) -> Result<Values> {
                self.0.read(window)
            }

            fn label(&self) -> String {
                self.0.label()
            }
        }
        Plan::source(self.open().layout().clone(), Arc::new(Unaddressed(Reader(self.values()))))
    }
}

/// One step, on plans that were made before. Its numbers are taken modulo whatever they choose from.
#[derive(Clone, Copy, Debug)]
struct Recipe {
    kind: usize,
    inputs: [usize; 2],
    axis: usize,
    choices: [usize; 2],
}

const REDUCTIONS: [Reduction; 8] = [
    Reduction::Sum,
    Reduction::Mean,
    Reduction::Max,
    Reduction::Std { ddof: 0.0 },
    Reduction::quantile(0.3),
    Reduction::quantile(0.8),
    Reduction::First,
    Reduction::Last,
];

impl Recipe {
    fn groups(&self, shape: &[usize]) -> Groups {
        let len = shape[self.axis];
        let size = 1 + self.choices[1] / 5 % 7;
        let bins = (0..len).step_by(size).map(|start| Index::Span(start..len.min(start + size))).collect();
        let interleaved = (0..size).map(|first| (first..len).step_by(size).collect()).collect();
        match self.choices[1] % 5 {
            0 => Groups::none(3).along(self.axis, bins),
            1 => Groups::none(3).along(self.axis, interleaved),
            2 => Groups::whole(shape, [self.axis]),
            3 => Groups::whole(shape, (0..3).filter(|&axis| axis != self.axis)),
            _ => Groups::whole(shape, 0..3),
        }
    }

    fn zones(shape: &[usize]) -> Groups {
        let stretch = |zone: usize, row: usize| Stretch { row, columns: (zone + row) % shape[2]..shape[2], share: 0.3 };
        let zone = |zone: usize| (zone..shape[1]).step_by(zone + 1).map(|row| stretch(zone, row)).collect();
        Groups::zones(shape, (0..3).map(zone).collect())
    }

    fn apply(&self, earlier: &[Plan]) -> Result<Plan> {
        let [plan, other] = self.inputs.map(|nth| &earlier[nth % earlier.len()]);
        let broadcasts = other.shape().iter().zip(plan.shape()).all(|(theirs, ours)| theirs == ours || *theirs == 1);
        let other = if broadcasts { other } else { plan };
        let axis = self.axis;
        let len = plan.shape()[axis];
        let [a, b] = self.choices;
        let rolling = Moving { reduction: REDUCTIONS[a % 5], behind: b % 9, ahead: b / 9 % 3, least: 1 };
        let terms = |nth: usize| vec![(nth * 2 % len, 0.3), ((nth * 2 + 1) % len, 0.9)];
        let paired = [Reduction::WeightedMean, Reduction::WeightedSum, Reduction::PlaceOfMax][a % 3];
        match self.kind {
            0 | 1 => Plan::elementwise(Op::Binary([Binary::Add, Binary::Fmax][self.kind]), &[plan, other]),
            2 => plan.select_along(axis, Index::Span(a % len..len)),
            3 => plan.select_along(axis, (0..1 + b % 20).map(|nth| (nth * (a % 7) + a) % len).collect()),
            4 => plan.select_along(axis, (0..len).rev().collect()),
            5 => plan.arrange(&[axis, (axis + 1 + a % 2) % 3, (axis + 2 - a % 2) % 3].map(Some)),
            6 => Plan::concat(&[plan.clone(), plan.shift(axis, 1)?], axis),
            7 => plan.shift(axis, (a % 7) as i64 - 3),
            8 => plan.sweep(axis, Sweep::CumSum, DType::F64),
            9 => plan.sweep(axis, Sweep::Rolling(rolling), DType::F64),
            10 => plan.blend(vec![(axis, (0..1 + a % 12).map(terms).collect())], Blending::Mean),
            11 => Ok(plan.kept()),
            12 => plan.reduce_with(other, paired, self.groups(plan.shape())),
            13 => plan.reduce_with(other, Reduction::WeightedSum, Self::zones(plan.shape())),
            14 => {
                let [rows, columns] = [plan.shape()[1], plan.shape()[2]];
                plan.stack(1, 2, None)?.rows(1, [columns, rows], rows)
            }
            15 => {
                let first = axis % 2;
                let count = plan.shape()[first] * plan.shape()[first + 1];
                let points = (0..2 + b % 12).map(|nth| (nth * nth * (1 + a % 31) + a) % count).collect();
                plan.stack(first, 2, Some(points))?.rows(first, [1 + b % 12, 2], 1)
            }
            _ => plan.reduce(REDUCTIONS[a % REDUCTIONS.len()], self.groups(plan.shape())),
        }
    }
}

fn build(source: Plan, recipes: &[Recipe]) -> Vec<Plan> {
    let mut plans = vec![source];
    for recipe in recipes {
        plans.push(recipe.apply(&plans).unwrap());
    }
    plans
}

/// What an output asks for: a block of about these lengths, and in which way.
fn blocks_for(shape: &[usize], [way, lengths @ ..]: [usize; 4]) -> Blocks {
    let tiling = Tiling::new(shape, lengths.map(|len| Grain::Every(1 + len % 12)).into());
    [Blocks::Any, Blocks::MadeOf(tiling.clone()), Blocks::Each(tiling.clone()), Blocks::InOrder(tiling)][way % 4]
        .clone()
}

#[derive(Default)]
struct Objects(Mutex<HashMap<String, Vec<u8>>>);

impl Depot for Objects {
    fn put(&self, key: &str, bytes: Vec<u8>) -> Result<()> {
        let earlier = self.0.lock().insert(key.to_owned(), bytes.clone());
        assert!(earlier.is_none_or(|earlier| earlier == bytes), "{key} is put again, with other bytes");
        Ok(())
    }

    fn get(&self, key: &str) -> Result<Vec<u8>> {
        Ok(self.0.lock()[key].clone())
    }

    fn get_ranges(&self, key: &str, ranges: &[Range<u64>]) -> Result<Vec<u8>> {
        let all = self.get(key)?;
        Ok(ranges.iter().flat_map(|range| &all[range.start as usize..range.end as usize]).copied().collect())
    }
}

/// A fleet in this process. It does the units last to first, each twice, from bytes and under other limits.
struct Fleet {
    units: usize,
    file: File,
    objects: Arc<Objects>,
    stages: Cell<usize>,
}

impl Spreader for Fleet {
    fn forced_units(&self) -> Option<usize> {
        Some(self.units)
    }

    fn concurrency(&self) -> usize {
        self.units
    }

    fn can_send(&self, source: &dyn CellSource) -> bool {
        source.address().is_some()
    }

    fn state_of(&self, _: &dyn CellSource) -> Result<Option<String>> {
        Ok(None)
    }

    fn is_resuming(&self) -> bool {
        false
    }

    fn command(&self) -> &str {
        "a test"
    }

    fn first_try(&self, _: &str) -> Result<Option<i64>> {
        Ok(None)
    }

    fn is_worth_resuming(&self) -> bool {
        false
    }

    fn depot(&self, _: Option<&dyn Any>) -> Result<Arc<dyn Depot>> {
        Ok(self.objects.clone())
    }

    fn run(&self, dispatch: Dispatch, take: &mut dyn FnMut(Vec<Packed>) -> Result<()>) -> Result<String> {
        let folder = self.stages.replace(self.stages.get() + 1).to_string();
        let bytes = pack(&dispatch.shipment)?;
        let site = Worksite {
            source: &|_, _| Arc::new(Reader(self.file.values())),
            depot: self.objects.clone(),
            folder: &folder,
            errand: &|_, _, given| Ok(Made::Cells(given)),
            width: None,
        };
        let work = |blocks: &Range<usize>, memory: usize| {
            let mut left = Vec::new();
            let keep = |packed| {
                left.push(packed);
                Ok(())
            };
            let work = || unpack::<Shipment>(&bytes)?.work(blocks.clone(), &site, keep);
            Context::new(Some(1), Some(memory)).enter(work).map(|()| left)
        };
        let twice = |blocks| work(blocks, 16 << 20).and_then(|_| work(blocks, 1 << 30));
        let results = dispatch.units.iter().rev().map(twice).collect::<Result<Vec<_>>>()?;
        results.into_iter().rev().try_for_each(take).map(|()| folder)
    }
}

/// The values of `outputs`. Every cell must come once, in the blocks that were asked for.
fn collect(outputs: Vec<Output>) -> Vec<Values> {
    let blank = |output: &Output| Values::blank(DType::F64, &shape_of(&output.window)).unwrap();
    let mut results: Vec<Values> = outputs.iter().map(blank).collect();
    let mut delivered = vec![Vec::new(); outputs.len()];
    let paste = |nth: usize, block: &[Index], values: Values| {
        results[nth].put(block, &values);
        delivered[nth].push(block.to_vec());
        Ok(())
    };
    super::run(outputs.clone(), |_, _, mut given| Ok(given.swap_remove(0)), paste).unwrap();
    for ((output, blocks), result) in outputs.iter().zip(&mut delivered).zip(&results) {
        assert_eq!(blocks.iter().map(|block| cells(&shape_of(block))).sum::<usize>(), result.len());
        if !matches!(output.blocks, Blocks::InOrder(_)) {
            blocks.sort_by_key(|block| block.iter().map(|index| index.get(0)).collect::<Vec<_>>());
        }
        if let Blocks::Each(tiling) | Blocks::InOrder(tiling) = &output.blocks {
            assert_eq!(*blocks, tiling.blocks().collect::<Vec<_>>());
        }
    }
    results
}

fn bits(values: &Values) -> Vec<Option<u64>> {
    values.cells::<f64>().iter().map(|cell| (!cell.is_nan()).then(|| cell.to_bits())).collect()
}

fn files() -> impl Strategy<Value = File> {
    let weights = prop::sample::select(vec![1.0, 300.0, 4000.0, 30000.0]);
    let shapes = prop_oneof![4 => [1..70usize, 1..9usize, 1..9usize], 1 => [1..5usize, 1..4usize, 250..700usize]];
    (shapes, [1..20usize, 1..9usize, 1..9usize], weights).prop_map(|(shape, chunks, weight)| File {
        shape,
        chunks,
        weight,
    })
}

fn recipes() -> impl Strategy<Value = Vec<Recipe>> {
    let recipe = (0..20usize, [0..99usize, 0..99usize], 0..3usize, [0..999usize, 0..999usize]);
    prop::collection::vec(recipe.prop_map(|(kind, inputs, axis, choices)| Recipe { kind, inputs, axis, choices }), 1..8)
}

fn config() -> ProptestConfig {
    let number = |name: &str, usual: u64| std::env::var(name).map_or(usual, |text| text.parse().unwrap());
    ProptestConfig {
        cases: number("RHAIN_FUZZ_CASES", 400) as u32,
        rng_seed: RngSeed::Fixed(number("RHAIN_FUZZ_SEED", 1)),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_plan_gives_the_same_bits_through_json_in_parts_and_under_any_limits(
        file in files(),
        recipes in recipes(),
        asks in prop::collection::vec(any::<[u8; 5]>(), 8),
        threads in 1..5usize,
        memory in prop::sample::select(vec![2 << 20, 32 << 20, 4 << 30]),
        units in prop::option::of(1..6usize),
        is_sendable in prop::bool::weighted(0.8),
    ) {
        let plans = build(file.open(), &recipes);
        let json = serde_json::to_string(&Graph::of(&plans).0).unwrap();
        let open = |_: &Address| Ok(if is_sendable { file.open() } else { file.open_unaddressed() });
        let received = serde_json::from_str::<Graph>(&json).unwrap().plans(&[], open).unwrap();
        let fleet = |units| Rc::new(Fleet { units, file: file.clone(), objects: Arc::default(), stages: 0.into() });
        let fleet = units.map(|units| fleet(units) as Rc<dyn Spreader>);
        let expected: Vec<Values> = plans.iter().map(|plan| plan.load().unwrap()).collect();

        // Each plan is cut in two, and the two halves of all of them are separate runs.
        for half in 0..2 {
            let output = |(plan, ask): (&Plan, &[u8; 5])| {
                let [cut, ask @ ..] = ask.map(usize::from);
                let len = plan.shape()[cut % 3];
                let mut window = whole(plan.shape());
                window[cut % 3] = Index::Span([0..cut / 3 % len, cut / 3 % len..len][half].clone());
                Output { blocks: blocks_for(&shape_of(&window), ask), window, ..Output::of(plan, Blocks::Any) }
            };
            let outputs: Vec<Output> = received.iter().zip(&asks).map(output).collect();
            let run = || spreading(fleet.clone(), || collect(outputs.clone()));
            let found = Context::new(Some(threads), Some(memory)).enter(run);
            for (nth, found) in found.iter().enumerate() {
                let window = narrow(&whole(plans[nth].shape()), &outputs[nth].window);
                prop_assert_eq!(bits(found), bits(&expected[nth].take(&window)), "plan {}", nth);
            }
        }
    }

    /// Values in memory are computed at once, with no executor. Each step is judged on the inputs that it had.
    #[test]
    fn a_lazy_step_agrees_with_the_same_step_in_memory(file in files(), recipes in recipes()) {
        let lazy = build(file.open(), &recipes);
        let loaded: Vec<Plan> = Plan::load_all(&Vec::from_iter(&lazy)).unwrap().into_iter().map(Plan::from).collect();
        for (nth, recipe) in recipes.iter().enumerate() {
            let [found, expected] = [&loaded[nth + 1], &recipe.apply(&loaded[..=nth]).unwrap()].map(|plan| plan.load().unwrap());
            let agree = |(a, b): (&f64, &f64)| a.is_nan() && b.is_nan() || (a - b).abs() <= 1e-7 * b.abs().max(1.0);
            prop_assert!(found.cells().iter().zip(expected.cells()).all(agree), "step {}", nth);
        }
    }
}

#[test]
fn equal_steps_are_one_step() {
    let file = File { shape: [4, 3, 2], chunks: [1, 3, 2], weight: 1.0 };
    let scaled = |factor: f64| {
        let factor = Plan::from(Values::new(&[1, 1, 1], vec![factor]));
        Plan::elementwise(Op::Binary(Binary::Multiply), &[&file.open(), &factor]).unwrap()
    };
    assert_eq!(scaled(2.0).digest(), scaled(2.0).digest());
    assert_ne!(scaled(0.0).digest(), scaled(-0.0).digest());
}

#[test]
fn a_source_of_this_process_alone_is_left_to_the_sender() {
    let plan = File { shape: [4, 3, 2], chunks: [1, 3, 2], weight: 1.0 }.open().buffered();
    let (graph, locals) = Graph::of(&[plan.shift(0, 1).unwrap()]);
    assert_eq!(Vec::from_iter(locals.iter().map(Plan::id)), [plan.id()]);

    let shorter = plan.select_along(0, Index::all(3)).unwrap();
    let refusal = graph.plans(&[shorter], |_| unreachable!()).unwrap_err();
    assert!(refusal.to_string().ends_with("has changed since the work was planned"));
}

#[test]
fn a_fleet_gets_the_stages_that_read_files_and_no_plain_fetch() {
    let file = File { shape: [64, 3, 2], chunks: [1, 3, 2], weight: 30000.0 };
    let stages_of = |plan: Plan| {
        let fleet = Rc::new(Fleet { units: 3, file: file.clone(), objects: Arc::default(), stages: 0.into() });
        spreading(Some(fleet.clone()), || plan.load().unwrap());
        fleet.stages.get()
    };
    let mean = |plan: &Plan| plan.reduce(Reduction::Mean, Groups::whole(&file.shape, [0])).unwrap();
    let anomaly = Plan::elementwise(Op::Binary(Binary::Subtract), &[&file.open(), &mean(&file.open())]).unwrap();

    assert_eq!([file.open(), mean(&file.open()), anomaly].map(stages_of), [0, 1, 2]);
    assert_eq!(stages_of(mean(&file.open_unaddressed())), 0);
}
