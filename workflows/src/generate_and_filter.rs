//! Generate many ideas side by side, and narrow them to a ranked shortlist.

use std::collections::HashSet;
use std::path::PathBuf;

use callboard_sdk::{Code, Ctx, Result, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::answer::usable;
use crate::folder::Folder;
use crate::input::{count, yes};
use crate::prompt::Prompt;
use crate::text::bullets;

const NAME: &str = "generate-and-filter";

/// Generates many ideas side by side, and narrows them to a ranked shortlist.
pub fn generate_and_filter() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Generate many ideas side by side, and narrow them to a ranked shortlist")
        .require_model()
        .read_only()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// What ideas are wanted for.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// How many ideas are generated.
    #[serde(default = "count::<8>")]
    #[schemars(range(min = 2, max = 1000))]
    num_candidates: usize,
    /// The most ideas that are kept.
    #[serde(default = "count::<3>")]
    #[schemars(range(min = 1, max = 1000))]
    shortlist_size: usize,
    /// Whether a second stage ranks them again.
    #[serde(default = "yes")]
    use_judge: bool,
    /// How many stages run at once.
    #[serde(default = "count::<4>")]
    #[schemars(range(min = 1, max = 1000))]
    max_concurrency: usize,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// A line that names the shortlist's file.
    result: String,
    /// The ideas that were kept, best first.
    shortlist: Vec<PathBuf>,
    /// Every idea.
    candidate_artifact_paths: Vec<PathBuf>,
    /// The filter's decision.
    filter_path: PathBuf,
    /// The judge's decision, if there was a judge.
    judge_path: Option<PathBuf>,
    /// The shortlist, written up.
    final_path: PathBuf,
    /// The task and every idea's file.
    manifest_path: PathBuf,
    /// The run's folder.
    artifact_dir: PathBuf,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Filter {
    /// The full paths of the candidates to keep, best first.
    shortlist: Vec<PathBuf>,
    discarded: Vec<Discarded>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Discarded {
    path: String,
    reason: String,
}

#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Judgement {
    /// The full paths of the candidates to keep, best first.
    shortlist: Vec<PathBuf>,
    rationale: String,
}

async fn run(ctx: Ctx, input: Input) -> Result<Output> {
    let (ctx, task, many) = (ctx.with_steering_propagation(), &input.prompt, input.num_candidates);
    let folder = Folder::open(&ctx, NAME).await?;
    let candidates: Vec<_> = (1..=many).map(|i| folder.path(format!("candidate-{i}.md"))).collect();
    // The same prompt would give the same idea, so each generator starts from another angle.
    let angles = include_str!("../prompts/generate_and_filter/angles.txt").lines().cycle();
    let generators = candidates.iter().zip(angles).zip(1..).map(|((path, angle), i)| {
        let angle = Prompt::wording(angle);
        let prompt = prompt!("generate_and_filter/generate", task = task, i = i, of = many, angle = angle);
        prompt.task(format!("generate-{i}")).output_only(path)
    });
    let generating = ctx.parallel(generators).concurrency(input.max_concurrency as u32);
    generating.fail_fast(false).await?;
    let manifest = json!({"task": task, "candidate_artifact_paths": candidates});
    let manifest_path = folder.write_json("manifest.json", &manifest)?;

    let keep = input.shortlist_size.min(many);
    let filtering =
        prompt!("generate_and_filter/filter", task = task, keep = keep).run(&ctx, "dedupe-and-filter");
    let answer = filtering.reads(&candidates).structured::<Filter>().await;
    let mut filter: Filter = usable(&ctx, answer, "dedupe-and-filter gave no ranking")?.unwrap_or_default();
    filter.shortlist = clean(filter.shortlist, &candidates, keep).unwrap_or_else(|| {
        ctx.warn(Code::Unranked, "dedupe-and-filter kept no candidate, so the first ones are taken");
        candidates[..keep].to_vec()
    });
    let filter_path = folder.write_json("filter.json", &filter)?;

    let (mut shortlist, mut judge_path) = (filter.shortlist, None);
    if input.use_judge {
        let judging = prompt!("generate_and_filter/judge", task = task, keep = keep).run(&ctx, "judge");
        let answer = judging.reads(candidates.iter().chain([&filter_path])).structured::<Judgement>().await;
        let judged: Judgement =
            usable(&ctx, answer, "judge gave no ranking, so the filter's stands")?.unwrap_or_default();
        shortlist = clean(judged.shortlist, &candidates, keep).unwrap_or(shortlist);
        let judged = Judgement { shortlist: shortlist.clone(), ..judged };
        judge_path = Some(folder.write_json("judge.json", &judged)?);
    }

    let (final_path, ranked) =
        (folder.path("shortlist.md"), bullets(shortlist.iter().map(|path| path.display())));
    let presenting =
        prompt!("generate_and_filter/final", task = task, ranked = ranked).run(&ctx, "final-shortlist");
    let presenting = presenting.reads(shortlist.iter().chain([&filter_path]).chain(&judge_path));
    Ok(Output {
        result: presenting.output_only(&final_path).await?.text,
        shortlist,
        candidate_artifact_paths: candidates,
        filter_path,
        judge_path,
        final_path,
        manifest_path,
        artifact_dir: folder.dir,
    })
}

/// The first `keep` different candidates that a model's ranking names, if it names any. The end of a
/// path, such as `candidate-2.md`, names a candidate too.
fn clean(ranking: Vec<PathBuf>, candidates: &[PathBuf], keep: usize) -> Option<Vec<PathBuf>> {
    let mut seen = HashSet::new();
    let named = ranking.iter().filter(|path| path.file_name().is_some());
    let known = named.filter_map(|path| candidates.iter().find(|candidate| candidate.ends_with(path)));
    let kept: Vec<_> = known.filter(|path| seen.insert(*path)).take(keep).cloned().collect();
    (!kept.is_empty()).then_some(kept)
}

#[test]
fn a_ranking_keeps_only_different_candidates() {
    let paths = |paths: &[&str]| paths.iter().map(PathBuf::from).collect::<Vec<_>>();
    let candidates = paths(&["/r/1.md", "/r/2.md", "/r/3.md"]);
    let ranking = paths(&["/elsewhere/1.md", "", "/r/3.md", "3.md", "2.md", "/r/1.md"]);
    assert_eq!(clean(ranking, &candidates, 2), Some(paths(&["/r/3.md", "/r/2.md"])));
    assert_eq!(clean(paths(&["4.md"]), &candidates, 2), None);
}
