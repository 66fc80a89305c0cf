//! What the options, the environment and each cloud's own files say about a store.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use object_store::aws::AmazonS3ConfigKey;
use object_store::azure::AzureConfigKey;
use object_store::gcp::GoogleConfigKey;

use super::address::Service;
use super::aws_profile::Profile;
use crate::storage::StorageOptions;
use crate::storage::options::variable;
use crate::{Error, Result};

const STALL_SECONDS: f64 = 15.0;
const RETRY_SECONDS: f64 = 120.0;
/// A key that holds one of these says who the caller is.
const CREDENTIAL_WORDS: [&str; 8] =
    ["_key", "token", "secret", "service_account", "credentials", "role_arn", "cli", "emulator"];

/// It holds secrets, so it has no `Debug`.
#[derive(Clone, Hash)]
pub(super) struct Settings {
    pub service: Service,
    /// By object_store's own name for each key.
    pub pairs: BTreeMap<String, String>,
    pub identity: Identity,
    pub stall: Duration,
    pub patience: Duration,
}

#[derive(Clone, Hash, PartialEq)]
pub(super) enum Identity {
    Anonymous,
    /// `pairs` or a file that object_store knows says who it is.
    Configured,
    Bearer(String),
    /// A program that prints AWS credentials.
    Command(Vec<String>),
    /// The machine's own if its metadata service gives one, and else anonymous.
    Machine,
}

fn is_credential(key: &str) -> bool {
    CREDENTIAL_WORDS.iter().any(|word| key.contains(word)) && !key.contains("sse_") && !key.ends_with("client_id")
}

fn is_on(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_lowercase().as_str()))
}

fn in_home(path: &str) -> Option<PathBuf> {
    std::env::home_dir().map(|home| home.join(path)).filter(|file| file.exists())
}

/// Later layers win. One that has any credential replaces all earlier ones, which would not go with it.
fn layered<K: FromStr + AsRef<str>>(layers: Vec<Vec<(String, String)>>) -> BTreeMap<String, String> {
    let mut pairs = BTreeMap::new();
    for layer in layers {
        let known = |(key, value): (String, String)| Some((key.parse::<K>().ok()?.as_ref().to_owned(), value));
        let layer: BTreeMap<String, String> =
            layer.into_iter().filter(|(_, value)| !value.is_empty()).filter_map(known).collect();
        if layer.keys().any(|key| is_credential(key)) {
            pairs.retain(|key: &String, _| !is_credential(key));
        }
        pairs.extend(layer);
    }
    pairs
}

fn environment(prefix: &str) -> Vec<(String, String)> {
    let texts = std::env::vars_os().filter_map(|(key, value)| key.into_string().ok().zip(value.into_string().ok()));
    texts.filter(|(key, _)| key.starts_with(prefix)).map(|(key, value)| (key.to_lowercase(), value)).collect()
}

fn pair(key: &str, value: Option<String>) -> Vec<(String, String)> {
    value.map(|value| (key.to_owned(), value)).into_iter().collect()
}

/// The pairs of an Azure connection string.
fn connection(text: Option<String>) -> Vec<(String, String)> {
    let given: BTreeMap<String, &str> = text
        .iter()
        .flat_map(|text| text.split(';'))
        .filter_map(|part| part.split_once('='))
        .map(|(key, value)| (key.trim().to_lowercase(), value))
        .collect();
    let names = [
        ("accountname", "account_name"),
        ("accountkey", "account_key"),
        ("sharedaccesssignature", "sas_key"),
        ("blobendpoint", "endpoint"),
        ("usedevelopmentstorage", "use_emulator"),
    ];
    let in_other_cloud = given
        .get("accountname")
        .zip(given.get("endpointsuffix"))
        .map(|(name, suffix)| format!("https://{name}.blob.{suffix}"));
    let named = names.iter().flat_map(|(theirs, ours)| pair(ours, given.get(*theirs).map(|&value| value.to_owned())));
    pair("endpoint", in_other_cloud).into_iter().chain(named).collect()
}

impl Settings {
    pub fn resolve(service: Service, options: &StorageOptions) -> Result<Self> {
        // Google takes HMAC keys only in S3's protocol.
        let service = match service {
            Service::Gcs { bucket } if is_on(options.get("gcs_as_s3")) && options.get("endpoint").is_some() => {
                Service::S3 { bucket }
            }
            other => other,
        };
        let given: Vec<(String, String)> = options.pairs.clone().into_iter().collect();
        let bearer = options.get("bearer_token");
        let (pairs, identity) = match &service {
            Service::S3 { .. } => s3(options, given)?,
            Service::Gcs { .. } => {
                let emulator = variable("STORAGE_EMULATOR_HOST")
                    .map(|host| if host.contains("://") { host } else { format!("http://{host}") });
                let endpoint = pair("base_url", options.get("endpoint"));
                let pairs = layered::<GoogleConfigKey>(vec![
                    pair("base_url", emulator),
                    environment("GOOGLE_"),
                    endpoint,
                    given,
                ]);
                let has_login = in_home(".config/gcloud/application_default_credentials.json").is_some();
                let identity = identity(&pairs, "base_url", has_login, "NO_GCE_CHECK");
                (pairs, bearer.map_or(identity, Identity::Bearer))
            }
            Service::Azure { account, .. } => {
                let mut pairs = layered::<AzureConfigKey>(vec![
                    [
                        pair("account_name", variable("AZURE_STORAGE_ACCOUNT")),
                        pair("account_key", variable("AZURE_STORAGE_KEY")),
                    ]
                    .concat(),
                    environment("AZURE_"),
                    connection(variable("AZURE_STORAGE_CONNECTION_STRING")),
                    connection(options.get("connection_string")),
                    given,
                    pair("account_name", account.clone()),
                ]);
                if !pairs.keys().any(|key| is_credential(key)) && in_home(".azure/azureProfile.json").is_some() {
                    pairs.insert(AzureConfigKey::UseAzureCli.as_ref().to_owned(), "true".to_owned());
                }
                let identity = identity(&pairs, "storage_endpoint", false, "");
                (pairs, identity)
            }
            Service::Web { is_hub, .. } => {
                let saved = || {
                    let file = variable("HF_HOME")
                        .map(|home| PathBuf::from(home).join("token"))
                        .or_else(|| in_home(".cache/huggingface/token"));
                    std::fs::read_to_string(file?).ok().map(|token| token.trim().to_owned())
                };
                let token = if *is_hub {
                    options.get("hf_token").or(bearer).or_else(|| variable("HF_TOKEN")).or_else(saved)
                } else {
                    bearer
                };
                (
                    layered::<object_store::ClientConfigKey>(vec![given]),
                    token.map_or(Identity::Anonymous, Identity::Bearer),
                )
            }
        };
        let skips_signature =
            pairs.iter().any(|(key, value)| key.ends_with("skip_signature") && is_on(Some(value.clone())));
        let identity = match (options.parsed("anonymous", "true or false")?, identity) {
            (Some(true), _) => Identity::Anonymous,
            (Some(false), Identity::Anonymous | Identity::Machine) => Identity::Configured,
            _ if skips_signature => Identity::Anonymous,
            (_, identity) => identity,
        };
        let seconds = |key: &str, default: f64| {
            let seconds = options.parsed(key, "a number of seconds")?.unwrap_or(default);
            Duration::try_from_secs_f64(seconds)
                .map_err(|_| Error::argument(format_args!("storage_options: {key} must be 0 or more")))
        };
        Ok(Self {
            service,
            pairs,
            identity,
            stall: seconds("stall_seconds", STALL_SECONDS)?,
            patience: seconds("retry_seconds", RETRY_SECONDS)?,
        })
    }

    /// Tells apart two stores that have a bucket of one name.
    pub fn server(&self) -> String {
        let is_address = |key: &str| ["endpoint", "base_url", "account_name"].iter().any(|end| key.ends_with(end));
        self.pairs.iter().filter(|(key, _)| is_address(key)).map(|(_, value)| value.as_str()).collect()
    }

    /// The last defence for a message that a library has made.
    pub fn without_secrets(&self, mut text: String) -> String {
        let mut secrets: Vec<&str> =
            self.pairs.iter().filter(|(key, _)| is_credential(key)).map(|(_, value)| value.as_str()).collect();
        if let Identity::Bearer(token) = &self.identity {
            secrets.push(token);
        }
        if let Service::Web { base, .. } = &self.service {
            secrets.extend(base.query().into_iter().chain(base.password()));
        }
        for secret in secrets.into_iter().filter(|secret| secret.len() > 4 && !std::path::Path::new(secret).exists()) {
            text = text.replace(secret, "…");
        }
        text
    }
}

/// A server of one's own has no metadata service beside it, so it is not looked for.
fn identity(
    pairs: &BTreeMap<String, String>,
    endpoint_key: &str,
    has_login: bool,
    no_probe_variable: &str,
) -> Identity {
    let names_a_service = pairs.keys().any(|key| key.contains("metadata_endpoint") || key.contains("msi_endpoint"));
    if has_login || pairs.keys().any(|key| is_credential(key)) {
        Identity::Configured
    } else if !names_a_service
        && (pairs.keys().any(|key| key.ends_with(endpoint_key)) || is_on(variable(no_probe_variable)))
    {
        Identity::Anonymous
    } else {
        Identity::Machine
    }
}

fn s3(options: &StorageOptions, given: Vec<(String, String)>) -> Result<(BTreeMap<String, String>, Identity)> {
    let profile = Profile::load(options.get("profile"))?;
    // These two would win over the keys that they stand in for, from whatever layer.
    let plain = |(key, value): (String, String)| {
        (key.replace("endpoint_url_s3", "endpoint").replace("default_region", "region"), value)
    };
    let mut variables = environment("AWS_");
    variables.sort_by_key(|(key, _)| (key != "aws_default_region", key.ends_with("_s3")));
    let (variables, given): (Vec<_>, Vec<_>) =
        (variables.into_iter().map(plain).collect(), given.into_iter().map(plain).collect());
    let is_chosen = options.pairs.contains_key("profile");
    let layers = if is_chosen {
        vec![variables, profile.pairs, given.clone()]
    } else {
        vec![profile.pairs, variables, given.clone()]
    };
    let mut pairs = layered::<AmazonS3ConfigKey>(layers);
    let overriding = if is_chosen { layered::<AmazonS3ConfigKey>(vec![given]) } else { pairs.clone() };
    if let Some(command) = profile.command.filter(|_| !overriding.keys().any(|key| is_credential(key))) {
        pairs.retain(|key, _| !is_credential(key));
        return Ok((pairs, Identity::Command(command)));
    }
    let identity = identity(&pairs, "aws_endpoint", false, "AWS_EC2_METADATA_DISABLED");
    Ok((pairs, identity))
}
