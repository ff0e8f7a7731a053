//! Replay under random edits, retries, reorderings, moves and crashes.
//!
//! The model answers with all that it was told, so a body can check that each result is its own. Every
//! version of a call asks something of its own, so a repeated request or effect is one paid for twice.

use std::collections::HashSet;

use fastrand::Rng;

use super::*;
use crate::fuzz::mutation::rounds;
use crate::support::{Reply, until};

/// Each kind of step, as a function of its text. Steps of one kind share their calls' names.
const STEPS: &str = r#"
const own = (got, wanted) => got === wanted || effect(`wrong: ${got} for ${wanted}`);
const ask = async (ctx, prompt, name = "ask") => own((await ctx.task(name, { prompt })).text, prompt);
const use = async (ctx, name, text, once) => own(await ctx.tool(name, { text }, () => (effect(`paid ${text}`), text), { once }), text);
const child = flow("child", (ctx) => ask(ctx, ctx.inputs.text), { inputs: { text: Type.String() } });
const steps = [
  (ctx, text) => ask(ctx, text),
  (ctx, text) => ctx.task("ask", { prompt: `${text} in ${ctx.cwd}` }).then((found) => own(found.text.split(" in ")[0], text)),
  async (ctx, text) => ask(ctx, `after ${(await ctx.task("plan", { prompt: text })).text}`),
  (ctx, text) => Promise.all(["left", "right"].map((side) => ask(ctx, `${side} of ${text}`))),
  (ctx, text) => ctx.tool("fetch", { text }, () => assert(isOpen(text))).then(() => ask(ctx, text), () => {}),
  (ctx, text) => use(ctx, "note", text, false),
  (ctx, text) => use(ctx, "charge", text, true),
  (ctx, text) => ctx.workflow(child, { inputs: { text } }),
  async (ctx, text) => {
    const [talk, opening] = [ctx.stage("talk"), `talk ${text.split("v")[0]}`];
    own(await talk.prompt(opening), opening);
    own(await talk.prompt(text), `${opening}+${text}`);
  },
];
/** Where the test can kill the run. It is a new call only in a new round. */
const halt = (ctx, name) => ctx.tool(name, {}, () => isOpen(name) || gate(name));
"#;
const KINDS: usize = 9;

#[derive(Clone, Copy)]
struct Step {
    kind: usize,
    id: usize,
    version: usize,
}

struct Trial<'a> {
    world: World,
    random: &'a mut Rng,
    steps: Vec<Step>,
    ids: usize,
    history: Vec<String>,
}

impl Step {
    fn text(self) -> String {
        format!("{}v{}", self.id, self.version)
    }
}

impl Trial<'_> {
    fn add_step(&mut self) {
        self.ids += 1;
        let step = Step { kind: self.random.usize(..KINDS), id: self.ids, version: 0 };
        self.steps.insert(self.random.usize(..=self.steps.len()), step);
    }

    fn change(&mut self, round: usize) {
        let [at, other] = [(); 2].map(|()| self.random.usize(..self.steps.len()));
        match self.random.usize(..6) {
            0 => self.steps[at].version = round,
            1 => self.steps.swap(at, other),
            2 => self.add_step(),
            3 if self.steps.len() > 3 => drop(self.steps.remove(at)),
            4 => self
                .steps
                .iter()
                .filter(|_| self.random.bool())
                .for_each(|step| self.world.open_gate(&step.text())),
            _ => {
                let moved = self.world.project.with_file_name(format!("moved-{}", self.random.u32(..)));
                std::fs::rename(&self.world.project, &moved).unwrap();
                self.world.project = moved;
            }
        }
    }

    /// The body fails at its end, so that the next resume has calls to retry.
    fn write(&mut self, halt: &str) {
        let call = |step: &Step| format!("await steps[{}](ctx, {:?});", step.kind, step.text());
        let mut calls: Vec<_> = self.steps.iter().map(call).collect();
        calls.insert(self.random.usize(..=calls.len()), format!("await halt(ctx, {halt:?});"));
        let body = calls.join(" ");
        self.world.flow(
            "main",
            &format!("{STEPS} export default flow('main', async (ctx) => {{ {body} throw 'end'; }});"),
        );
        self.history.push(body);
    }

    /// Carries the run on until it comes to `halt`, where it is killed, or to its end. It may block once.
    fn go_on(&mut self, halt: Option<&str>, may_block: &mut bool) {
        for command in [RUN, &["resume", "r", "--redo-changed"]] {
            let command = if self.history.len() > 1 && command == RUN { RESUME } else { command };
            let arrivals = halt.map(|halt| self.world.count(halt));
            let mut process = self.world.start(&[&["--json"], command].concat());
            until("the run halts or ends", || {
                process.has_ended() || halt.map(|halt| self.world.count(halt)) != arrivals
            });
            if !process.has_ended() {
                return process.crash();
            }
            let error = process.finish().json()["error"].take();
            if halt.is_none() && error["message"] == "end" {
                return;
            }
            let is_asked =
                ["`once` tool", "would redo"].iter().any(|why| text(&error["message"]).contains(why));
            assert!(is_asked && std::mem::take(may_block), "stopped by {error} after {:#?}", self.history);
        }
    }

    fn check(&self) {
        let asked = self.world.model.requests().into_iter().map(|request| request.texts("user").join("+"));
        let asked = asked.map(|told| told.split(" in ").next().unwrap().to_owned());
        let (effects, mut paid) = (self.world.effects(), HashSet::new());
        for work in asked.chain(effects.iter().filter(|line| !line.starts_with("halt")).cloned()) {
            assert!(!work.starts_with("wrong"), "{work} after {:#?}", self.history);
            assert!(paid.insert(work.clone()), "{work} is paid for twice after {:#?}", self.history);
        }
        assert!(!paid.is_empty());
    }
}

#[test]
fn no_call_gets_anothers_result_or_is_paid_for_twice_and_no_crash_blocks() {
    rounds(5, |random| {
        let mut trial = Trial { world: world(), random, steps: Vec::new(), ids: 0, history: Vec::new() };
        trial.world.model.script(|request| Reply::text(request.texts("user").join("+")));
        (0..8).for_each(|_| trial.add_step());
        for round in 0..4 {
            (0..3 * round.min(1)).for_each(|_| trial.change(round));
            let (halt, mut may_block) = (format!("halt-{round}"), round > 0);
            trial.write(&halt);
            trial.go_on(Some(&halt), &mut may_block);
            trial.go_on(Some(&halt), &mut false);
            trial.world.open_gate(&halt);
            trial.go_on(None, &mut may_block);
            trial.check();
        }
    });
}
