//! How an error is stored, and how it crosses to another process.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Code, Error, ErrorDetails, ErrorKind, HasCode, NodeId};

#[derive(Serialize, Deserialize)]
struct Stored {
    kind: StoredKind,
    code: String,
    message: String,
    help: Option<String>,
    name: Option<String>,
    exit_code: Option<i32>,
    stdout: Option<String>,
    stderr: Option<String>,
    errors: Vec<Error>,
    node: Option<NodeId>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename = "ErrorKind")]
enum StoredKind {
    Failed,
    Usage,
    Refused,
    Environment,
    /// A workflow's own error, whose code is spelled like one of callboard's. Format 1 cannot tell them apart.
    Lookalike(ErrorKind),
}

impl Serialize for Error {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        debug_assert_eq!(self.next_step, None, "`add_help` was not called on {self:?}");
        let kind = match self.kind {
            kind if self.raised_as().is_none() && self.code.parse::<Code>().is_ok() => {
                StoredKind::Lookalike(kind)
            }
            ErrorKind::Failed => StoredKind::Failed,
            ErrorKind::Usage => StoredKind::Usage,
            ErrorKind::Refused => StoredKind::Refused,
            ErrorKind::Environment => StoredKind::Environment,
        };
        let ErrorDetails { code, message, help, name, exit_code, stdout, stderr, errors, node, .. } =
            (**self).clone();
        Stored { kind, code, message, help, name, exit_code, stdout, stderr, errors, node }
            .serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Error {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Stored { kind, code, message, help, name, exit_code, stdout, stderr, errors, node } =
            Stored::deserialize(deserializer)?;
        let (kind, raised_as) = match kind {
            StoredKind::Lookalike(kind) => (kind, None),
            StoredKind::Failed => (ErrorKind::Failed, code.parse().ok()),
            StoredKind::Usage => (ErrorKind::Usage, code.parse().ok()),
            StoredKind::Refused => (ErrorKind::Refused, code.parse().ok()),
            StoredKind::Environment => (ErrorKind::Environment, code.parse().ok()),
        };
        let details = ErrorDetails {
            kind,
            code,
            message,
            help,
            name,
            exit_code,
            stdout,
            stderr,
            errors,
            node,
            raised_as,
            next_step: None,
        };
        Ok(Self(Box::new(details)))
    }
}

#[test]
fn only_an_error_that_callboard_raised_has_its_code_however_it_travels() {
    use crate::Raise;

    use strum::VariantArray;

    use super::codec;
    for &code in Code::VARIANTS {
        let mut renamed = Error::msg("");
        renamed.code = code.to_string();
        let own = [Error::usage(code.as_ref(), ""), Error::adopt(code.as_ref(), "")];
        let own = own.into_iter().chain((code != Code::WorkflowFailed).then_some(renamed));
        for (error, is_ours) in own.map(|error| (error, false)).chain([(Error::new(code, ""), true)]) {
            let (frame, json) = (codec::encode(&error), serde_json::to_string(&error).unwrap());
            assert_eq!(codec::format_of(&frame), if is_ours { 1 } else { 2 });
            for copy in [codec::decode(&frame).unwrap(), serde_json::from_str(&json).unwrap(), error.clone()]
            {
                assert_eq!((copy.is(code), copy.kind, &*copy.code), (is_ours, error.kind, code.as_ref()));
            }
        }
    }
}
