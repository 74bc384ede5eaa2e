//! What it means when a request fails.

use std::io::ErrorKind;
use std::time::Duration;

use ureq::http::StatusCode;

use crate::Error;
use crate::http::{Response, header};

/// How many characters of a server's own message an error repeats.
const MAX_QUOTED: usize = 300;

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
pub fn failure(what: &str, host: &str, error: ureq::Error) -> Error {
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

pub fn refusal(what: &str, host: String, response: &Response) -> Error {
    let (what, status) = (what.to_owned(), response.status());
    match (header(response, "x-error-code"), header(response, "x-error-message")) {
        (Some("GatedRepo"), _) => Error::Gated(what),
        (Some("RepoNotFound"), _) => Error::NoRepo(what),
        (Some("RevisionNotFound"), _) => Error::NoRevision(what),
        (_, Some("Invalid credentials in Authorization header")) => Error::BadToken(what),
        // So that private names stay secret, the hub asks for a login whether or not the repo exists.
        (_, Some(_)) if status == StatusCode::UNAUTHORIZED => Error::NoRepo(what),
        // Such as that the repo is disabled, or what the token lacks.
        (_, said) => {
            let said = said.map(|said| said.chars().take(MAX_QUOTED).collect());
            Error::Status { what, host, status, said, retry_after: time_to_wait(response) }
        }
    }
}

/// The hub sends `RateLimit: "api";r=REMAINING;t=SECONDS` with every answer, so that counts only if nothing remains.
fn time_to_wait(response: &Response) -> Option<Duration> {
    let until_reset = |limit: &str| {
        let number = |key| limit.split(';').find_map(|item| item.trim().strip_prefix(key)?.parse::<u64>().ok());
        number("t=").filter(|_| number("r=") == Some(0))
    };
    let limits = header(response, "ratelimit").filter(|_| response.status() == StatusCode::TOO_MANY_REQUESTS);
    let seconds = limits.and_then(|limits| limits.split(',').filter_map(until_reset).max());
    seconds.or_else(|| header(response, "retry-after")?.parse().ok()).map(Duration::from_secs)
}
