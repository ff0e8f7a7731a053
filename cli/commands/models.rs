//! `callboard models`

use callboard_client::front;
use callboard_engine::Result;
use callboard_sdk::ModelInfo;

use crate::output::table::{cell, styled, table};
use crate::output::{self, GOOD, units};
use crate::process::{Context, Status};

/// List the models of the providers that are set up
#[derive(clap::Args)]
#[command(after_help = "Example:
  callboard models")]
pub(crate) struct Args {}

impl Args {
    pub async fn execute(self, cx: &Context) -> Result<Status> {
        let client = cx.client()?;
        let price = |usd: Option<f64>| cell(usd.map(|usd| format!("${usd}")).unwrap_or_default());
        let row = |model: &ModelInfo| {
            [
                cell(&model.full_id),
                styled(GOOD, if model.is_default { "default" } else { "" }),
                cell(model.window.map(units::count).unwrap_or_default()),
                price(model.input_price),
                price(model.output_price),
                cell(model.aliases.join(", ")),
            ]
        };
        let heading = ["MODEL", "", "WINDOW", "INPUT/1M", "OUTPUT/1M", "ALIASES"];
        cx.show(&client.models(), |models| table(heading, models.iter().map(row)));
        if let Err(error) = front::default_model(client) {
            output::warn(&error.code, format!("{error}; {}", error.help.as_deref().unwrap_or_default()));
        }
        Ok(Status::Done)
    }
}
