//! `callboard check`

use std::path::{Path, PathBuf};

use callboard_client::{Client, front};
use callboard_engine::schema::Schema;
use callboard_engine::{Code, Error, Raise, Result};
use callboard_sdk::Workflow;
use callboard_typescript::{Mention, WorkflowFiles, mentions};
use serde::Serialize;

use crate::output::{BAD, GOOD, Text, WARN};
use crate::process::{Context, Status};
use crate::prompts::trust;

/// Show what would fail in a workflow file, without running it
///
/// It loads the file, and checks its definitions and the models and tools that it names. It checks no types.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  callboard check review
  callboard check drafts/review.ts")]
pub(crate) struct Args {
    /// A TypeScript or JavaScript workflow file, or the name of a workflow in one
    #[arg(value_name = "NAME|FILE")]
    workflow: PathBuf,
}

#[derive(Serialize)]
struct Verdict {
    ok: bool,
    file: String,
    workflows: Vec<String>,
    diagnostics: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    /// `error` for what fails anywhere, and `warning` for what may not.
    severity: &'static str,
    code: String,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<usize>,
}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        trust::by_naming(cx, &self.workflow.to_string_lossy())?;
        let client = cx.client()?;
        let named = self.file(client).await?;
        let file: PathBuf = client.cwd().join(&named).components().collect();
        let listing =
            WorkflowFiles::new(front::compiled_in(&cx.builder())).inspect(&file, client.cwd()).await?;
        let mut findings: Vec<_> =
            listing.diagnostics.iter().map(|found| Finding::error(&found.code, &found.message)).collect();
        for workflow in &listing.workflows {
            let problem = check_schemas(workflow).err();
            findings.extend(problem.map(|error| Finding::error(&error.code, &error.message)));
            findings.extend(check_name(client, workflow, &file).await);
        }
        for (line, mention) in mentions(&callboard_workspace::text_file::read(&file).unwrap_or_default()) {
            let problem = check_mention(client, mention).await.err();
            findings.extend(problem.map(|error| Finding::warning(&error.code, &error.message, Some(line))));
        }
        let verdict = Verdict {
            ok: findings.iter().all(|finding| finding.severity != "error"),
            file: named.display().to_string(),
            workflows: listing.workflows.iter().map(|workflow| workflow.name().into()).collect(),
            diagnostics: findings,
        };
        cx.show(&verdict, describe);
        Ok(if verdict.ok { Status::Done } else { Status::Usage })
    }

    async fn file(self, client: &Client) -> Result<PathBuf> {
        let is_name = |word: &&str| !word.contains(['/', '.']);
        let Some(name) = self.workflow.to_str().filter(is_name) else { return Ok(self.workflow) };
        let workflow = client.workflow(name).await?;
        let file = workflow.file().ok_or_else(|| {
            Error::new(Code::WorkflowNotFound, format!("{name} is compiled in, and has no file to check"))
                .with_help("try it with `callboard run` and `--model dry-run`")
        })?;
        Ok(file.strip_prefix(client.cwd()).unwrap_or(file).into())
    }
}

impl Finding {
    fn error(code: &str, message: &str) -> Self {
        Self { severity: "error", ..Self::warning(code, message, None) }
    }

    fn warning(code: impl AsRef<str>, message: &str, line: Option<usize>) -> Self {
        Self { severity: "warning", code: code.as_ref().into(), message: message.into(), line }
    }
}

fn check_schemas(workflow: &Workflow) -> Result<()> {
    for field in workflow.inputs()? {
        let Some(default) = field.default.filter(|default| !default.is_object()) else { continue };
        // A schema that refers to another key's cannot be compiled alone.
        let problems = Schema::new(field.schema).map(|schema| schema.problems(&default)).unwrap_or_default();
        if !problems.is_empty() {
            let message =
                format!("the default of the input {:?} is not valid: {}", field.name, problems.join("; "));
            return Err(Error::new(Code::InvalidSchema, message));
        }
    }
    Ok(())
}

async fn check_name(client: &Client, workflow: &Workflow, file: &Path) -> Option<Finding> {
    let winner = client.workflow(workflow.name()).await.ok()?;
    let same = |other: &Path| other.canonicalize().ok() == file.canonicalize().ok();
    if workflow.file().is_none() || winner.file().is_some_and(same) {
        return None;
    }
    let other = winner.file().map_or("one that is compiled in".into(), |file| file.display().to_string());
    Some(Finding::warning(Code::DuplicateName, &format!("the name {} runs {other}", workflow.name()), None))
}

async fn check_mention(client: &Client, mention: Mention) -> Result<()> {
    match mention {
        Mention::Model(model) => front::check_model(client, &model),
        Mention::Tool(tool) => front::check_tool(client, &tool).await,
        Mention::Unsupported(member) => {
            Err(Error::new(Code::Unsupported, format!("{member} is unsupported")))
        }
        _ => Ok(()),
    }
}

fn describe(verdict: &Verdict) -> Text {
    let mut text = Text::default();
    for Finding { severity, code, message, line } in &verdict.diagnostics {
        let style = if *severity == "error" { BAD } else { WARN }.bold();
        let place = line.map(|line| format!("{}:{line}: ", verdict.file)).unwrap_or_default();
        text.line(Text::styled(style, format!("{severity}[{code}]")).and(format!(": {place}{message}")));
    }
    if verdict.ok {
        let defined = format!(": {} defines {}", verdict.file, verdict.workflows.join(", "));
        text.line(Text::styled(GOOD, "ok").and(defined));
    }
    text
}
