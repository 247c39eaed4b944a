//! Which code answers which request.

use std::sync::Arc;

use hyper::{
    Method, Request, StatusCode,
    body::Incoming,
    header::{self, HeaderName},
    http::request::Parts,
};
use percent_encoding::percent_decode_str;

use super::{
    Site, activity,
    guard::{self, Access},
    metrics, page,
    reply::{self, Amend, Answer, Refusal, Reply, blocking},
    runs, status, upload, waiting,
};

enum Route {
    Page,
    Health,
    Metrics,
    Status,
    Waiting,
    Activity,
    Runs,
    Run(String),
    Rows(String),
    Table { run: String, extension: String },
    Retry(String),
    Drop { rule: String, name: String },
}

pub async fn answer(site: Arc<Site>, request: Request<Incoming>) -> Reply {
    let (request, body) = request.into_parts();
    let reply = match dispatch(site, &request, body).await {
        Ok(reply) => reply,
        Err(refusal @ Refusal(StatusCode::UNAUTHORIZED, _)) => {
            // The page holds no data, and is how a browser is asked for the token.
            let reply = if request.uri.path() == "/" { page::reply() } else { refusal.reply() };
            reply.coded(StatusCode::UNAUTHORIZED).with(header::WWW_AUTHENTICATE, "Bearer")
        }
        Err(refusal) => refusal.reply(),
    };
    reply
        .with(header::CONTENT_SECURITY_POLICY, page::policy())
        .with(header::X_CONTENT_TYPE_OPTIONS, "nosniff")
        .with(header::CACHE_CONTROL, "no-store")
        .with(header::REFERRER_POLICY, "same-origin")
        .with(HeaderName::from_static("cross-origin-resource-policy"), "same-origin")
}

async fn dispatch(site: Arc<Site>, request: &Parts, body: Incoming) -> Answer {
    let route = Route::of(request.uri.path());
    let access = route.as_ref().map_or(Access::TokenHolders, Route::access);
    guard::admit(request, &site.settings().token, access)?;
    let route = route?;
    let method = route.method();
    if request.method != method && (&request.method, &method) != (&Method::HEAD, &Method::GET) {
        let refusal = Refusal(StatusCode::METHOD_NOT_ALLOWED, format!("use {method} here"));
        return Ok(refusal.reply().with(header::ALLOW, method.as_str()));
    }
    let query = request.uri.query().unwrap_or_default().to_owned();
    match route {
        Route::Page => Ok(page::reply()),
        Route::Health if site.agent.is_stopping() => {
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, "the agent is stopping".into()))
        }
        Route::Health if let Some(trouble) = crate::stdio::trouble() => {
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, trouble.into()))
        }
        Route::Health if site.agent.board.has_failure() => {
            let message = "a rule stands still, or cannot write the journal; see the log";
            Err(Refusal(StatusCode::SERVICE_UNAVAILABLE, message.into()))
        }
        Route::Health => Ok(reply::whole("text/plain", "ok\n")),
        Route::Metrics => blocking(move || Ok(metrics::reply(&site))).await,
        Route::Status => blocking(move || Ok(status::reply(&site))).await,
        Route::Waiting => blocking(move || waiting::search(&site, &query)).await,
        Route::Activity => blocking(move || activity::reply(&site, &query)).await,
        Route::Runs => blocking(move || runs::list(&site, &query)).await,
        Route::Run(run) => blocking(move || runs::one(&site, &run)).await,
        Route::Rows(run) => blocking(move || runs::rows(&site, &run, &query)).await,
        Route::Table { run, extension } => {
            blocking(move || runs::table(site, &run, &extension)).await
        }
        Route::Retry(run) => blocking(move || runs::retry(&site, &run)).await,
        Route::Drop { .. } if request.headers.contains_key(header::CONTENT_RANGE) => {
            Err(Refusal::bad("an upload cannot be resumed; send the whole file".to_owned()))
        }
        Route::Drop { rule, name } => upload::receive(&site, &rule, &name, body).await,
    }
}

impl Route {
    fn of(path: &str) -> Answer<Self> {
        let decoded = path.split('/').skip(1).map(|name| percent_decode_str(name).decode_utf8());
        let decoded: Vec<_> = decoded
            .collect::<Result<_, _>>()
            .map_err(|_| Refusal::bad("the path is not UTF-8; percent-encode it as UTF-8"))?;
        let names: Vec<&str> = decoded.iter().map(AsRef::as_ref).collect();
        Ok(match names[..] {
            [""] => Self::Page,
            ["healthz"] => Self::Health,
            ["metrics"] => Self::Metrics,
            ["api", "status"] => Self::Status,
            ["api", "waiting"] => Self::Waiting,
            ["api", "activity"] => Self::Activity,
            ["api", "runs"] => Self::Runs,
            ["api", "runs", run] => Self::Run(run.into()),
            ["api", "runs", run, "rows"] => Self::Rows(run.into()),
            ["api", "runs", run, "retry"] => Self::Retry(run.into()),
            ["api", "runs", run, file] if let Some(extension) = file.strip_prefix("table.") => {
                Self::Table { run: run.into(), extension: extension.into() }
            }
            ["drop", rule, ref name @ ..] => Self::Drop { rule: rule.into(), name: name.join("/") },
            _ => return Err(Refusal::missing("there is nothing at this path")),
        })
    }

    fn access(&self) -> Access {
        match self {
            Self::Health => Access::Everyone,
            Self::Page | Self::Metrics => Access::LocalUsers,
            _ => Access::TokenHolders,
        }
    }

    fn method(&self) -> Method {
        match self {
            Self::Retry(_) => Method::POST,
            Self::Drop { .. } => Method::PUT,
            _ => Method::GET,
        }
    }
}
