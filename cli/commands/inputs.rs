//! `callboard inputs`

use callboard_engine::Result;
use callboard_engine::schema::Field;
use callboard_sdk::Workflow;

use crate::output::{BOLD, DIM, Text, WARN};
use crate::process::{Context, Status};
use crate::report;

/// Show what a workflow takes and gives
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard inputs fan-out-and-synthesize")]
pub(crate) struct Args {
    /// A workflow's name, or its file
    #[arg(value_name = "NAME|FILE")]
    workflow: String,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        show(cx, &cx.client()?.workflow(&self.workflow).await?)
    }
}

pub(super) fn show(cx: &Context, workflow: &Workflow) -> Result<Status> {
    let (name, description) = (workflow.name(), workflow.description());
    let (inputs, outputs) = (workflow.inputs()?, workflow.outputs()?);
    cx.show(&report::definition(workflow)?, |_| {
        let required = inputs.iter().filter(|field| field.required);
        let required: String = required.map(|field| format!(" {}=<{}>", field.name, field.kind)).collect();
        let mut text = Text::default();
        if !description.is_empty() {
            text.line(format!("{description}\n"));
        }
        text.line(Text::styled(BOLD, "Usage:").and(format!(" {} run {name}{required}", report::program())));
        text.and(section("Inputs", &inputs, true)).and(section("Outputs", &outputs, false))
    });
    Ok(Status::Done)
}

fn section(title: &str, fields: &[Field], given_by_caller: bool) -> Text {
    let mut text = Text::default();
    if !fields.is_empty() {
        text.line(Text::from("\n").with(BOLD, format!("{title}:")));
    }
    for field in fields {
        let mut line =
            Text::from("  ").with(BOLD, &field.name).with(DIM, format!("  {}", report::field_kind(field)));
        match &field.default {
            Some(default) => line = line.with(DIM, format!(", default {default}")),
            None if field.required && given_by_caller => line = line.with(DIM, ", ").with(WARN, "required"),
            None => {}
        }
        text.line(line);
        for about in field.description.iter().flat_map(|description| description.lines()) {
            text.line(format!("      {about}"));
        }
        if given_by_caller && field.kind == "array" {
            let ways = format!("      Give a JSON array, or {}=@FILE with one item a line.", field.name);
            text.line(Text::styled(DIM, ways));
        }
    }
    text
}
