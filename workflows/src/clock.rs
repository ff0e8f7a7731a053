//! The time, read so that a replay reads the same.

use std::time::SystemTime;

use callboard_sdk::{Ctx, Error, Result};

/// The time in UTC, such as `2031-04-05T06:07:08.009Z`. Each reading is saved as a node named `clock`.
pub async fn now(ctx: &Ctx) -> Result<String> {
    let read =
        |(), _| async { Ok::<_, Error>(humantime::format_rfc3339_millis(SystemTime::now()).to_string()) };
    ctx.tool("clock", (), read).await
}
