//! Who may use the site. Steering a stage can run commands, so every request comes through here.
//!
//! The token is never a cookie, which a browser would also send to other ports of this machine.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use callboard_engine::{Code, Error, Raise};
use subtle::ConstantTimeEq;

use super::Problem;

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// The token of one server, and the names that it answers to.
pub(crate) struct Guard {
    token: String,
    address: SocketAddr,
    names: Vec<String>,
}

impl Guard {
    /// A guard with a new token, for a server at `address` that also goes by `names`.
    pub fn new(address: SocketAddr, names: Vec<String>) -> Self {
        Self { token: uuid::Uuid::new_v4().simple().to_string(), address, names }
    }

    /// The address to open, with the token.
    pub fn url(&self) -> String {
        let ip = match self.address.ip() {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => Ipv4Addr::LOCALHOST.into(),
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => Ipv6Addr::LOCALHOST.into(),
            ip => ip,
        };
        format!("http://{}/?token={}", SocketAddr::new(ip, self.address.port()), self.token)
    }

    fn authorize(&self, request: &Request) -> Result<(), Problem> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let refuse =
            |status, code, cause: &str, help| Err(Problem(status, Error::new(code, cause).with_help(help)));
        let Some(host) = header(HOST).filter(|host| self.answers_to(host)) else {
            let help = "use the address that `callboard ui` printed, or start it with --allow-host";
            return refuse(StatusCode::FORBIDDEN, Code::ForeignHost, "this server has another name", help);
        };
        if header(ORIGIN).is_some_and(|origin| !self.is_own_origin(origin, host)) {
            let help = "use the page that `callboard ui` serves";
            return refuse(StatusCode::FORBIDDEN, Code::ForeignOrigin, "another site sent this", help);
        }
        let bearer = header(AUTHORIZATION).and_then(|value| value.strip_prefix("Bearer "));
        let mut query = request.uri().query().unwrap_or_default().split('&');
        let given = bearer.or_else(|| query.find_map(|pair| pair.strip_prefix("token="))).unwrap_or_default();
        if request.uri().path().starts_with("/api/")
            && !bool::from(given.as_bytes().ct_eq(self.token.as_bytes()))
        {
            let help = "open the address that `callboard ui` printed; it is new each time";
            return refuse(
                StatusCode::UNAUTHORIZED,
                Code::TokenRequired,
                "the token is missing or old",
                help,
            );
        }
        Ok(())
    }

    /// Another site can point its own name at this machine. Any port will do, as a tunnel may change it.
    fn answers_to(&self, host: &str) -> bool {
        let (Some(name), own) = (name_in(host), self.address.ip()) else { return false };
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) if ip.is_loopback() || ip == own || own.is_unspecified() => true,
            _ => name == "localhost" || self.is_allowed(&name),
        }
    }

    /// A proxy may send its own name as the origin, and this server's as the host.
    fn is_own_origin(&self, origin: &str, host: &str) -> bool {
        let site = ["http://", "https://"].into_iter().find_map(|scheme| origin.strip_prefix(scheme));
        site.is_some_and(|site| site.eq_ignore_ascii_case(host) || self.is_allowed(site))
    }

    fn is_allowed(&self, name: &str) -> bool {
        self.names.iter().any(|allowed| allowed.eq_ignore_ascii_case(name))
    }
}

fn name_in(host: &str) -> Option<String> {
    let authority = host.parse::<Authority>().ok().filter(|_| !host.contains('@'))?;
    Some(authority.host().to_ascii_lowercase())
}

pub(super) async fn check(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.authorize(&request) {
        Ok(()) => next.run(request).await,
        Err(problem) => problem.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
