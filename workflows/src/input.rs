//! Defaults, as the functions that `#[serde(default = "…")]` needs, and rules for shared inputs.

use callboard_sdk::Options;

pub fn count<const N: usize>() -> usize {
    N
}

pub fn number<const N: u32>() -> f64 {
    N.into()
}

pub fn yes() -> bool {
    true
}

pub fn origin_main() -> String {
    "origin/main".into()
}

/// A loop's bound: `asked` rounded down, or `default` if that is below 1.
pub fn rounds(asked: f64, default: f64) -> usize {
    (if asked < 1.0 { default } else { asked }) as usize
}

/// What the work is judged by: `criteria`, unless they are absent or blank.
pub fn criteria<'a>(criteria: Option<&'a str>, task: &'a str) -> &'a str {
    criteria.map(str::trim).filter(|criteria| !criteria.is_empty()).unwrap_or(task)
}

/// `asked` if it is a git ref that a model can paste into a shell, or else the default.
pub fn base_branch(asked: &str) -> String {
    let asked = asked.trim();
    let is_safe = asked.starts_with(char::is_alphanumeric)
        && asked.chars().all(|c| c.is_alphanumeric() || "/._-+@".contains(c))
        && !["..", "//", "/."].iter().any(|part| asked.contains(part))
        && !["/", ".", ".lock"].iter().any(|end| asked.ends_with(end));
    if is_safe { asked.into() } else { origin_main() }
}

/// The options of a stage that works unattended. `models` is a model and its fallbacks, between commas;
/// without it the stage has the run's model.
pub fn role(models: Option<&str>) -> Options {
    let mut models = models.unwrap_or_default().split(',').map(str::trim).filter(|model| !model.is_empty());
    let options = Options::new().excluded_tools(["ask_user_question"]);
    match models.next() {
        Some(first) => options.model(first).fallback_models(models),
        None => options,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_rounded_down_and_never_below_one() {
        assert_eq!([2.9, 1.0, 0.9, -4.0].map(|asked| rounds(asked, 10.0)), [2, 1, 10, 10]);
    }

    #[test]
    fn only_a_plain_ref_is_a_base_branch() {
        assert_eq!(base_branch(" release/1.2 "), "release/1.2");
        for unfit in ["", "--all", "main; ls", "$(id)", "a..b", "a/", "a.lock", "a b"] {
            assert_eq!(base_branch(unfit), "origin/main", "{unfit}");
        }
    }
}
