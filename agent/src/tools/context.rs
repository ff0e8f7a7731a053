//! What a call has to work with, and the record of what it did.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use callboard_workspace::{Access, Located, Policy, SandboxRefusal, ToolEffect};
use parking_lot::Mutex;

use super::web::Web;
use crate::secrets::Secrets;

#[derive(Clone)]
pub(super) struct CallContext {
    pub cwd: PathBuf,
    /// `None` if the stage is not confined.
    pub policy: Option<Arc<Policy>>,
    pub secrets: Arc<Secrets>,
    /// `None` if the stage may not fetch pages.
    pub web: Option<Arc<Web>>,
    pub effects: Arc<Mutex<Vec<ToolEffect>>>,
}

impl CallContext {
    /// Where `path` really leads, if the stage may use that. Every file tool gets at files this way.
    pub fn locate(&self, path: impl AsRef<Path>, access: Access) -> Result<Located, String> {
        let path = self.cwd.join(path);
        let found = Located::at(&path).map_err(about(&path))?;
        let verdict = self.policy.as_ref().map_or(Ok(()), |policy| policy.allows(&found, access));
        verdict.map_err(|refusal| self.refused(refusal))?;
        Ok(found)
    }

    /// Records a refusal, and words it for the model.
    pub fn refused(&self, refusal: SandboxRefusal) -> String {
        let text = refusal.to_string();
        self.record(ToolEffect::Refused(refusal));
        text
    }

    pub fn changed(&self, path: &Path) {
        if !self.policy.as_ref().is_some_and(|policy| policy.is_temporary(path)) {
            self.record(ToolEffect::Changed(path.to_owned()));
        }
    }

    pub fn record(&self, effect: ToolEffect) {
        let mask = |text: String| self.secrets.mask(text);
        self.effects.lock().push(match effect {
            ToolEffect::Changed(path) => ToolEffect::Changed(mask(path.to_string_lossy().into()).into()),
            ToolEffect::Ran(command) => ToolEffect::Ran(mask(command)),
            ToolEffect::Fetched(host) => ToolEffect::Fetched(mask(host)),
            ToolEffect::Refused(SandboxRefusal { action, reason, setting }) => {
                ToolEffect::Refused(SandboxRefusal {
                    action: mask(action),
                    reason,
                    setting: setting.map(mask),
                })
            }
        });
    }
}

/// Words an I/O error for the model.
pub(super) fn about(path: &Path) -> impl Fn(std::io::Error) -> String + use<> {
    let path = path.to_owned();
    move |error| format!("{}: {error}", path.display())
}
