//! Does the blocks of one unit.

use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::order::{Answer, BUILD, Errand, FORMAT, Order, Unit};
use super::pieces::{Piece, Place};
use super::shelter::Objects;
use crate::array::Values;
use crate::array::index::Index;
use crate::base::budget::{self, Limits};
use crate::base::context::{Audience, Context, Message, room_for};
use crate::base::grants::Access;
use crate::base::lease::Purpose;
use crate::base::packing::{Packed, unpack};
use crate::base::{Error, ErrorKind, Result, digest_rest, error, pool};
use crate::exec::{Made, Worksite};
use crate::fleet::Delivery;
use crate::io::Uri;
use crate::io::appender::{Builder, Commission};
use crate::io::storage::{Bearer, Store};
use crate::io::tickets::Reopened;

/// A piece is put when it has grown this large, or this old. A worker that is killed loses no more.
const PIECE_BYTES: usize = 8 << 20;
const PIECE_TIME: Duration = Duration::from_secs(10);
const LOOK_FOR_ORDER_EVERY: Duration = Duration::from_secs(3);

/// What Slurm or Lambda has given this process, less a quarter for what rhain does not count.
fn memory_allotted() -> Option<usize> {
    let number = |name: &str| std::env::var(name).ok()?.parse::<usize>().ok().filter(|number| *number > 0);
    let by_cpu = || Some(number("SLURM_MEM_PER_CPU")? * number("SLURM_CPUS_ON_NODE").unwrap_or(1));
    let megabytes = number("AWS_LAMBDA_FUNCTION_MEMORY_SIZE").or(number("SLURM_MEM_PER_NODE")).or_else(by_cpu)?;
    Some(megabytes.saturating_mul(3 << 18))
}

struct Shift<'a> {
    unit: &'a Unit,
    store: Arc<dyn Store>,
    warnings: Arc<Mutex<Vec<String>>>,
    /// The blocks of each piece that has been put.
    pieces: Vec<Range<usize>>,
}

fn not_wanted(unit: &Unit) -> Error {
    error!("the run has ended, or this machine does not see its status folder, {}", unit.depot)
}

impl Shift<'_> {
    fn check_wanted(&self) -> Result<()> {
        self.store.stat(&self.unit.order)?.map(drop).ok_or_else(|| not_wanted(self.unit))
    }

    fn put(&mut self, blocks: Vec<Packed>, builder: Option<&Builder>) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let first = self.pieces.last().map_or(self.unit.blocks.start, |last| last.end);
        let done = first..first + blocks.len();
        crate::io::cf::report_hidden();
        let piece = Piece { blocks, warnings: std::mem::take(&mut self.warnings.lock()) };
        builder.map_or(Ok(()), Builder::flush)?;
        self.store.flush()?;
        self.check_wanted()?;
        piece.put(&*self.store, &self.unit.stage, Place::new(self.unit.blocks.start, &done))?;
        self.pieces.push(done);
        Ok(())
    }

    fn work(&mut self, Order { shipment, tickets, errand, grants, .. }: Order, secrets: Value) -> Result<()> {
        let bearer = Arc::new(Bearer { grants, secrets });
        let (builder, connectivity) = match errand {
            Errand::SendBack => (None, None),
            Errand::FindObjects(connectivity) => (None, Some(connectivity)),
            Errand::Store { target, way, terms } => {
                let (target, reach) = bearer.redeem(&target)?;
                (Some(Commission { target, reach, way, terms }.accept()?), None)
            }
        };
        let errand = |output: usize, block: &[Index], given: Vec<Values>| match (&builder, &connectivity) {
            (Some(builder), _) => builder.build(output, block, given),
            (_, Some(connectivity)) => connectivity.report_on(&given[0]),
            _ => Ok(Made::Cells(given)),
        };
        let sources = Reopened::new(tickets, bearer);
        let for_tiles = (room_for(Purpose::Work) / shipment.block_bytes().max(1)).clamp(1, 2 * pool::threads().max(2));
        let puts_tiles_afar = self.store.is_remote() && shipment.fills_shelves();
        let site = Worksite {
            source: &|nth, is_remote| sources.source(nth, is_remote),
            depot: Arc::new(Objects(self.store.clone())),
            folder: &self.unit.stage,
            errand: &errand,
            width: puts_tiles_afar.then_some(for_tiles).or(builder.as_ref().and_then(Builder::width)),
        };
        let (mut blocks, mut bytes, mut started) = (Vec::new(), 0, Instant::now());
        let worked = shipment.work(self.unit.blocks.clone(), &site, |block| {
            bytes += block.0.len();
            blocks.push(block);
            if bytes < PIECE_BYTES && started.elapsed() < PIECE_TIME {
                return Ok(());
            }
            (bytes, started) = (0, Instant::now());
            self.put(std::mem::take(&mut blocks), builder.as_ref())
        });
        let kept = budget::to_the_end(|| self.put(blocks, builder.as_ref()));
        worked.and(kept)
    }
}

/// Does `work` in `context`, which is interrupted once the unit's order is gone.
fn while_wanted<T>(context: &Context, store: &dyn Store, unit: &Unit, work: impl FnOnce() -> T) -> T {
    let (working, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(LOOK_FOR_ORDER_EVERY) == Err(mpsc::RecvTimeoutError::Timeout) {
                if matches!(store.stat(&unit.order), Ok(None)) {
                    context.interrupt(true);
                }
            }
        });
        let _working = working;
        context.enter(work)
    })
}

/// The answer to a unit. Work stops after `time`, and what is done is kept.
pub fn work(Delivery { unit, mut secrets, reach }: Delivery, time: Option<Duration>) -> Result<Value> {
    let answer =
        |pieces, failure: Option<Error>| json!(Answer { format: FORMAT, pieces, failure: failure.map(Into::into) });
    if unit["build"] != BUILD {
        let refusal = error!(
            "its rhain is the build {BUILD}, and the submitter's is {}",
            unit["build"].as_str().unwrap_or("unknown")
        );
        let refusal = refusal.help("build both from the same source; for Lambda, deploy the zip of `make lambda`");
        return Ok(answer(Vec::new(), Some(refusal.of_kind(ErrorKind::Usage))));
    }
    let unit: Unit = serde_json::from_value(unit).map_err(|cause| error!("this is not a work unit: {cause}"))?;
    let store = reach.store(&Uri::parse(&unit.depot)?, Access::Write)?;
    let packed = store.get(&unit.order)?.ok_or_else(|| not_wanted(&unit))?;
    if digest_rest(&packed[..])? != unit.digest {
        return Err(error!("it is not the order that was sent").within(store.uri().join(&unit.order)));
    }
    let order: Order = unpack(&packed)?;
    drop(packed);

    let warnings = Arc::<Mutex<Vec<String>>>::default();
    let heard = warnings.clone();
    let hear = move |message| {
        if let Message::Warning(text) = message {
            heard.lock().push(text);
        }
    };
    let memory = memory_allotted().map_or(order.memory, |allotted| allotted.min(order.memory));
    let context = Context::new(Some(pool::threads()), Some(memory));
    let context = context.call(Audience { hear: Box::new(hear), sees_pictures: false });
    let time = time.into_iter().chain(order.time).min();
    let mut shift = Shift { unit: &unit, store: store.clone(), warnings, pieces: Vec::new() };
    let secrets = secrets.get_mut("permits").map(Value::take).unwrap_or_default();
    let work = || budget::spend(Limits::run(time), || pool::guarded(|| shift.work(order, secrets)));
    let failure = while_wanted(&context, &*store, &unit, work).err();
    if failure.is_some() {
        shift.check_wanted()?;
    }
    Ok(answer(shift.pieces, failure))
}
