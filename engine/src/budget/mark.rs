//! A limit that is reached, and how to tell a person of it.

use std::time::Duration;

use crate::error::NextStep;
use crate::event::LaunchRecord;
use crate::{Code, Error, HasCode, Raise};

/// The `name` of such an error if the other runs that share a budget could go on.
pub(super) const OWN_BUDGET: &str = "OwnBudgetError";

/// Whether `error` is a limit that stops none of the other runs that share a budget.
pub fn is_own_limit(error: &Error) -> bool {
    error.is(Code::BudgetExceeded) && error.name.as_deref() == Some(OWN_BUDGET)
}

/// A limit that has been reached, or nearly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    pub(super) measure: Measure,
    pub(super) limit: u64,
    pub(super) used: u64,
}

/// Whose budget it is, which decides how it is raised.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Holder {
    /// The run, or the batch, with this id.
    Whole(String),
    /// A child workflow of the run. A limit that is set on the run takes the place of its own.
    Child { run: String, workflow: String },
    /// A workflow in a run whose resume would change the budget that it shares.
    Member { run: String, workflow: String },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Measure {
    Cost,
    Tokens,
    Time,
}

impl Holder {
    /// The holder of a run's own budget, or of that of its `child` workflow.
    pub fn of(launch: &LaunchRecord, child: Option<&str>) -> Self {
        let (run, workflow) = (launch.id.clone(), child.unwrap_or(&launch.workflow).to_owned());
        match (&launch.options.shared_budget, child) {
            (Some(_), _) => Self::Member { run, workflow },
            (None, Some(_)) => Self::Child { run, workflow },
            (None, None) => Self::Whole(run),
        }
    }
}

impl Mark {
    pub(super) fn name(self, holder: &Holder) -> String {
        let limit = self.measure.say(self.limit);
        match holder {
            Holder::Whole(_) => format!("the budget of {limit}"),
            Holder::Child { workflow, .. } | Holder::Member { workflow, .. } => {
                format!("the budget of {limit} for {workflow}")
            }
        }
    }

    /// The error that blocks a run.
    pub fn error(self, holder: &Holder) -> Error {
        let Self { measure, limit, used } = self;
        let more = limit.max(used).saturating_mul(2);
        let to = match measure {
            Measure::Cost => dollars(more),
            Measure::Tokens => more.to_string(),
            Measure::Time => time(more.div_ceil(1000).saturating_mul(1000)),
        };
        let step = match holder.clone() {
            Holder::Whole(run) => NextStep::RaiseLimit { run, limit: measure.into(), to },
            Holder::Child { run, workflow } => {
                NextStep::RaiseChildBudget { run, workflow, limit: measure.into() }
            }
            Holder::Member { run, workflow } => NextStep::RaiseWorkflowBudget { run, workflow },
        };
        let mut error = Error::new(Code::BudgetExceeded, format!("{} is used up", self.name(holder)));
        error.name = matches!(holder, Holder::Member { .. }).then(|| OWN_BUDGET.into());
        error.with_next_step(step)
    }

    /// How long calls in flight may go on once time is up. Other limits let them finish.
    pub fn grace(self) -> Option<Duration> {
        (self.measure == Measure::Time).then(|| Duration::from_millis((self.limit / 10).clamp(500, 30_000)))
    }
}

impl Measure {
    fn say(self, figure: u64) -> String {
        match self {
            Self::Cost => format!("${}", dollars(figure)),
            Self::Tokens => format!("{figure} tokens"),
            Self::Time => time(figure),
        }
    }
}

fn dollars(nano_usd: u64) -> String {
    let fraction = format!("{:09}", nano_usd % 1_000_000_000);
    format!("{}.{:0<2}", nano_usd / 1_000_000_000, fraction.trim_end_matches('0'))
}

fn time(ms: u64) -> String {
    let units = [(3_600_000, "h"), (60_000, "m"), (1000, "s")];
    let (size, unit) = units.into_iter().find(|(size, _)| ms.is_multiple_of(*size)).unwrap_or((1, "ms"));
    format!("{}{unit}", ms / size)
}
