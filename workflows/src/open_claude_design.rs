//! Design a page or component with the user, in rounds of preview and feedback, and export its spec.

mod feedback;

use std::path::PathBuf;

use callboard_sdk::{Ctx, Error, Exit, Result, RunStatus, TaskResult, Workflow};
use feedback::Feedback;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::answer::usable;
use crate::folder::Folder;
use crate::input::{self, number, yes};
use crate::prompt::{Prompt, start_or_continue};
use crate::text::bullets;
use crate::{access, browser};

const NAME: &str = "open-claude-design";

/// Designs a page or component with the user, in rounds of preview and feedback, and exports its spec.
pub fn open_claude_design() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Design a page or component in rounds of preview and feedback, and export its spec")
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// What to design, with any links or files to take after.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// Whether to look for examples in design galleries.
    #[serde(default = "yes")]
    discover_references: bool,
    /// The most rounds of preview and feedback.
    #[serde(default = "number::<3>")]
    #[schemars(range(max = 1000))]
    max_refinements: f64,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// The kind of thing that was designed.
    output_type: Kind,
    /// Where its design rules came from.
    design_system: &'static str,
    /// What the designer said of the last preview.
    artifact: String,
    /// What the exporter said of the spec.
    handoff: String,
    /// Whether the user had no more changes.
    approved_for_export: bool,
    /// How many rounds ran.
    refinements_completed: usize,
    /// The references that the user gave.
    import_context: String,
    #[serde(flatten)]
    setup: Setup,
}

/// The outputs that are known before any stage.
#[derive(Serialize, JsonSchema)]
struct Setup {
    /// The run's id.
    run_id: String,
    /// The design's folder.
    artifact_dir: PathBuf,
    /// The preview.
    preview_path: PathBuf,
    /// The same, for a browser.
    preview_file_url: String,
    /// The spec.
    spec_path: PathBuf,
    /// The same, for a browser.
    spec_file_url: String,
    /// Whether `playwright-cli` was found.
    playwright_cli_status: &'static str,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Discovery {
    /// Who it is for, what it must do and contain, how it should feel, and its constraints.
    brief: String,
    output_type: Kind,
    /// The links and files that the user wants it to take after.
    references: Vec<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Prototype,
    Wireframe,
    Page,
    Component,
    Theme,
    Tokens,
}

async fn run(ctx: Ctx, input: Input) -> Result<Output> {
    let ctx = ctx.with_steering_propagation();
    let (folder, setup) = set_up(&ctx).await?;
    let (preview, spec) = (setup.preview_path.display(), setup.spec_path.display());

    let discovering = prompt!("open_claude_design/discovery", task = input.prompt).run(&ctx, "discovery");
    let found =
        usable::<Discovery>(&ctx, discovering.structured::<Discovery>().await, "discovery gave no brief")?;
    let Discovery { brief, output_type, references } = found
        .filter(|found| !found.brief.trim().is_empty())
        .unwrap_or(Discovery { brief: input.prompt, output_type: Kind::Prototype, references: Vec::new() });
    let (kind, import_context) = (serde_json::to_string(&output_type)?, bullets(&references));
    let brief = prompt!("open_claude_design/brief", brief = brief, kind = kind, references = import_context);

    let studies = [
        ("ds-locator", prompt!("open_claude_design/ds_locator")),
        ("ds-analyzer", prompt!("open_claude_design/ds_analyzer")),
        ("ds-patterns", prompt!("open_claude_design/ds_patterns")),
    ];
    let mut context = studies.each_ref().map(|(name, _)| folder.path(format!("{name}.md"))).to_vec();
    let studies = studies.iter().zip(&context).map(|((name, job), path)| {
        prompt!("open_claude_design/ds", brief = brief, job = Prompt::wording(&job.text))
            .task(name)
            .output_only(path)
    });
    ctx.parallel(studies).await?;
    if input.discover_references {
        let (path, shots) = (folder.path("references.md"), folder.path("references"));
        let (shots, browser) = (shots.display(), access::browser_rules());
        let prompt =
            prompt!("open_claude_design/references", brief = brief, folder = shots, browser = browser);
        let browsing = prompt.run(&ctx, "reference-discovery").sandbox(access::web_browser(&ctx));
        browsing.reads(&context).output_only(&path).await?;
        context.push(path);
    }

    let rules = access::offline_browser_rules();
    let first = prompt!("open_claude_design/generate", brief = brief, preview = preview, browser = rules);
    let mut design = first.run(&ctx, "generate-1").sandbox(access::browser(&ctx)).reads(&context).await?;
    let (mut n, mut shown) = (1, None::<TaskResult>);
    let (approved, open) = loop {
        browser::show(&ctx, &format!("show-{n}"), &folder, &setup.preview_path).await?;
        let (name, url) = (format!("user-feedback-{n}"), &setup.preview_file_url);
        let first = prompt!("open_claude_design/feedback", url = url, folder = folder.dir.display());
        let again = prompt!("open_claude_design/feedback_again", url = url);
        let showing = start_or_continue(&ctx, &name, shown.as_ref(), first, again);
        let feedback = Feedback::parse(&shown.insert(showing.await?).text);
        if feedback.approves() {
            break (true, Prompt::default());
        }
        let changes = feedback.save(&folder, ctx.cwd(), n)?;
        if n == input::rounds(input.max_refinements, 3.0) {
            break (false, prompt!("open_claude_design/unapproved", changes = changes));
        }
        n += 1;
        let again = prompt!("open_claude_design/generate_again", changes = changes, preview = preview);
        let revising = again.run(&ctx, format!("generate-{n}")).sandbox(access::browser(&ctx));
        design = revising.fork_from(&design).await?;
    };

    let export = prompt!("open_claude_design/exporter", brief = brief, open = open, spec = spec);
    let handoff =
        export.run(&ctx, "exporter").reads([&setup.preview_path].into_iter().chain(&context)).await?;
    browser::show(&ctx, "final-display", &folder, &setup.spec_path).await?;
    Ok(Output {
        output_type,
        design_system: "the project's own",
        artifact: design.text,
        handoff: handoff.text,
        approved_for_export: approved,
        refinements_completed: n,
        import_context,
        setup,
    })
}

/// Chooses the design's folder, or ends the run if there is no browser to show a design in.
async fn set_up(ctx: &Ctx) -> Result<(Folder, Setup)> {
    let designs = ctx.cwd().join("specs/design");
    let parent = designs.clone();
    let look = move |(), _| {
        let has_browser = browser::find().is_some();
        let in_project = !has_browser || std::fs::create_dir_all(&parent).is_ok();
        std::future::ready(Ok::<_, Error>((has_browser, in_project)))
    };
    let (has_browser, in_project) = ctx.tool("design-setup", (), look).await?;
    let folder = Folder::at(ctx, if in_project { designs.join(ctx.run_id()) } else { ctx.run_dir()? });
    let (preview_path, spec_path) = (folder.path("preview.html"), folder.path("spec.html"));
    let setup = Setup {
        run_id: ctx.run_id().into(),
        artifact_dir: folder.dir.clone(),
        preview_file_url: browser::url(&preview_path),
        preview_path,
        spec_file_url: browser::url(&spec_path),
        spec_path,
        playwright_cli_status: if has_browser { "available" } else { "missing" },
    };
    if !has_browser {
        let reason = "playwright-cli is not on PATH: `npm install -g @playwright/cli`, then start a new run";
        return Err(ctx.exit(Exit::new(RunStatus::Blocked).reason(reason).outputs(setup)));
    }
    Ok((folder, setup))
}
