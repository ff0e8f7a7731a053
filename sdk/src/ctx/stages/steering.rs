//! Having stages hand on what the user tells them in mid-run.

use crate::ctx::{Ctx, Task};

pub(super) const BLOCK: &str = include_str!("steering.md");

impl Ctx {
    /// The same run, with one more paragraph in every prompt of [`task`](Self::task),
    /// [`chain`](Self::chain), [`parallel`](Self::parallel) and [`reduce`](Self::reduce). It tells the
    /// stage to hand on what the user says in mid-run, and to honour what earlier stages handed on.
    ///
    /// The paragraph goes before the prompt's closing `<instruction>` section, or else at its end.
    #[must_use]
    pub fn with_steering_propagation(&self) -> Self {
        Self { propagates_steering: true, ..self.clone() }
    }

    pub(super) fn propagate_steering(&self, mut task: Task) -> Task {
        if self.propagates_steering {
            task.prompt = task.prompt.map(with_block);
        }
        task
    }
}

fn with_block(prompt: String) -> String {
    if prompt.contains(BLOCK.trim_end()) {
        return prompt;
    }
    match closing_instruction(&prompt) {
        Some(at) => format!("{}{BLOCK}\n{}", &prompt[..at], &prompt[at..]),
        None => format!("{}\n\n{BLOCK}", prompt.trim_end()),
    }
}

/// Where the `<instruction>` section that ends `prompt` begins. It may quote others.
fn closing_instruction(prompt: &str) -> Option<usize> {
    let inside = prompt.trim_end().strip_suffix("</instruction>")?;
    let (mut end, mut open) = (inside.len(), 1);
    inside.rmatch_indices("<instruction>").map(|(at, _)| at).find(|&at| {
        open += inside[at..end].matches("</instruction>").count();
        (end, open) = (at, open - 1);
        open == 0
    })
}

#[test]
fn the_block_is_added_once_and_before_a_closing_instruction() {
    for (prompt, expected) in [
        ("Do it", "Do it\n\n@"),
        ("a\n<instruction>b</instruction>\n", "a\n@\n<instruction>b</instruction>\n"),
        ("<instruction>a</instruction> b", "<instruction>a</instruction> b\n\n@"),
        ("a</instruction>", "a</instruction>\n\n@"),
        (
            "<instruction>a</instruction><instruction><instruction>b</instruction></instruction>",
            "<instruction>a</instruction>@\n<instruction><instruction>b</instruction></instruction>",
        ),
    ] {
        assert_eq!(with_block(with_block(prompt.into())).replace(BLOCK, "@"), expected);
    }
}
