//! Which store a URL means.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use object_store::path::Path;
use url::Url;

use crate::storage::options::variable;
use crate::{Error, ErrorKind, Result};

/// The passwords and query strings of the URLs that this process was given, by the form in which it shows them.
static WEB_SECRETS: Mutex<BTreeMap<String, Url>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Hash)]
pub(super) enum Service {
    S3 {
        bucket: String,
    },
    Gcs {
        bucket: String,
    },
    Azure {
        container: String,
        account: Option<String>,
    },
    /// `base` may hold secrets.
    Web {
        base: Url,
        is_hub: bool,
    },
}

impl Service {
    /// A URL of the same store as `scheme://rest`, with any secret that was remembered for it.
    pub fn url_of(&self, scheme: &str, rest: &str) -> String {
        if let Self::Web { base, is_hub: false } = self { base.to_string() } else { format!("{scheme}://{rest}") }
    }
}

pub(super) struct Address {
    pub service: Service,
    /// What messages and references show in front of a path. It holds no secret.
    pub origin: String,
    pub path: String,
}

impl Address {
    /// No error repeats `text`, which may hold a secret.
    pub fn parse(scheme: &str, rest: &str) -> Result<Self> {
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        let (scheme, bucket) = (scheme.to_lowercase(), host.to_owned());
        let service = match scheme.as_str() {
            "http" | "https" => return Self::on_the_web(&format!("{scheme}://{rest}")),
            "hf" => return Self::on_the_hub(rest),
            "s3" | "s3a" | "gs" | "gcs" | "az" | "abfs" | "abfss"
                if host.is_empty() || host.contains([':', '?']) || rest.contains(":/") && rest.contains('@') =>
            {
                let message = format!("a {scheme}:// URL takes a bucket and a path; credentials go in storage_options");
                return Err(Error::argument(message));
            }
            "s3" | "s3a" => Service::S3 { bucket },
            "gs" | "gcs" => Service::Gcs { bucket },
            "az" | "abfs" | "abfss" => match host.split_once('@') {
                Some((container, account)) => Service::Azure {
                    container: container.to_owned(),
                    account: account.split('.').next().map(str::to_owned),
                },
                None => Service::Azure { container: bucket, account: None },
            },
            _ => {
                let message = format!("{scheme}:// is none of the stores: s3, gs, az, https, http and hf");
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
        };
        // It would be taken for part of a name, and messages would show it. A question mark alone may be a glob's.
        if path.split('?').skip(1).any(|rest| rest.split_once('=').is_some_and(|(key, _)| !key.contains('/'))) {
            let advice = "credentials go in storage_options, and Azure's signature as sas_token";
            return Err(Error::argument(format_args!("only an http or https URL takes a query string; {advice}")));
        }
        Ok(Self { service, origin: format!("{scheme}://{host}"), path: path.to_owned() })
    }

    fn on_the_web(text: &str) -> Result<Self> {
        let mut base =
            Url::parse(text).map_err(|error| Error::argument(format_args!("the URL cannot be read: {error}")))?;
        let decoded = base.path().split('/').map(|part| Path::from_url_path(part).map(|part| part.to_string()));
        let path = decoded.collect::<Result<Vec<_>, _>>().map_err(Error::argument)?.join("/");
        let origin = base.origin().ascii_serialization();
        base.set_path("");
        base.set_fragment(None);
        // What is shown can be opened again, although it leaves the secrets out.
        let (shown, mut secrets) = (
            format!("{origin}/{}", path.trim_matches('/')),
            WEB_SECRETS.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if base.query().is_some() || !base.username().is_empty() {
            secrets.insert(shown.clone(), base.clone());
        }
        let base = secrets.get(&shown).cloned().unwrap_or(base);
        Ok(Self { service: Service::Web { base, is_hub: false }, origin, path })
    }

    fn on_the_hub(rest: &str) -> Result<Self> {
        let parts: Vec<&str> = rest.splitn(4, '/').collect();
        let ["datasets", owner, name, path @ ..] = &parts[..] else {
            return Err(Error::argument("an hf:// URL has the form hf://datasets/owner/name[@revision]/path"));
        };
        let (repository, revision) = name.split_once('@').unwrap_or((name, "main"));
        let hub = variable("HF_ENDPOINT").unwrap_or_else(|| "https://huggingface.co".to_owned());
        let base =
            Url::parse(&format!("{}/datasets/{owner}/{repository}/resolve/{revision}", hub.trim_end_matches('/')));
        let base = base.map_err(|error| Error::argument(format_args!("HF_ENDPOINT cannot be read: {error}")))?;
        Ok(Self {
            service: Service::Web { base, is_hub: true },
            origin: format!("hf://datasets/{owner}/{name}"),
            path: path.concat(),
        })
    }
}
