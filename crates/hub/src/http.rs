//! Requests: redirects, the token and retries.

use std::sync::Arc;
use std::time::Duration;

use ureq::Agent;
use ureq::http::{Method, StatusCode};
use ureq::tls::{RootCerts, TlsConfig};
use url::{Host, Url};

use crate::refusal::{bad_answer, failure, refusal};
use crate::{Error, Result, Settings};

const MAX_REDIRECTS: usize = 10;
const MAX_RETRIES: u32 = 5;
/// In first pauses, which are seconds. The hub's limits start anew every five minutes.
const MAX_WAIT: u32 = 300;

pub type Response = ureq::http::Response<ureq::Body>;

#[derive(Clone)]
pub struct Client {
    agent: Agent,
    endpoint: Url,
    token: Option<String>,
    retry_pause: Duration,
    /// The longest wait that a server may ask for. A longer one is an error at once.
    pub max_wait: Duration,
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
        let max_wait = retry_pause * MAX_WAIT;
        Ok(Self { agent: config.build().new_agent(), endpoint, token, retry_pause, max_wait, offline })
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
        let asked = error.asked_wait();
        if *failures == MAX_RETRIES || asked > self.max_wait {
            return Err(error);
        }
        let pause = asked + self.retry_pause * (1 << *failures);
        if asked.is_zero() {
            tracing::info!("trying again in {pause:?} after: {error}");
        } else {
            tracing::warn!("trying again in {pause:?} after: {error}");
        }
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
