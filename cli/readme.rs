//! Compiles the Rust in the README and in the pages, with the other documentation tests.

#[doc = include_str!("../README.md")]
struct Readme;

#[doc = include_str!("../docs/budgets.md")]
struct Budgets;

#[doc = include_str!("../docs/builtins.md")]
struct Builtins;

#[doc = include_str!("../docs/deploying.md")]
struct Deploying;
