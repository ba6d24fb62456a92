//! The binary as a Lambda function.

use std::time::{Duration, SystemTime};

use lambda_runtime::{LambdaEvent, service_fn};
use serde_json::Value;

use crate::base::{Error, Result, bail, pool};

/// The part of an invocation's time that is kept for sending what has been done.
const TIME_TO_REPORT: Duration = Duration::from_secs(5);

/// Answers invocations until Lambda ends the process.
pub fn serve(answer: fn(Value, Option<Duration>) -> Result<Value>) -> Result<()> {
    let needed = [
        "AWS_LAMBDA_RUNTIME_API",
        "AWS_LAMBDA_FUNCTION_NAME",
        "AWS_LAMBDA_FUNCTION_MEMORY_SIZE",
        "AWS_LAMBDA_FUNCTION_VERSION",
    ];
    if let Some(name) = needed.iter().find(|name| std::env::var_os(name).is_none()) {
        bail!("this is not a Lambda function: {name} is not set");
    }
    let handle = async |LambdaEvent { payload, context }: LambdaEvent<Value>| {
        let left = context.deadline().duration_since(SystemTime::now()).ok();
        let time = left.map(|left| left - TIME_TO_REPORT.min(left / 4));
        let answered =
            tokio::task::spawn_blocking(move || pool::on_deep_stack(|| pool::guarded(|| answer(payload, time))));
        Ok::<Value, lambda_runtime::Error>(answered.await??)
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(lambda_runtime::run(service_fn(handle))).map_err(Error::new)
}
