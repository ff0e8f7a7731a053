//! Errors as the page gets them.

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use callboard_engine::{Code, Error, ErrorKind, Raise};
use serde_json::json;

use crate::report;

/// A reply in JSON, or why there is none.
pub(super) type ApiResult<T> = Result<Json<T>, Problem>;

/// An error with its HTTP status. Its body is what `--json` would print.
pub(super) struct Problem(pub StatusCode, pub Error);

impl Problem {
    pub fn no_such_page() -> Self {
        Error::new(Code::PageNotFound, "there is nothing at this address").with_help("start from /").into()
    }

    fn bad_request(status: StatusCode, cause: String) -> Self {
        Self(status, Error::new(Code::InvalidUsage, cause).with_help("reload the page, and try again"))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind {
            ErrorKind::Usage if error.code.ends_with("_NOT_FOUND") => StatusCode::NOT_FOUND,
            ErrorKind::Usage => StatusCode::BAD_REQUEST,
            ErrorKind::Refused => StatusCode::CONFLICT,
            ErrorKind::Environment => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self(status, error)
    }
}

impl From<JsonRejection> for Problem {
    fn from(rejection: JsonRejection) -> Self {
        Self::bad_request(rejection.status(), rejection.body_text())
    }
}

impl From<QueryRejection> for Problem {
    fn from(rejection: QueryRejection) -> Self {
        Self::bad_request(rejection.status(), rejection.body_text())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": report::error_json(&self.1)}))).into_response()
    }
}
