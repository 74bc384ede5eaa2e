//! The chat page, whose files are in the binary.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

/// Should a model's text ever become markup, it could still run nothing and reach nobody.
/// Attachments are shown from `data:` URLs.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; media-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($kind:literal: $($name:literal)*;)*) => {
        &[$($((concat!("/", $name), concat!($kind, "; charset=utf-8"), include_str!(concat!("../page/", $name))),)*)*]
    };
}

/// Each file's path, type and text.
const FILES: &[(&str, &str, &str)] = files! {
    "text/html": "index.html";
    "text/css": "style.css";
    "image/svg+xml": "icon.svg";
    "text/javascript": "app.js" "attachments.js" "blocks.js" "chat.js" "dom.js" "inline.js" "key.js"
        "markdown.js" "server.js" "session.js" "transcript.js" "tray.js";
};

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let (_, kind, index) = FILES[0];
    FILES.iter().chain([&("/", kind, index)]).fold(Router::new(), |router, &(path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "same-origin"),
            (CACHE_CONTROL, "no-cache"),
        ];
        router.route(path, get((headers, text)))
    })
}
