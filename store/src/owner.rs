//! Who has a run or a batch.

use sqlx::Row;
use sqlx::postgres::PgRow;

use crate::lock_file::holder_is_dead;

/// The owner as a row showed it. An `id` is an executor's.
#[derive(Clone, Debug)]
pub enum Owner {
    /// It has not begun, or its last owner let go of it.
    None,
    /// A process that is alive, and reads frames up to `max_format`.
    Live { id: String, name: String, max_format: i16 },
    /// A process whose lease has run out.
    Expired { id: String },
    /// A process whose lease still runs, but whose lock file shows that it has died.
    Dead { id: String },
    /// The worker that reads this, which has taken the run from its queue and is yet to claim it.
    Reserved { id: String },
    /// The run crashed in a process that lives on, and that has given it up.
    Abandoned,
}

impl Owner {
    pub(crate) fn of(row: &PgRow) -> sqlx::Result<Self> {
        let Some(id) = row.try_get("owner")? else { return Ok(Self::None) };
        Ok(if !row.try_get("leased")? {
            Self::Expired { id }
        } else if holder_is_dead(row.try_get::<&str, _>("lock_file")?.as_ref()) {
            Self::Dead { id }
        } else {
            Self::Live { id, name: row.try_get("owner_name")?, max_format: row.try_get("max_format")? }
        })
    }

    pub fn is_live(&self) -> bool {
        matches!(self, Self::Live { .. })
    }

    /// The name of the process, if it is alive.
    pub fn live_name(&self) -> Option<&str> {
        if let Self::Live { name, .. } = self { Some(name) } else { None }
    }

    pub fn id(&self) -> Option<&str> {
        match self {
            Self::None | Self::Abandoned => None,
            Self::Live { id, .. } | Self::Expired { id } | Self::Dead { id } | Self::Reserved { id } => {
                Some(id)
            }
        }
    }

    /// The executor whose lease a claim may ignore, although it has not run out.
    pub(crate) fn void_lease(&self) -> Option<&str> {
        self.id().filter(|_| matches!(self, Self::Dead { .. } | Self::Reserved { .. }))
    }
}
