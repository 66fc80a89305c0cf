//! The profiles in `~/.aws`, which object_store does not read.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use ini::{Ini, ParseOption};
use object_store::CredentialProvider;
use object_store::aws::AwsCredential;
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::storage::options::variable;
use crate::{Error, ErrorKind, Result};

const KEYS: [&str; 5] = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token", "region", "endpoint_url"];
const RENEW_BEFORE: TimeDelta = TimeDelta::minutes(5);

pub(super) struct Profile {
    pub pairs: Vec<(String, String)>,
    /// What prints its credentials, where it has no keys of its own.
    pub command: Option<Vec<String>>,
}

impl Profile {
    pub fn load(chosen: Option<String>) -> Result<Self> {
        let chosen = chosen.or_else(|| variable("AWS_PROFILE"));
        let name = chosen.as_deref().unwrap_or("default");
        let mut found: Option<HashMap<String, String>> = None;
        for (file_variable, file_name) in
            [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
        {
            let usual = || Some(std::env::home_dir()?.join(".aws").join(file_name));
            let Some(path) = variable(file_variable).map(PathBuf::from).or_else(usual).filter(|path| path.is_file())
            else {
                continue;
            };
            let file = Ini::load_from_file_opt(
                &path,
                ParseOption { enabled_quote: false, enabled_escape: false, ..ParseOption::default() },
            );
            let file = file.map_err(|error| Error::argument(error).at(path.display()))?;
            for section in
                [format!("profile {name}"), name.to_owned()].into_iter().filter_map(|title| file.section(Some(title)))
            {
                found
                    .get_or_insert_default()
                    .extend(section.iter().map(|(key, value)| (key.to_lowercase(), value.to_owned())));
            }
        }
        if found.is_none() && chosen.is_some() {
            return Err(Error::argument(format_args!(
                "the AWS profile '{name}' is in neither ~/.aws/config nor ~/.aws/credentials"
            )));
        }
        let mut found = found.unwrap_or_default();
        let needs_the_cli = found.keys().any(|key| key == "role_arn" || key.starts_with("sso_"));
        let command = match found.get("credential_process") {
            _ if needs_the_cli => {
                Some(vec!["aws", "configure", "export-credentials", "--format", "process", "--profile", name])
            }
            Some(line) => Some(vec!["sh", "-c", line]),
            None => None,
        };
        let command = command.map(|words| words.into_iter().map(str::to_owned).collect());
        found.retain(|key, _| KEYS.contains(&key.as_str()) && !(needs_the_cli && key.starts_with("aws_")));
        Ok(Self { pairs: found.into_iter().collect(), command })
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Printed {
    access_key_id: String,
    secret_access_key: String,
    session_token: Option<String>,
    expiration: Option<DateTime<Utc>>,
}

/// Runs a command for credentials, and again when they are about to expire.
pub(super) struct CommandCredentials {
    command: Vec<String>,
    latest: Mutex<Option<(Arc<AwsCredential>, DateTime<Utc>)>>,
}

impl CommandCredentials {
    pub fn new(command: Vec<String>) -> Self {
        Self { command, latest: Mutex::default() }
    }

    fn run(&self) -> Result<Printed> {
        let failed = |why: String| {
            Error::new(ErrorKind::Access, format_args!("the AWS profile's command gave no credentials: {why}"))
        };
        let output = Command::new(&self.command[0]).args(&self.command[1..]).stderr(Stdio::inherit()).output();
        let output = output.map_err(|error| failed(format!("{}: {error}", self.command[0])))?;
        // A parser's error could quote a secret.
        serde_json::from_slice(&output.stdout)
            .map_err(|_| failed(format!("it ended with {} and printed no such JSON", output.status)))
    }
}

impl std::fmt::Debug for CommandCredentials {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("CommandCredentials")
    }
}

#[async_trait]
impl CredentialProvider for CommandCredentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let mut latest = self.latest.lock().await;
        if let Some((credential, _)) = latest.as_ref().filter(|(_, renew_at)| Utc::now() < *renew_at) {
            return Ok(Arc::clone(credential));
        }
        let printed = tokio::task::block_in_place(|| self.run());
        let Printed { access_key_id: key_id, secret_access_key: secret_key, session_token: token, expiration } =
            printed.map_err(|error| object_store::Error::Generic { store: "S3", source: error.into() })?;
        let renew_at =
            expiration.map_or(DateTime::<Utc>::MAX_UTC, |end| end - RENEW_BEFORE.min((end - Utc::now()) / 2));
        Ok(Arc::clone(&latest.insert((Arc::new(AwsCredential { key_id, secret_key, token }), renew_at)).0))
    }
}
