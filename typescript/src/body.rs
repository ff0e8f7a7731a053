//! Stands in for a body that runs in a host: it makes the body's calls, and sends back their results.

use std::sync::Arc;
use std::task::{Context, Poll};

use callboard_engine::{Json, Result};
use callboard_sdk::Ctx;
use callboard_sdk::runtime::{Bridge, check_numbers};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use serde::Serialize;

use crate::calls::CallDispatcher;
use crate::errors::Thrown;
use crate::host::{Host, HostedRun, RoutedReport};
use crate::wire::{self, HostReply};

struct RemoteBody {
    hosted: HostedRun,
    bridge: Bridge,
    dispatcher: CallDispatcher,
    calls: FuturesUnordered<BoxFuture<'static, (u32, Result<HostReply>)>>,
    /// How many orders have given the body work (its start and each result), and how many it had when last idle.
    orders_sent: u32,
    idle_after: u32,
    outputs: Option<Json>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StartArguments<'a> {
    run_id: &'a str,
    cwd: &'a str,
    inputs: &'a Json,
    has_readings: bool,
    is_replay: bool,
}

/// Runs the definition that `entry` names (`Entry` in `host/main.ts`). Gives nothing if the host dies.
pub(crate) async fn run_body(host: &Arc<Host>, entry: impl Serialize, ctx: &Ctx) -> Option<Result<Json>> {
    let (hosted, bridge) = (host.add_run(), Bridge::new(ctx));
    let arguments = StartArguments {
        run_id: bridge.run_id(),
        cwd: &ctx.cwd().to_string_lossy(),
        inputs: ctx.inputs(),
        has_readings: bridge.has_readings(),
        is_replay: bridge.is_replay(),
    };
    host.order(&("start", hosted.run, entry, arguments));
    let dispatcher = CallDispatcher::new(ctx.clone(), host.clone(), hosted.run, run_child);
    let calls = FuturesUnordered::new();
    let mut body =
        RemoteBody { hosted, bridge, dispatcher, calls, orders_sent: 1, idle_after: 0, outputs: None };
    std::future::poll_fn(|context| body.poll(context)).await
}

fn run_child(host: Arc<Host>, entry: (u32, u32), ctx: Ctx) -> BoxFuture<'static, Result<Json>> {
    Box::pin(async move {
        match run_body(&host, entry, &ctx).await {
            Some(result) => result,
            // The host has died, which the outermost body in it deals with.
            None => std::future::pending().await,
        }
    })
}

impl RemoteBody {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Json>>> {
        while let Poll::Ready(routed) = self.hosted.reports.poll_recv(context) {
            let Some(routed) = routed else { return Poll::Ready(None) };
            if let Err(error) = self.handle(routed, context) {
                self.hosted.is_done = true;
                return Poll::Ready(Some(Err(error)));
            }
        }
        while let Poll::Ready(Some((id, result))) = self.calls.poll_next_unpin(context) {
            self.settle(id, result);
        }
        let is_idle = self.idle_after == self.orders_sent;
        self.bridge.set_busy(!is_idle);
        // A body that has returned may have calls under way, whose results can lead to further calls.
        match self.outputs.take_if(|_| is_idle && self.bridge.is_drained()) {
            Some(outputs) => Poll::Ready(Some(Ok(outputs))),
            None => Poll::Pending,
        }
    }

    /// Acts on one report. An error ends the body.
    fn handle(&mut self, (report, reply): RoutedReport, context: &mut Context<'_>) -> Result<()> {
        match (report.kind.as_str(), reply) {
            ("idle", _) => self.idle_after = report.id,
            ("returned", _) => {
                self.outputs = Some(report.value("the outputs")?);
                self.hosted.is_done = true;
            }
            ("failed", _) => return Err(report.details::<Thrown>()?.into_error()),
            ("?exit", Some(reply)) => {
                self.hosted.is_done = true;
                let exit = self.dispatcher.exit(&report);
                let _ = reply.send(wire::reply(exit.as_ref().unwrap_or_else(|invalid| invalid)));
                exit?;
            }
            ("file", _) => self.bridge.note_file_read(&report.details::<std::path::PathBuf>()?),
            ("woke", _) => self.bridge.note_wake(report.position, report.id),
            ("readId", _) => self.bridge.note_id_read(),
            ("read", _) => self.bridge.observe(report.position, &report.details()?),
            ("?readings", Some(reply)) => {
                drop(reply.send(wire::reply(&self.bridge.readings(report.position))))
            }
            ("stage", _) => self.bridge.at(report.position, || self.dispatcher.add_stage(&report)),
            (_, Some(reply)) => drop(reply.send(self.dispatcher.answer(&report))),
            (_, None) => {
                // A call joins the graph when it is first polled.
                let first = self.bridge.at(report.position, || {
                    let mut call = self.dispatcher.call(&report)?;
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

    fn settle(&mut self, id: u32, result: Result<HostReply>) {
        self.orders_sent = self.orders_sent.wrapping_add(1);
        let (run, position) = (self.hosted.run, self.bridge.position());
        match result.and_then(|value| check_numbers(value.get()).map(|()| value)) {
            Ok(value) => self.hosted.host.order(&("resolve", run, id, position, value)),
            Err(error) => self.hosted.host.order(&("reject", run, id, position, error)),
        }
    }
}
