//! Budgets while runs are in flight. The rules are in `callboard_engine::budget`.
//!
//! A budget is an [`account::BudgetAccount`] in which each request reserves its cost before it goes out. A run has one
//! for itself and one for each child that has a budget, and may share one with other runs and processes.

mod account;
mod run;
mod shared;

pub use account::{RequestForecast, Reservation, StageAccounts};
pub use run::RunBudgets;
pub use shared::SharedBudgets;
