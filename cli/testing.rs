//! Tests of your workflows: the real engine, a scripted model, a throw-away database, and a crash
//! wherever you want one. No real model is asked.
//!
//! ```
//! use callboard::testing::Rehearsal;
//! use callboard::{Ctx, RunStatus, Workflow};
//!
//! async fn essay(ctx: Ctx, _: ()) -> callboard::Result<()> {
//!     let draft = ctx.task("draft", "Write about tides").await?;
//!     ctx.task("edit", "Shorten this: {previous}").previous([draft]).await?;
//!     Ok(())
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> callboard::Result<()> {
//! let mut test = Rehearsal::of(Workflow::new("essay", essay))
//!     .reply("draft", "The moon pulls.")
//!     .reply("edit", "Moon pulls.")
//!     .restart_during("edit");
//!
//! assert_eq!(test.run(()).await?.status, RunStatus::Completed);
//! assert_eq!(test.prompts("draft").len(), 1, "a saved answer is not asked for again");
//! assert_eq!(test.prompts("edit"), ["Shorten this: The moon pulls."; 2]);
//! # Ok(())
//! # }
//! ```

pub use callboard_client::testing::{Rehearsal, Scripted};
