//! Put a request in a category, and act on it with that category's tools.

use std::path::PathBuf;

use callboard_sdk::{Code, Ctx, HasCode, Result, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::answer::usable;
use crate::folder::Folder;
use crate::text::{bullets, slug};

const NAME: &str = "classify-and-act";

/// Puts a request in a category, asks a person if it is in doubt, and acts on it.
pub fn classify_and_act() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Put a request in a category, ask a person if in doubt, and act on it")
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The request.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// The categories to choose from.
    #[serde(default = "usual_categories")]
    #[schemars(length(min = 1, max = 1000), inner(pattern(r"\S")))]
    categories: Vec<String>,
    /// The least confidence at which nobody is asked.
    #[serde(default = "usual_threshold")]
    #[schemars(range(min = 0.5, max = 0.99))]
    confidence_threshold: f64,
}

fn usual_categories() -> Vec<String> {
    ["analysis", "implementation", "research"].map(String::from).into()
}

fn usual_threshold() -> f64 {
    0.75
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// A line that names the action's report.
    result: String,
    /// The category that was acted on.
    category: String,
    /// The classifier's confidence in its own choice.
    confidence: f64,
    /// The name of the stage that acted.
    action: String,
    /// What was proposed, what was chosen, and why.
    classification_path: PathBuf,
    /// The action's report.
    action_path: PathBuf,
    /// The run's folder.
    artifact_dir: PathBuf,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Proposal {
    /// One of the listed categories, spelled exactly.
    category: String,
    #[schemars(range(min = 0, max = 1))]
    confidence: f64,
    rationale: String,
}

async fn run(ctx: Ctx, input: Input) -> Result<Output> {
    let (ctx, Input { prompt: task, categories, confidence_threshold: threshold }) =
        (ctx.with_steering_propagation(), input);
    let folder = Folder::open(&ctx, NAME).await?;
    let prompt = prompt!("classify_and_act/classifier", task = task, categories = bullets(&categories));
    let answer = prompt.run(&ctx, "classifier").no_tools().structured::<Proposal>().await;
    let proposal: Proposal = usable(&ctx, answer, "classifier named no category")?.unwrap_or_default();

    let (category, mode) = if proposal.is_sure(&categories, threshold) {
        (proposal.category.clone(), "none")
    } else {
        match ctx.ui().select(format!("Which category fits this request?\n\n{task}"), &categories).await {
            Ok(chosen) => (chosen, "interactive_select"),
            Err(error) if error.is(Code::UiUnavailable) => (proposal.or_first(&categories), "deterministic"),
            Err(error) => return Err(error),
        }
    };
    let classification = json!({
        "proposed_category": proposal.category,
        "selected_category": category,
        "confidence": proposal.confidence,
        "threshold": threshold,
        "rationale": proposal.rationale,
        "fallback_used": mode != "none",
        "fallback_mode": mode,
    });
    let classification_path = folder.write_json("classification.json", &classification)?;

    let action = format!("action-{}", slug(&category, 60, "fallback"));
    let action_path = folder.path(format!("{action}.md"));
    let acting = prompt!("classify_and_act/action", task = task, category = category).run(&ctx, &action);
    let acting = acting.tools(tools_for(&category).iter().copied()).reads([&classification_path]);
    Ok(Output {
        result: acting.output_only(&action_path).await?.text,
        category,
        confidence: proposal.confidence,
        action,
        classification_path,
        action_path,
        artifact_dir: folder.dir,
    })
}

impl Proposal {
    fn is_sure(&self, categories: &[String], threshold: f64) -> bool {
        categories.contains(&self.category) && self.confidence >= threshold
    }

    /// The category to take when there is nobody to ask.
    fn or_first(&self, categories: &[String]) -> String {
        categories.iter().find(|listed| **listed == self.category).unwrap_or(&categories[0]).clone()
    }
}

fn tools_for(category: &str) -> &'static [&'static str] {
    let category = category.to_lowercase();
    if ["implement", "fix", "code"].iter().any(|word| category.contains(word)) {
        &["read", "edit", "write", "bash"]
    } else if category.contains("research") {
        &["read", "web_search", "fetch_content"]
    } else {
        &["read"]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_exact_and_confident_proposal_is_sure() {
        for (category, confidence, is_sure, fallback) in [
            ("research", 0.75, true, "research"),
            ("research", 0.74, false, "research"),
            ("Research", 1.0, false, "analysis"),
        ] {
            let proposal = Proposal { category: category.into(), confidence, ..Proposal::default() };
            assert_eq!(proposal.is_sure(&usual_categories(), 0.75), is_sure);
            assert_eq!(proposal.or_first(&usual_categories()), fallback);
        }
    }

    #[test]
    fn a_category_gets_the_tools_of_its_first_match() {
        assert_eq!(tools_for("Research a FIX"), ["read", "edit", "write", "bash"]);
        assert_eq!(tools_for("market research"), ["read", "web_search", "fetch_content"]);
        assert_eq!(tools_for("billing"), ["read"]);
    }
}
