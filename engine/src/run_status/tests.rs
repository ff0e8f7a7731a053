use super::*;
use crate::RunStatus::{Blocked, Cancelled, Completed, Crashed, Failed, Paused, Pending, Running, Skipped};
use crate::{Code, Error};

#[test]
fn a_root_run() {
    let (live, parked, queued) = (1, 2, 4);
    // Saved, what else is so, shown, attended, resumable.
    let table = [
        (Running, live, Running, true, false),
        (Running, 0, Crashed, false, true),
        (Running, queued, Crashed, true, true),
        (Running, queued | parked, Running, true, false),
        (Pending, queued, Pending, true, false),
        (Pending, 0, Pending, false, false),
        (Paused, live, Paused, true, true),
        (Paused, queued | parked, Paused, false, true),
        (Paused, 0, Paused, false, true),
    ];
    for (saved, facts, status, attended, resumable) in table {
        let [live, parked, queued] = [live, parked, queued].map(|fact| facts & fact != 0);
        let found =
            (shown(saved, live, parked), is_attended(saved, live, queued), is_resumable(status, None));
        assert_eq!(found, (status, attended, resumable), "{saved} with {facts:03b}");
        assert_eq!(saved_as(status), saved);
        assert!(is_open(status, resumable));
    }
}

#[test]
fn a_run_that_has_ended() {
    // Its ending, and whether it has succeeded, has failed or is blocked.
    let table = [
        (Completed, false, (true, false, false)),
        (Skipped, false, (true, false, false)),
        (Cancelled, false, (false, false, false)),
        (Failed, true, (false, true, false)),
        (Failed, false, (false, true, false)),
        (Blocked, true, (false, false, true)),
        (Blocked, false, (false, true, false)),
    ];
    for (status, resumable, expected) in table {
        let ending = Ending { status, resumable, ..Ending::cancelled() };
        assert_eq!(shown(status, false, false), status);
        assert_eq!((is_resumable(status, Some(&ending)), is_open(status, resumable)), (resumable, resumable));
        assert!(!is_attended(status, false, true));
        let found = (has_succeeded(status), has_failed(status, resumable), is_blocked(status, resumable));
        assert_eq!(found, expected, "{status}, resumable: {resumable}");
    }
}

#[test]
fn a_child_run() {
    use crate::Raise;

    let error = || Error::new(Code::WorkflowFailed, "no");
    // Its outcome, whether it is paused, its root's status, whether that has a live owner, and its own status.
    let table = [
        (Some(Outcome::Ending(Ending::blocked(error()).into())), false, Running, true, Blocked),
        (Some(Outcome::Failed(error())), true, Completed, false, Failed),
        (Some(Outcome::Skipped("lost a race".into())), false, Running, true, Skipped),
        (Some(Outcome::Cancelled), false, Failed, false, Cancelled),
        (None, true, Crashed, false, Crashed),
        (None, false, Blocked, false, Blocked),
        (None, true, Running, true, Paused),
        (None, false, Paused, true, Running),
        (None, false, Paused, false, Paused),
        (None, false, Running, false, Running),
    ];
    for (line, (outcome, is_paused, root, is_owned, status)) in table.into_iter().enumerate() {
        assert_eq!(child_status(outcome.as_ref(), is_paused, root, is_owned), status, "line {line}");
    }
}

#[test]
fn a_batch() {
    let open = |status| RowState { status, open: true, has_live_owner: false };
    let closed = |status| RowState { open: false, ..open(status) };
    let starting = RowState { has_live_owner: true, ..open(Pending) };
    let idle = BatchState {
        directive: Directive::Run,
        is_claimed: false,
        has_live_owner: false,
        has_queue: false,
        is_served: false,
    };
    let abandoned = BatchState { is_claimed: true, ..idle };
    let owned = BatchState { has_live_owner: true, ..abandoned };
    let paused = BatchState { directive: Directive::Pause, ..owned };
    let cancelled = BatchState { directive: Directive::Cancel, ..idle };
    let held = BatchState { has_queue: true, ..idle };
    let served = BatchState { is_served: true, ..held };
    let table: [(BatchState, &[RowState], RunStatus); 15] = [
        (owned, &[closed(Completed)], Running),
        (paused, &[open(Running), open(Pending)], Running),
        (paused, &[open(Pending)], Paused),
        (served, &[starting], Running),
        (served, &[open(Pending), open(Blocked)], Pending),
        (held, &[open(Crashed)], Pending),
        (held, &[open(Pending)], Paused),
        (abandoned, &[open(Pending), open(Blocked)], Crashed),
        (abandoned, &[closed(Completed), open(Failed)], Failed),
        (idle, &[open(Blocked), open(Pending)], Blocked),
        (idle, &[open(Blocked), open(Paused)], Paused),
        (idle, &[closed(Blocked), closed(Cancelled)], Failed),
        (cancelled, &[closed(Failed)], Cancelled),
        (idle, &[closed(Completed), closed(Cancelled)], Cancelled),
        (cancelled, &[closed(Completed), closed(Skipped)], Completed),
    ];
    for (batch, rows, status) in table {
        assert_eq!(of_batch(batch, rows), status, "{batch:?} with {rows:?}");
    }
    let blocked = [(false, true), (true, true), (false, false)];
    assert_eq!(
        blocked.map(|(shared, unstarted)| of_blocked_batch(shared, unstarted)),
        [Paused, Blocked, Blocked]
    );
}
