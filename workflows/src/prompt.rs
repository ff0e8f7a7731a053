//! Prompts that keep their wording apart from their data.
//!
//! A saved stage is matched by the data alone, so rewording a prompt makes no stored run pay again.

use std::fmt::Display;

use callboard_sdk::builtin::{MatchedBy, PromptData};
use callboard_sdk::{Ctx, Task, TaskCall, TaskResult};

/// The file `prompts/<name>.md` with its `{placeholders}` filled in. The compiler checks them, and a
/// value goes in as it is, whatever it looks like. The placeholders' names are part of the data.
macro_rules! prompt {
    ($name:literal $(, $key:ident = $value:expr)* $(,)?) => {{
        let ($($key,)*) = ($($crate::prompt::Piece::to_prompt(&$value),)*);
        $crate::prompt::Prompt::new(
            format!(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/prompts/", $name, ".md")) $(, $key = $key.text)*),
            [$((stringify!($key), $key)),*],
        )
    }};
}

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    pub text: String,
    data: String,
}

/// What can fill a placeholder: a value, which is data, or another prompt.
pub trait Piece {
    fn to_prompt(&self) -> Prompt;
}

impl<T: Display + ?Sized> Piece for T {
    fn to_prompt(&self) -> Prompt {
        Prompt { text: self.to_string(), data: self.to_string() }
    }
}

impl Piece for Prompt {
    fn to_prompt(&self) -> Prompt {
        self.clone()
    }
}

impl Prompt {
    pub fn new<const N: usize>(text: String, mut pieces: [(&str, Self); N]) -> Self {
        pieces.sort_by_key(|(key, _)| *key);
        let pieces = pieces.iter().filter(|(_, piece)| !piece.data.is_empty());
        Self { text, data: pieces.map(|(key, piece)| format!("\0{key}\0{}\0", piece.data)).collect() }
    }

    /// Words of callboard's own, with no data in them.
    pub fn wording(text: &str) -> Self {
        Self { text: text.trim().to_owned(), data: String::new() }
    }

    /// This prompt and then `next`.
    pub fn and(self, next: Self) -> Self {
        Self { text: self.text + &next.text, data: self.data + &next.data }
    }

    pub fn data(&self) -> PromptData {
        PromptData::of_builtin(self.data.clone())
    }

    /// The stage of this name that has it as its prompt.
    pub fn task(&self, name: impl AsRef<str>) -> Task {
        Task::literal(name, &self.text).matched_by(self.data())
    }

    /// The call that runs that stage.
    pub fn run(&self, ctx: &Ctx, name: impl AsRef<str>) -> TaskCall {
        ctx.run_task(self.task(name))
    }
}

/// The stage `name` of a loop. The first round starts a conversation with `first`, and a later one continues the
/// `earlier` round's with `again`.
pub fn start_or_continue(
    ctx: &Ctx,
    name: &str,
    earlier: Option<&TaskResult>,
    first: Prompt,
    again: Prompt,
) -> TaskCall {
    match earlier {
        None => first.run(ctx, name),
        Some(earlier) => again.run(ctx, name).fork_from(earlier),
    }
}
#[test]
fn only_values_are_data() {
    let contract = prompt!("shared/contract", task = "Fix it", criteria = 7, base = "");
    let reviewer = prompt!(
        "goal/reviewer",
        rules = prompt!("shared/implementer_rules"),
        focus = Prompt::wording("Risk"),
        contract = contract
    );
    assert!(reviewer.text.contains("Fix it") && reviewer.text.contains("Risk"));
    assert_eq!(reviewer.data.replace('\0', " "), " contract  criteria 7  task Fix it  ");
}
