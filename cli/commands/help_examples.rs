//! Keeps the examples in each command's help true.

use clap::{CommandFactory, Parser};

use super::Cli;

#[test]
fn every_command_has_an_example_of_itself_and_all_examples_parse() {
    let cli = Cli::command();
    cli.clone().debug_assert();
    assert!(!examples(&cli).is_empty());
    for command in cli.get_subcommands() {
        let (name, examples) = (command.get_name(), examples(command));
        assert!(examples.iter().any(|words| words[1] == name), "`{name}` has no example of itself");
    }
}

/// The calls of callboard under a command's "Examples:", which must all parse.
fn examples(command: &clap::Command) -> Vec<Vec<String>> {
    let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let section = help.lines().skip_while(|line| !matches!(*line, "Example:" | "Examples:")).skip(1);
    let calls: Vec<_> = section.take_while(|line| !line.is_empty()).flat_map(calls_in).collect();
    for words in &calls {
        if let Err(error) = Cli::try_parse_from(words) {
            panic!("{words:?}, in the help of `{}`: {error}", command.get_name());
        }
    }
    calls
}

/// The words of each call of callboard in a line of shell.
fn calls_in(line: &str) -> Vec<Vec<String>> {
    if let Some((before, rest)) = line.split_once("$(").or_else(|| line.split_once("<(")) {
        let (inner, after) = rest.split_once(')').unwrap();
        return [calls_in(inner), calls_in(&format!("{before}output{after}"))].concat();
    }
    let words = shlex::split(line).unwrap_or_else(|| panic!("a quote is left open in: {line}"));
    let commands = words.split(|word| matches!(word.as_str(), "&&" | "|" | "<" | ">" | ">>"));
    // The last, because another program may be given a call, as in `claude mcp add callboard -- callboard mcp`.
    commands
        .filter_map(|words| Some(words[words.iter().rposition(|word| word == "callboard")?..].to_vec()))
        .collect()
}
