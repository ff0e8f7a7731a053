//! Stands in for a body that runs in a host: it makes the body's calls, and sends back their results.

use std::sync::Arc;
use std::task::{Context, Poll};

use callboard_engine::javascript::check_numbers;
use callboard_engine::{Code, Json, Result};
use callboard_sdk::{Bridge, Ctx};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::Serialize;

use crate::calls::Caller;
use crate::errors::Thrown;
use crate::host::{Delivery, Host, Seat};
use crate::wire::{self, Reply};

struct Body {
    seat: Seat,
    bridge: Bridge,
    caller: Caller,
    calls: FuturesUnordered<BoxFuture<'static, (u32, Result<Reply>)>>,
    /// How many orders have given the body something to do, and after how many it was last idle.
    stirred: u32,
    idle_after: u32,
    outputs: Option<Json>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Setting<'a> {
    run_id: &'a str,
    cwd: &'a str,
    inputs: &'a Json,
    has_readings: bool,
    is_replay: bool,
}

/// Runs the definition that `entry` names (`Entry` in `host/main.ts`). Gives nothing if the host dies.
pub(crate) async fn perform(host: &Arc<Host>, entry: impl Serialize, ctx: &Ctx) -> Option<Result<Json>> {
    let (seat, bridge) = (host.seat(), Bridge::new(ctx));
    let setting = Setting {
        run_id: bridge.run_id(),
        cwd: &ctx.cwd().to_string_lossy(),
        inputs: ctx.inputs(),
        has_readings: bridge.has_readings(),
        is_replay: bridge.is_replay(),
    };
    host.order(&("start", seat.run, entry, setting));
    let caller = Caller::new(ctx.clone(), host.clone(), seat.run);
    let calls = FuturesUnordered::new();
    let mut body = Body { seat, bridge, caller, calls, stirred: 1, idle_after: 0, outputs: None };
    std::future::poll_fn(|context| body.poll(context)).await
}

impl Body {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Json>>> {
        while let Poll::Ready(delivery) = self.seat.reports.poll_recv(context) {
            let Some(delivery) = delivery else { return Poll::Ready(None) };
            if let Err(error) = self.take(delivery, context) {
                self.seat.is_done = true;
                return Poll::Ready(Some(Err(error)));
            }
        }
        while let Poll::Ready(Some((id, result))) = self.calls.poll_next_unpin(context) {
            self.settle(id, result);
        }
        let is_idle = self.idle_after == self.stirred;
        self.bridge.set_busy(!is_idle);
        // What the body left running may yet lead it to further calls.
        match self.outputs.take_if(|_| is_idle && self.bridge.is_drained()) {
            Some(outputs) => Poll::Ready(Some(Ok(outputs))),
            None => Poll::Pending,
        }
    }

    /// Acts on one report. An error ends the body.
    fn take(&mut self, (report, reply): Delivery, context: &mut Context<'_>) -> Result<()> {
        match (report.kind.as_str(), reply) {
            ("idle", _) => self.idle_after = report.id,
            ("returned", _) => {
                self.outputs = Some(report.value("the outputs")?);
                self.seat.is_done = true;
            }
            ("failed", _) => {
                return Err(report.details::<Thrown>()?.into_error(Code::WorkflowFailed.as_ref()));
            }
            ("?exit", Some(reply)) => {
                self.seat.is_done = true;
                let left = self.caller.exit(&report);
                let _ = reply.send(wire::reply(left.as_ref().unwrap_or_else(|invalid| invalid)));
                left?;
            }
            ("file", _) => self.bridge.note_file_read(&report.details::<std::path::PathBuf>()?),
            ("woke", _) => self.bridge.note_wake(),
            ("readId", _) => self.bridge.note_id_read(),
            ("read", _) => self.bridge.observe(report.position, &report.details()?),
            ("?readings", Some(reply)) => {
                drop(reply.send(wire::reply(&self.bridge.readings(report.position))))
            }
            ("stage", _) => self.bridge.at(report.position, || self.caller.add_stage(&report)),
            (_, Some(reply)) => drop(reply.send(self.caller.answer(&report))),
            (_, None) => {
                // A call joins the graph when it is first polled.
                let first = self.bridge.at(report.position, || {
                    let mut call = self.caller.call(&report)?;
                    Ok((call.poll_unpin(context), call))
                });
                let id = report.id;
                match first {
                    Ok((Poll::Pending, call)) => {
                        self.calls.push(call.map(move |result| (id, result)).boxed())
                    }
                    Ok((Poll::Ready(result), _)) => self.settle(id, result),
                    Err(error) => self.settle(id, Err(error)),
                }
            }
        }
        Ok(())
    }

    fn settle(&mut self, id: u32, result: Result<Reply>) {
        self.stirred = self.stirred.wrapping_add(1);
        let (run, position) = (self.seat.run, self.bridge.position());
        match result.and_then(|value| check_numbers(value.get()).map(|()| value)) {
            Ok(value) => self.seat.host.order(&("resolve", run, id, position, value)),
            Err(error) => self.seat.host.order(&("reject", run, id, position, error)),
        }
    }
}
