//! The code of every error and warning that callboard raises. `docs/errors.md` explains each one.

use serde::{Deserialize, Serialize};
use strum::{AsRefStr, Display, EnumString, VariantArray};

/// Who can put an error right, which decides a command's exit code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The work itself failed.
    Failed,
    /// Bad usage, input, config or workflow file.
    Usage,
    /// Refused by the state that a run is in.
    Refused,
    /// The database, Node or a model is not available, or a run is corrupt.
    Environment,
}

macro_rules! codes {
    ($($kind:ident: [$($code:ident,)*])*) => {
        /// One of callboard's own codes. It is stored and shown as text: `RunOwned` is `RUN_OWNED`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, AsRefStr, Display, EnumString, VariantArray)]
        #[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
        #[allow(missing_docs)]
        pub enum Code {
            $($($code,)*)*
        }

        impl Code {
            /// The kind of an error with this code, unless it is given another.
            pub fn kind(self) -> ErrorKind {
                match self {
                    $($(Self::$code)|* => ErrorKind::$kind,)*
                }
            }
        }
    };
}

codes! {
    Usage: [
        BudgetNotFound, ConfigInvalid, ConfirmationNeeded, DatabaseUrlInvalid, FileExists, FileNotText,
        FileUnreadable, ImportFailed, InvalidAnswer, InvalidDefinition, InvalidInputs, InvalidOption,
        InvalidPath, InvalidQueue, InvalidRunId, InvalidSchema, InvalidTest, InvalidThinkingLevel,
        InvalidUsage, InvalidWorktree, McpFailed, MessageEmpty, ModelUnpriced, NoSession, NoTerminal,
        NoTranscript, NumberTooLarge, PageNotFound, RunAmbiguous, RunIsBatch, RunIsChild, RunNotFound,
        StageAmbiguous, StageNotFound, ToolUnavailable, TooManyRows, UnknownModel, Unsupported, Untrusted,
        ValueNotJson, ValueTooDeep, ValueTooLarge, WorkflowNotFound,
    ]
    Refused: [
        AnswersDisabled, ForeignHost, ForeignOrigin, InsideStage, NotPaused, OwnerTooOld, QuestionNotOpen,
        RunIdTaken, RunOwned, RunTakenOver, StageNotCompleted, StageNotOpen, TokenRequired, WorkflowTerminal,
    ]
    Environment: [
        DatabaseLocked, DatabaseRefused, DatabaseSchemaMismatch, DatabaseSchemaNewer, DatabaseUnavailable,
        DetachFailed, ExecutorClosed, GitUnavailable, HomeUnusable, HostFailed, ListenFailed, ModelAuth,
        ModelQuota, ModelRateLimited, ModelUnavailable, NodeInstallFailed, NodeNotFound, NoticeFailed,
        NoModel, OwnerSilent, PostgresNotInstalled, PrivatePostgresFailed, ProgramMissing, RunCorrupt,
        RunCrashed, RunFormatNewer, SandboxPartial, SandboxUnavailable, TooManyCrashes, UpgradeBlocked,
    ]
    Failed: [
        AdmissionClosed, BudgetExceeded, CallChanged, Cancelled, ChildFailed, ContextOverflow, Declined,
        ExecutorFailed, ForkFailed, GitFailed, HostDied, Interrupted, InvalidExit, InvalidJson,
        InvalidOutputs, IoFailed, MaxDepth, ModelFailed, ModelLooping, ModelMalformed, ModelRefused,
        ModelRejected, NoWork, OutcomeUnknown, OutputFailed, Panicked, ParallelFailed, ReplyEmpty,
        ReplyTooLong, ResultUnreadable, RowsBlocked, RowsFailed, RunDirFailed, Skipped,
        StructuredOutputInvalid, TestRestart, ToolAborted, ToolFailed, ToolTimeout, TooManyNodes,
        TooManyTurns, UiUnavailable, WorkflowBlocked, WorkflowExit, WorkflowFailed,
    ]
    // These are only ever warnings, so their kind is not used.
    Failed: [
        AnswerReused, BranchesFailed, BudgetLow, CallsRedone, CallAmbiguous, CallKept, ColumnsUnused,
        ContextCut, ContextUnverified, DefaultModel, DuplicateName, EditorFailed, FileEmpty, FileOverwritten,
        FilterSkipped,
        HeaderSkipped, MalformedAnswer, ModelChanged, ModelFallback, NotDisplayed, NoWorker, ObjectInPrompt,
        OutputCut, PathNotFound, ProjectGone, ReduceCut, ReplyCut, ResultsUnused, ReviewFailed, RowsChanged,
        RowsOutdated, RowAsks, RowBlocked, RowFailed, RowLikeTotal, RowLikeUnits, SandboxRefused,
        SecretMasked, SettingIgnored, StageReused, SubagentFailed, ToolFailing, ToolReused, UiExposed,
        UnknownOption, Unranked, WholeTask, WindowUnknown, WorktreeGone, WorktreeIgnored, WorktreeKept,
        WorktreePatch,
    ]
}
