//! Serves a page that `scripts/web` has built. Its files hold nothing of a site, so they need no token.

use axum::Router;
use axum::http::HeaderValue;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::IntoResponse;
use axum::routing::get;

const INDEX: &[u8] = include_bytes!("../../../web/shared/index.html");
const ICON: &[u8] = include_bytes!("../../../web/shared/icon.svg");
const POLICY: &str =
    "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// The two files of a folder in `web/built`. They are sent as they are kept, packed with gzip.
pub struct Page {
    pub script: &'static [u8],
    pub styles: &'static [u8],
}

impl Page {
    pub fn router<S: Clone + Send + Sync + 'static>(&self) -> Router<S> {
        let files = [
            ("/", "text/html; charset=utf-8", INDEX, false),
            ("/icon.svg", "image/svg+xml", ICON, false),
            ("/app.js", "text/javascript; charset=utf-8", self.script, true),
            ("/app.css", "text/css; charset=utf-8", self.styles, true),
        ];
        files.into_iter().fold(Router::new(), |router, (path, kind, bytes, is_packed)| {
            let serve = move || {
                let headers = [
                    (CONTENT_TYPE, kind),
                    (CONTENT_SECURITY_POLICY, POLICY),
                    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                    (REFERRER_POLICY, "no-referrer"),
                    (CACHE_CONTROL, "no-cache"),
                ];
                let mut response = (headers, bytes).into_response();
                if is_packed {
                    response
                        .headers_mut()
                        .insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
                }
                std::future::ready(response)
            };
            router.route(path, get(serve))
        })
    }
}
