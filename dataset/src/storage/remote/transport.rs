//! Every request to a store passes here: it is counted, timed, read whole, and repeated where that may help.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use futures::StreamExt;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use tokio::time::{sleep, timeout};

use super::pace::Pace;
use crate::{Error, ErrorKind, io_stats};

const FIRST_PAUSE: Duration = Duration::from_millis(40);
const MAX_PAUSE: Duration = Duration::from_secs(10);
/// A store that has never answered is more likely misspelled than overloaded.
const TRIES_BEFORE_ANY_ANSWER: u32 = 4;
/// An upload shows no progress, so it gets the time that it would need on a link this slow.
const SLOWEST_BYTES_PER_SECOND: usize = 50_000;
/// The largest manifest. Everything else is read in much smaller ranges.
const MAX_BODY_BYTES: usize = 256 << 20;

#[derive(Clone, Debug)]
pub(super) struct Connector {
    pub stall: Duration,
    pub patience: Duration,
    pub pace: Arc<Pace>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = ReqwestConnector::default().connect(options)?;
        Ok(HttpClient::new(Transport { client, limits: self.clone(), has_answered: AtomicBool::new(false) }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    limits: Connector,
    has_answered: AtomicBool,
}

enum Failure {
    /// With the pause that the server asks for.
    Passing(String, Option<Duration>),
    Lasting(Error),
}

fn passing(error: &HttpError) -> Failure {
    // The outer errors repeat the URL, which may hold a signature.
    let cause = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source()).last();
    Failure::Passing(cause.map(ToString::to_string).unwrap_or_default(), None)
}

fn header<'a>(response: &'a HttpResponse, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The length of the range that a reply says it holds.
fn promised_length(response: &HttpResponse) -> Option<usize> {
    let (first, last) =
        header(response, "content-range")?.strip_prefix("bytes ")?.split_once('/')?.0.split_once('-')?;
    last.parse::<usize>().ok()?.checked_sub(first.parse().ok()?)?.checked_add(1)
}

/// The one word by which a store names an error. The rest of its text may repeat a key.
fn error_code(body: &[u8]) -> String {
    let text = String::from_utf8_lossy(body);
    let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
    code.filter(|code| code.len() < 64 && code.chars().all(char::is_alphanumeric))
        .map_or(String::new(), |code| format!(", {code}"))
}

impl Transport {
    async fn attempt(&self, request: HttpRequest) -> Result<HttpResponse, Failure> {
        let (is_head, is_ranged) = (request.method() == "HEAD", request.headers().contains_key("range"));
        let (stall, sent) = (self.limits.stall, request.body().content_length());
        let stalled = |_| Failure::Passing(format!("nothing came for {} seconds", stall.as_secs_f32()), None);
        io_stats::count_request(0);
        let began = Instant::now();
        let response = timeout(
            stall + Duration::from_secs((sent / SLOWEST_BYTES_PER_SECOND) as u64),
            self.client.execute(request),
        );
        let response = response.await.map_err(stalled)?.map_err(|error| passing(&error))?;
        self.has_answered.store(true, Relaxed);
        self.limits.pace.note_latency(began.elapsed());

        let status = response.status();
        if is_ranged && status.as_u16() == 200 {
            let message = "the server ignores Range requests, so no sample can be read by itself; serve it with one that honours them";
            return Err(Failure::Lasting(Error::new(ErrorKind::Unsupported, message)));
        }
        let pause = header(&response, "retry-after").and_then(|seconds| seconds.parse().ok()).map(Duration::from_secs);
        let region =
            header(&response, "x-amz-bucket-region").map(|region| format!("; the bucket is in the region {region}"));
        let (promised, (mut parts, body)) = (promised_length(&response).filter(|_| !is_head), response.into_parts());
        let (mut pieces, mut bytes) =
            (body.bytes_stream(), Vec::with_capacity(promised.unwrap_or(0).min(MAX_BODY_BYTES)));
        while let Some(piece) = timeout(stall, pieces.next()).await.map_err(stalled)? {
            let piece = piece.map_err(|error| passing(&error))?;
            io_stats::count_bytes(piece.len() as u64);
            bytes.extend_from_slice(&piece);
            if bytes.len() > MAX_BODY_BYTES {
                return Err(Failure::Lasting(Error::corrupt(format_args!(
                    "it is larger than the limit of {MAX_BODY_BYTES} bytes"
                ))));
            }
        }
        let answer = || format!("the store answered {status}{}", error_code(&bytes));
        match status.as_u16() {
            206 if promised.is_some_and(|length| length != bytes.len()) => {
                Err(Failure::Passing("the reply was cut short".to_owned(), None))
            }
            // Not to be taken for a missing file, which many callers expect.
            404 if [", NoSuchBucket", ", ContainerNotFound"].contains(&&*error_code(&bytes)) => {
                Err(Failure::Lasting(Error::new(ErrorKind::Storage, answer())))
            }
            // S3 says so while another put of the name is under way, which may be our own last try or may fail.
            409 if error_code(&bytes) == ", ConditionalRequestConflict" => Err(Failure::Passing(answer(), None)),
            // object_store gives these their meaning.
            200..300 | 304 | 404 | 409 | 412 => {
                if !is_head {
                    parts.headers.insert("content-length", bytes.len().into());
                }
                Ok(HttpResponse::from_parts(parts, Bytes::from(bytes).into()))
            }
            400 if error_code(&bytes) == ", RequestTimeout" => Err(Failure::Passing(answer(), None)),
            401 | 403 => Err(Failure::Lasting(Error::new(ErrorKind::Access, answer()))),
            405 | 501 => Err(Failure::Lasting(Error::new(ErrorKind::Unsupported, answer()))),
            408 | 429 | 500.. => Err(Failure::Passing(answer(), pause)),
            _ => Err(Failure::Lasting(Error::new(ErrorKind::Storage, answer() + &region.unwrap_or_default()))),
        }
    }
}

#[async_trait]
impl HttpService for Transport {
    /// Every request that we make is safe to repeat: a commit checks whether a put that failed has landed.
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (began, mut tries) = (Instant::now(), 0);
        let error = loop {
            tries += 1;
            let (why, asked) = match self.attempt(request.clone()).await {
                Ok(response) => return Ok(response),
                Err(Failure::Lasting(error)) => break error,
                Err(Failure::Passing(why, asked)) => (why, asked),
            };
            let is_hopeless = tries >= TRIES_BEFORE_ANY_ANSWER && !self.has_answered.load(Relaxed);
            let Some(time_left) = self.limits.patience.checked_sub(began.elapsed()).filter(|_| !is_hopeless) else {
                break Error::new(ErrorKind::Storage, format_args!("{why} (tried {tries} times)"));
            };
            // At random, so that requests which failed together do not come back together.
            let share = 0.5 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 512.0;
            let pause = (FIRST_PAUSE * (1 << (tries - 1).min(16))).min(MAX_PAUSE).mul_f64(share);
            sleep(pause.max(asked.unwrap_or_default()).min(time_left)).await;
        };
        // object_store does not retry this kind.
        Err(HttpError::new(HttpErrorKind::Unknown, error))
    }
}
