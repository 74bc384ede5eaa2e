//! Requests: redirects, the token, retries, and what a refusal means.

use std::io::ErrorKind;
use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{Method, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Host, Url};

use crate::{Error, Result, Settings};

const MAX_REDIRECTS: usize = 10;
const MAX_RETRIES: u32 = 5;

pub type Response = ureq::http::Response<ureq::Body>;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    endpoint: Url,
    token: Option<String>,
    retry_pause: Duration,
    pub offline: bool,
}

impl Client {
    pub fn new(settings: &Settings) -> Result<Self> {
        let endpoint = Url::parse(&settings.endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let endpoint = endpoint.ok_or_else(|| {
            Error::Settings(format!(
                "HF_ENDPOINT is {:?}; set it to a URL like https://huggingface.co",
                settings.endpoint
            ))
        })?;
        #[allow(
            deprecated,
            reason = "the other provider adds post-quantum key exchange, at the price of a large C build"
        )]
        let cryptography = rustls::crypto::ring::default_provider();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::PlatformVerifier)
            .unversioned_rustls_crypto_provider(Arc::new(cryptography));
        let patience = Some(settings.stall_timeout);
        let config = Agent::config_builder()
            .tls_config(tls.build())
            .proxy(settings.proxy.clone())
            .user_agent(concat!("chaski/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_connect(patience)
            .timeout_per_read(patience)
            .timeout_per_write(patience);
        let Settings { token, retry_pause, offline, .. } = settings.clone();
        Ok(Self { agent: config.build().new_agent(), endpoint, token, retry_pause, offline })
    }

    /// An address on the hub. Each segment is escaped, slashes included.
    pub fn hub_url<'a>(&self, segments: impl IntoIterator<Item = &'a str>) -> Url {
        let mut url = self.endpoint.clone();
        url.path_segments_mut().expect("an http URL has a path").pop_if_empty().extend(segments);
        url
    }

    /// Fails if the network may not be used. Here and below, `what` names the model or file in errors.
    pub fn require_online(&self, what: &str) -> Result<()> {
        if self.offline { Err(Error::Offline(what.to_owned())) } else { Ok(()) }
    }

    /// One try at a successful response.
    pub fn get(&self, what: &str, url: &Url, headers: &[(&str, String)]) -> Result<Response> {
        self.follow(Method::GET, what, url, headers, |_| false)
    }

    /// The headers that describe a file on the hub. For a large one they come with the redirect to its storage.
    pub fn head(&self, what: &str, url: &Url) -> Result<Response> {
        let ask = |method| self.follow(method, what, url, &[], |redirect| header(redirect, "x-linked-size").is_some());
        self.retry(|| match ask(Method::HEAD) {
            Err(Error::Status { status: StatusCode::METHOD_NOT_ALLOWED | StatusCode::NOT_IMPLEMENTED, .. }) => {
                ask(Method::GET)
            }
            outcome => outcome,
        })
    }

    /// Follows redirects to a success, or to one that `is_enough`.
    fn follow(
        &self,
        method: Method,
        what: &str,
        url: &Url,
        headers: &[(&str, String)],
        is_enough: impl Fn(&Response) -> bool,
    ) -> Result<Response> {
        self.require_online(what)?;
        let mut url = url.clone();
        // Redirects are followed here so that the token goes with every hop to the hub, and with no other.
        for _ in 0..=MAX_REDIRECTS {
            let host = url.host_str().unwrap_or_default().to_owned();
            tracing::debug!(host, path = url.path(), "{method}");
            let start = if method == Method::HEAD { Agent::head } else { Agent::get };
            let mut request = start(&self.agent, url.as_str()).header("Accept-Encoding", "identity");
            if is_this_machine(&url) {
                request = request.config().proxy(None).build();
            }
            for (name, value) in headers {
                request = request.header(*name, value);
            }
            if let Some(token) = self.token.as_ref().filter(|_| url.origin() == self.endpoint.origin()) {
                if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
                    return Err(Error::BadToken(what.to_owned()));
                }
                request = request.header("Authorization", format!("Bearer {token}"));
            }
            let response = request.call().map_err(|error| failure(what, &host, error))?;
            match header(&response, "location").filter(|_| response.status().is_redirection()) {
                Some(_) if is_enough(&response) => return Ok(response),
                Some(location) => {
                    url = url.join(location).map_err(|_| bad_answer(what, "redirects to no valid URL"))?
                }
                None if response.status().is_success() => return Ok(response),
                None => return Err(refusal(what, host, &response)),
            }
        }
        Err(bad_answer(what, "redirects in circles"))
    }

    /// Repeats `attempt` after faults that tend to pass.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
        let mut failures = 0;
        loop {
            match attempt() {
                Err(error) if error.is_transient() => self.pause(error, &mut failures)?,
                outcome => return outcome,
            }
        }
    }

    /// Counts a failure and waits before the next try, or gives the error back if there have been too many.
    pub fn pause(&self, error: Error, failures: &mut u32) -> Result<()> {
        if *failures == MAX_RETRIES {
            return Err(error);
        }
        let asked = if let Error::Status { retry_after, .. } = error { retry_after } else { None };
        let pause = asked.unwrap_or_default().clamp(self.retry_pause * (1 << *failures), self.retry_pause * 60);
        tracing::info!("trying again in {pause:?} after: {error}");
        std::thread::sleep(pause);
        *failures += 1;
        Ok(())
    }
}

/// A proxy would take such an address to mean itself.
fn is_this_machine(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Domain(name) => name == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.is_loopback(),
    })
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn bad_answer(what: &str, fault: impl Into<String>) -> Error {
    Error::BadAnswer { what: what.to_owned(), fault: fault.into() }
}

pub fn interrupted(what: &str, cause: impl Into<ureq::Error>) -> Error {
    let cause = match cause.into() {
        ureq::Error::Timeout(_) => "the server stopped sending".to_owned(),
        ureq::Error::Io(error) => error.to_string(),
        other => other.to_string(),
    };
    Error::Interrupted { what: what.to_owned(), cause }
}

/// A connection that broke is worth retrying. One that cannot be made is not, so that being offline shows at once.
fn failure(what: &str, host: &str, error: ureq::Error) -> Error {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    let cause = match &error {
        ureq::Error::Timeout(ureq::Timeout::PerRead | ureq::Timeout::PerWrite) => return interrupted(what, error),
        ureq::Error::Io(io)
            if matches!(io.kind(), BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof) =>
        {
            return interrupted(what, error);
        }
        ureq::Error::Io(io) => io.to_string(),
        other => other.to_string(),
    };
    Error::Unreachable { what: what.to_owned(), host: host.to_owned(), cause }
}

fn refusal(what: &str, host: String, response: &Response) -> Error {
    let (what, status) = (what.to_owned(), response.status());
    match (header(response, "x-error-code"), header(response, "x-error-message")) {
        (Some("GatedRepo"), _) => Error::Gated(what),
        (Some("RepoNotFound"), _) => Error::NoRepo(what),
        (Some("RevisionNotFound"), _) => Error::NoRevision(what),
        (_, Some("Invalid credentials in Authorization header")) => Error::BadToken(what),
        // So that private names stay secret, the hub asks for a login whether or not the repo exists.
        (_, Some(_)) if status == StatusCode::UNAUTHORIZED => Error::NoRepo(what),
        _ => {
            let retry_after = header(response, "retry-after").and_then(|seconds| seconds.parse().ok());
            Error::Status { what, host, status, retry_after: retry_after.map(Duration::from_secs) }
        }
    }
}
