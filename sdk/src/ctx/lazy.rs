//! A call that takes options until it is first polled.

use std::task::{Context, Poll};

use futures::FutureExt;
use futures::future::BoxFuture;

pub(super) struct Lazy<Plan, T> {
    plan: Option<Plan>,
    running: Option<BoxFuture<'static, T>>,
}

// The plan is only ever moved, and the future is boxed.
impl<Plan, T> Unpin for Lazy<Plan, T> {}

const BEGUN: &str = "a call cannot be changed once it has been polled";

impl<Plan, T> Lazy<Plan, T> {
    pub fn new(plan: Plan) -> Self {
        Self { plan: Some(plan), running: None }
    }

    pub fn plan(&mut self) -> &mut Plan {
        self.plan.as_mut().expect(BEGUN)
    }

    pub fn into_plan(self) -> Plan {
        self.plan.expect(BEGUN)
    }

    pub fn poll<Fut>(&mut self, context: &mut Context<'_>, begin: impl FnOnce(Plan) -> Fut) -> Poll<T>
    where
        Fut: Future<Output = T> + Send + 'static,
    {
        let plan = &mut self.plan;
        self.running.get_or_insert_with(|| begin(plan.take().expect(BEGUN)).boxed()).poll_unpin(context)
    }
}

/// Makes a call that wraps a [`Lazy`] awaitable. `$begin` turns its plan into the future that runs it.
macro_rules! impl_future {
    ($call:ty, $output:ty, $begin:expr) => {
        impl Future for $call {
            type Output = $output;

            fn poll(
                mut self: std::pin::Pin<&mut Self>,
                context: &mut std::task::Context<'_>,
            ) -> std::task::Poll<$output> {
                self.0.poll(context, $begin)
            }
        }
    };
}
