//! A tool whose calls the stage takes to the root, in place of running them.

use std::sync::Arc;

use callboard_sdk::{AgentTool, ToolInput, ToolOutput, ToolSpec};
use futures::FutureExt;
use futures::future::BoxFuture;

struct Intercepted {
    spec: ToolSpec,
    usage: &'static str,
}

/// `usage` answers a call that could not be read, as no other gets through to the tool.
pub(super) fn tool(spec: ToolSpec, usage: &'static str) -> Arc<dyn AgentTool> {
    Arc::new(Intercepted { spec, usage })
}

impl AgentTool for Intercepted {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// So that it never runs beside other calls.
    fn changes_things(&self) -> bool {
        true
    }

    fn call(&self, _: ToolInput) -> BoxFuture<'_, ToolOutput> {
        std::future::ready(ToolOutput::error(self.usage)).boxed()
    }
}
