//! Make several whole attempts, and judge them in pairs until one is left.

use std::path::PathBuf;

use callboard_sdk::{Ctx, Result, Workflow};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::folder::Folder;
use crate::input::count;

const NAME: &str = "tournament";

/// Makes several whole attempts, and judges them in pairs until one is left.
pub fn tournament() -> Workflow {
    Workflow::new(NAME, run)
        .with_description("Make several whole attempts, and judge them in pairs until one is left")
        .require_model()
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The task.
    #[schemars(pattern(r"\S"))]
    prompt: String,
    /// How many attempts compete.
    #[serde(default = "count::<4>")]
    #[schemars(range(min = 2, max = 1000))]
    num_attempts: usize,
    /// How many stages run at once.
    #[serde(default = "count::<4>")]
    #[schemars(range(min = 1, max = 1000))]
    max_concurrency: usize,
}

#[derive(Serialize, JsonSchema)]
struct Output {
    /// A line that names the closing report.
    result: String,
    /// The name of the attempt that won.
    winner: String,
    /// That attempt, as it was written.
    winner_artifact_path: PathBuf,
    /// The closing report: the winner, and how it won.
    result_path: PathBuf,
    /// Every attempt.
    attempt_artifact_paths: Vec<PathBuf>,
    /// Every verdict.
    judge_artifact_paths: Vec<PathBuf>,
    /// Every match and bye.
    bracket_path: PathBuf,
    /// The run's folder.
    artifact_dir: PathBuf,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Verdict {
    winner: Side,
    rationale: String,
    /// The passages or checks that decided it.
    #[schemars(length(min = 1))]
    evidence: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Side {
    First,
    Second,
}

async fn run(ctx: Ctx, Input { prompt: task, num_attempts, max_concurrency }: Input) -> Result<Output> {
    let ctx = ctx.with_steering_propagation();
    let folder = Folder::open(&ctx, NAME).await?;
    let file = |entrant: &str| folder.path(format!("attempts/{entrant}.md"));
    let mut entrants: Vec<_> = (1..=num_attempts).map(|i| format!("attempt-{i}")).collect();
    let attempt_artifact_paths = entrants.iter().map(|entrant| file(entrant)).collect();
    let attempts = entrants.iter().zip(1..).map(|(name, i)| {
        let prompt = prompt!("tournament/attempt", task = task, i = i, of = num_attempts);
        prompt.task(name).output_only(file(name))
    });
    ctx.parallel(attempts).concurrency(max_concurrency as u32).await?;

    let (mut matches, mut byes, mut judge_artifact_paths) = (Vec::new(), Vec::new(), Vec::new());
    for round in 1..=num_attempts.next_power_of_two().ilog2() as usize {
        let (pairs, bye) = draw(&entrants, round);
        let verdict_file = |i: usize| folder.path(format!("judges/round-{round}-match-{i}.json"));
        let judges = pairs.iter().zip(1..).map(|(pair, i)| {
            let [first, second] = pair.each_ref().map(|entrant| file(entrant));
            let prompt =
                prompt!("tournament/judge", task = task, first = first.display(), second = second.display());
            let judge = prompt.task(format!("judge-round-{round}-match-{i}"));
            judge.reads([first, second]).output(verdict_file(i))
        });
        let verdicts =
            ctx.parallel(judges).structured::<Verdict>().concurrency(max_concurrency as u32).await?;
        entrants.clear();
        for (([first, second], verdict), i) in pairs.iter().zip(verdicts).zip(1..) {
            let Verdict { winner, rationale, evidence } = verdict.parse()?;
            let winner = if let Side::First = winner { first } else { second };
            matches.push(json!({
                "round": round, "match": i, "first": first, "second": second, "winner": winner,
                "rationale": rationale, "evidence": evidence, "judge_artifact_path": verdict_file(i),
            }));
            judge_artifact_paths.push(verdict_file(i));
            entrants.push(winner.clone());
        }
        byes.extend(bye.iter().map(|entrant| json!({"round": round, "entrant": entrant})));
        entrants.extend(bye);
    }

    let (winner_artifact_path, winner) = (file(&entrants[0]), entrants.remove(0));
    let champion = json!({"label": winner, "path": winner_artifact_path});
    let bracket = json!({"task": task, "matches": matches, "byes": byes, "winner": champion});
    let (bracket_path, result_path) =
        (folder.write_json("bracket.json", &bracket)?, folder.path("winner.md"));
    let closing = prompt!("tournament/reducer", task = task, winner = winner).run(&ctx, "bracket-reducer");
    Ok(Output {
        result: closing.reads([&winner_artifact_path, &bracket_path]).output_only(&result_path).await?.text,
        winner,
        winner_artifact_path,
        result_path,
        attempt_artifact_paths,
        judge_artifact_paths,
        bracket_path,
        artifact_dir: folder.dir,
    })
}

/// A round's pairs of neighbours, as their judges see them, and who is left over. Every other pair is
/// swapped, so that a judge's liking for one position favours no entrant throughout.
fn draw<T: Clone>(entrants: &[T], round: usize) -> (Vec<[T; 2]>, Option<T>) {
    let (pairs, bye) = entrants.as_chunks::<2>();
    let present = |([a, b], i): ([T; 2], usize)| if (round + i) % 2 == 1 { [b, a] } else { [a, b] };
    (pairs.iter().cloned().zip(1..).map(present).collect(), bye.first().cloned())
}

#[test]
fn neighbours_meet_in_alternating_order_and_the_odd_one_has_a_bye() {
    assert_eq!(draw(&[1, 2, 3, 4, 5], 1), (vec![[1, 2], [4, 3]], Some(5)));
    assert_eq!(draw(&[1, 2, 3, 4], 2), (vec![[2, 1], [3, 4]], None));
}
