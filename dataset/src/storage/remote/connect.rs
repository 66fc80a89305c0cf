//! From settings to one of object_store's clients.

use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsCredential, resolve_bucket_region};
use object_store::azure::{AzureCredential, MicrosoftAzureBuilder};
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder};
use object_store::http::HttpBuilder;
use object_store::{
    ClientOptions, CredentialProvider, HeaderMap, HeaderValue, ObjectStore, Result, RetryConfig,
    StaticCredentialProvider,
};

use super::address::Service;
use super::aws_profile::CommandCredentials;
use super::pace::Pace;
use super::settings::{Identity, Settings};
use super::transport::Connector;

/// Outside a cloud, the metadata address does not answer at all.
const PROBE_TIME: Duration = Duration::from_secs(2);

async fn answers<T>(credentials: &Arc<dyn CredentialProvider<Credential = T>>) -> bool {
    tokio::time::timeout(PROBE_TIME, credentials.get_credential()).await.is_ok_and(|credential| credential.is_ok())
}

/// Also returns whether it goes without credentials.
pub(super) async fn connect(settings: &Settings, pace: &Arc<Pace>) -> Result<(Arc<dyn ObjectStore>, bool)> {
    // Our transport times out and retries by itself. What is left to object_store is an error in a 200 reply.
    let options = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
    let retry = RetryConfig { max_retries: 3, ..RetryConfig::default() };
    let connector = Connector { stall: settings.stall, patience: settings.patience, pace: Arc::clone(pace) };
    let identity = &settings.identity;

    // The three builders have these methods in common, but no trait.
    macro_rules! configured {
        ($builder:expr, $options:expr) => {{
            let mut builder = $builder.with_client_options($options).with_retry(retry).with_http_connector(connector);
            for (key, value) in &settings.pairs {
                builder = builder.with_config(key.parse()?, value);
            }
            builder
        }};
    }
    macro_rules! built {
        ($builder:expr, $nobody:expr) => {{
            let is_anonymous = match identity {
                Identity::Machine => !answers($builder.clone().build()?.credentials()).await,
                other => other == &Identity::Anonymous,
            };
            // Some of object_store's requests want credentials even where signatures are skipped, and without any they
            // would ask the metadata service.
            let builder = match is_anonymous {
                true => $builder
                    .with_skip_signature(true)
                    .with_credentials(Arc::new(StaticCredentialProvider::new($nobody))),
                false => $builder,
            };
            (Arc::new(builder.build()?), is_anonymous)
        }};
    }
    Ok(match &settings.service {
        Service::S3 { bucket } => {
            let mut builder = configured!(AmazonS3Builder::new(), options.clone()).with_bucket_name(bucket);
            if [AmazonS3ConfigKey::Region, AmazonS3ConfigKey::Endpoint]
                .iter()
                .all(|key| builder.get_config_value(key).is_none())
                && let Ok(region) = resolve_bucket_region(bucket, &options.with_timeout(settings.stall)).await
            {
                builder = builder.with_region(region);
            }
            if let Identity::Command(command) = identity {
                builder = builder.with_credentials(Arc::new(CommandCredentials::new(command.clone())));
            }
            built!(builder, AwsCredential { key_id: String::new(), secret_key: String::new(), token: None })
        }
        Service::Gcs { bucket } => {
            let mut builder = configured!(GoogleCloudStorageBuilder::new(), options.clone()).with_bucket_name(bucket);
            if let Identity::Bearer(token) = identity {
                builder = builder
                    .with_credentials(Arc::new(StaticCredentialProvider::new(GcpCredential { bearer: token.clone() })));
            }
            built!(builder, GcpCredential { bearer: String::new() })
        }
        Service::Azure { container, .. } => {
            let builder = configured!(MicrosoftAzureBuilder::new(), options.clone()).with_container_name(container);
            built!(builder, AzureCredential::SASToken(Vec::new()))
        }
        Service::Web { base, .. } => {
            let (mut base, mut headers) = (base.clone(), HeaderMap::new());
            if let Some(mut value) = authorization(&base, identity) {
                value.set_sensitive(true);
                headers.insert("authorization", value);
            }
            let is_anonymous = headers.is_empty() && base.query().is_none();
            let _ = (base.set_username(""), base.set_password(None));
            (
                Arc::new(
                    configured!(HttpBuilder::new(), options.with_default_headers(headers)).with_url(base).build()?,
                ),
                is_anonymous,
            )
        }
    })
}

fn authorization(url: &url::Url, identity: &Identity) -> Option<HeaderValue> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let value = match identity {
        _ if !url.username().is_empty() => {
            let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
            format!(
                "Basic {}",
                BASE64_STANDARD.encode(percent_encoding::percent_decode_str(&login).collect::<Vec<u8>>())
            )
        }
        Identity::Bearer(token) => format!("Bearer {token}"),
        _ => return None,
    };
    HeaderValue::try_from(value).ok()
}
