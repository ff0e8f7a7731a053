//! Works out which tools a stage gets.

use std::sync::Arc;

use callboard_sdk::{AgentTool, NoTools};

use crate::mcp::McpServer;
use crate::tools::Tools;

/// A stage's tool options.
#[derive(Clone, Debug, Default)]
pub struct ToolChoice {
    /// The only tools that the stage wants. It beats `no_tools`.
    pub tools: Option<Vec<String>>,
    /// Tools to take away.
    pub excluded: Vec<String>,
    /// Whole kinds of tools to take away.
    pub no_tools: Option<NoTools>,
    /// The only MCP servers that the stage may use.
    pub mcp_allow: Option<Vec<String>>,
    /// MCP servers that it may not use, even if they are allowed.
    pub mcp_deny: Vec<String>,
    /// The only tools that the run allows.
    pub only: Option<Vec<String>>,
}

/// Where a tool comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ToolOrigin {
    Builtin,
    Added,
}

fn names(list: &[String], name: &str) -> bool {
    list.iter().any(|listed| listed == name)
}

impl ToolChoice {
    /// In any case of letters, so that excluding `Bash` does not leave `bash` in.
    fn excludes(&self, name: &str) -> bool {
        self.excluded.iter().any(|excluded| excluded.eq_ignore_ascii_case(name))
    }

    pub(crate) fn forbids(&self, name: &str) -> bool {
        self.excludes(name) || self.only.as_ref().is_some_and(|only| !names(only, name))
    }

    /// Whether any tool of this MCP server could be chosen. If not, it need not be started.
    pub(crate) fn may_use(&self, server: &McpServer) -> bool {
        let could_name = |list: &Option<Vec<String>>| {
            list.as_ref().is_none_or(|list| list.iter().any(|name| name.starts_with(&server.prefix)))
        };
        self.mcp_allow.as_ref().is_none_or(|allowed| names(allowed, &server.name))
            && !names(&self.mcp_deny, &server.name)
            && (self.tools.is_some() || self.no_tools != Some(NoTools::All))
            && could_name(&self.tools)
            && could_name(&self.only)
    }

    fn takes(&self, name: &str, origin: ToolOrigin) -> bool {
        let is_wanted = match (&self.tools, self.no_tools, origin) {
            (Some(tools), ..) => names(tools, name),
            (None, Some(NoTools::All), _) | (None, Some(NoTools::Builtin), ToolOrigin::Builtin) => false,
            // `read` lists folders too, so `ls` comes only when it is named.
            (None, None, ToolOrigin::Builtin) if name == "ls" => self.only.is_some(),
            (None, ..) => true,
        };
        is_wanted && !self.forbids(name)
    }

    /// Picks from the tools on offer. Of two with one name, the later wins.
    pub(crate) fn select<'a>(
        &self,
        offered: impl Iterator<Item = (&'a Arc<dyn AgentTool>, ToolOrigin)>,
    ) -> Tools {
        let mut chosen = Tools::new();
        for (tool, _) in offered.filter(|(tool, origin)| self.takes(&tool.spec().name, *origin)) {
            chosen.retain(|earlier| earlier.spec().name != tool.spec().name);
            chosen.push(tool.clone());
        }
        chosen
    }

    /// A warning for each tool that the stage names and does not get.
    pub(crate) fn missing<'a>(&'a self, chosen: &'a Tools) -> impl Iterator<Item = String> + 'a {
        let named = self.tools.iter().flatten().filter(|name| !self.excludes(name));
        named.filter(|name| !chosen.iter().any(|tool| tool.spec().name == **name)).map(|name| {
            let why = match name.as_str() {
                name if self.forbids(name) => "`--tools` leaves it out",
                "web_search" => "set BRAVE_API_KEY, TAVILY_API_KEY or SEARXNG_URL",
                _ => "no built-in, custom or MCP tool has that name",
            };
            format!("the tool {name:?} is not available: {why}")
        })
    }
}
