//! Who may use the server: which web pages, under which names, and with which keys.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::header::{AUTHORIZATION, HOST, HeaderName, ORIGIN, RETRY_AFTER};
use axum::http::uri::{Authority, Uri};
use axum::middleware::Next;
use axum::response::Response;
use chaski_api::FaultKind;
use ring::digest::{SHA256, digest};
use subtle::{Choice, ConstantTimeEq};
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::response::{REQUEST_IDS, Refusal, SHOULD_RETRY};

/// By default, any program that can reach the port, and no web page but the server's own.
#[derive(Clone, Debug, Default)]
pub struct Access {
    /// If there are any, a request needs one.
    pub keys: Vec<String>,
    /// The origins of other pages that may ask. `localhost` stands for all on this machine, and `*` for all.
    pub origins: Vec<String>,
    /// The names, besides this machine's own, that a server on loopback answers to. `*` stands for all.
    pub hosts: Vec<String>,
}

impl Access {
    fn allows_origin(&self, origin: &str) -> bool {
        self.origins.iter().any(|allowed| match &**allowed {
            "*" => true,
            "localhost" => origin.parse::<Uri>().is_ok_and(|origin| origin.host().is_some_and(is_this_machine)),
            _ => allowed.trim_end_matches('/').eq_ignore_ascii_case(origin),
        })
    }

    /// A page can point its own name at 127.0.0.1, and is then of the same origin. It cannot do so with an address.
    fn allows_host(&self, host: &str) -> bool {
        let Ok(host) = host.parse::<Authority>() else { return false };
        let is_listed = |allowed: &String| {
            allowed == "*" || [host.host(), host.as_str()].iter().any(|name| name.eq_ignore_ascii_case(allowed))
        };
        address(host.host()).is_some() || is_this_machine(host.host()) || self.hosts.iter().any(is_listed)
    }

    /// Digests have one length, so the time tells nothing of a key, not even how long it is.
    fn accepts(&self, key: &str) -> bool {
        let given = digest(&SHA256, key.as_bytes());
        let matches = |key: &String| digest(&SHA256, key.as_bytes()).as_ref().ct_eq(given.as_ref());
        self.keys.iter().fold(Choice::from(0), |any, key| any | matches(key)).into()
    }
}

fn address(host: &str) -> Option<IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

fn is_this_machine(host: &str) -> bool {
    host.rsplit('.').next().is_some_and(|top| top.eq_ignore_ascii_case("localhost"))
        || address(host).is_some_and(|address| address.is_loopback())
}

/// A header that is not text matches nothing.
fn header(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| str::from_utf8(value.as_bytes()).unwrap_or_default())
}

/// A browser sends a plain POST to any origin without asking, so it is not enough to leave CORS headers out.
pub async fn check_site(
    State((access, is_local)): State<(Arc<Access>, bool)>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let host = header(&request, HOST);
    if is_local && host.is_some_and(|host| !access.allows_host(host)) {
        Err(FaultKind::Forbidden.because("the Host header names another machine; allow it with --allowed-hosts"))?;
    }
    let is_own = |origin: &str| {
        origin.split_once("://").zip(host).is_some_and(|((_, site), host)| site.eq_ignore_ascii_case(host))
    };
    if header(&request, ORIGIN).is_some_and(|origin| !is_own(origin) && !access.allows_origin(origin)) {
        Err(FaultKind::Forbidden.because("the request comes from another web page; allow it with --cors-origins"))?;
    }
    Ok(next.run(request).await)
}

pub fn cors(access: Arc<Access>) -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::predicate(move |origin, _| {
            origin.to_str().is_ok_and(|origin| access.allows_origin(origin))
        }))
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .allow_credentials(true)
        .expose_headers([[RETRY_AFTER, SHOULD_RETRY], REQUEST_IDS].concat())
}

pub async fn check_key(State(access): State<Arc<Access>>, request: Request, next: Next) -> Result<Response, Refusal> {
    let bearer = header(&request, AUTHORIZATION).map(|value| match value.split_once(' ') {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => key.trim(),
        _ => value,
    });
    let given = [bearer, header(&request, HeaderName::from_static("x-api-key"))];
    if !access.keys.is_empty() && !given.iter().flatten().any(|key| access.accepts(key)) {
        Err(FaultKind::Unauthorized.because("Invalid API Key"))?;
    }
    Ok(next.run(request).await)
}
