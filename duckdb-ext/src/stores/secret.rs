//! From a secret of DuckDB's, as `duckdb_secrets()` prints it, to storage options.

use std::collections::BTreeMap;

use ferrosql_dataset::{Error, ErrorKind, Result};

pub type Pairs = BTreeMap<String, String>;

const GOOGLE_ENDPOINT: &str = "storage.googleapis.com";
const AMAZON_ENDPOINT: &str = "s3.amazonaws.com";

/// It has no `Debug`, and no error shows one of its values.
pub(super) struct Secret(Pairs);

impl Secret {
    /// DuckDB joins `key=value` with semicolons, and escapes none.
    pub fn parse(text: &str) -> Self {
        let mut fields: Vec<(String, String)> = Vec::new();
        for part in text.split(';') {
            let (key, value) = part.split_once('=').unwrap_or((part, ""));
            let is_word = key.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
            let is_field = (is_word && part.contains('=')) || part == "scope";
            match fields.last_mut() {
                Some((_, earlier)) if !is_field => *earlier += &format!(";{part}"),
                _ => fields.push((key.to_owned(), value.to_owned())),
            }
        }
        Self(fields.into_iter().filter(|(_, value)| !value.is_empty()).collect())
    }

    fn get(&self, key: &str) -> Option<&str> {
        self.0.get(key).map(String::as_str)
    }

    /// The length of its longest scope that covers the dataset at `url`.
    pub fn fit(&self, url: &str) -> Option<usize> {
        let types: &[&str] = match url.split_once("://")?.0 {
            "s3" | "s3a" => &["s3", "r2", "aws"],
            "gs" | "gcs" => &["gcs"],
            "az" | "abfs" | "abfss" => &["azure"],
            "hf" => &["huggingface"],
            "http" | "https" => &["http"],
            _ => &[],
        };
        let folder = format!("{url}/");
        let covers = |scope: &&str| {
            // A scope of `https://host` must not cover `https://host.example`.
            let is_host = scope.split_once("://").is_some_and(|(_, rest)| !rest.is_empty() && !rest.contains('/'));
            folder.strip_prefix(scope).is_some_and(|rest| !is_host || rest.starts_with('/'))
        };
        let longest = self.get("scope").unwrap_or_default().split(',').filter(covers).map(str::len).max();
        longest.filter(|_| self.get("type").is_some_and(|own| types.contains(&own)))
    }

    pub fn options(&self, url: &str) -> Result<Pairs> {
        let options = match self.get("type") {
            Some("azure") => self.for_azure(),
            Some("huggingface") => Ok(self.renamed(&[("token", "hf_token")])),
            Some("http") => self.for_the_web(),
            Some("gcs") if self.get("bearer_token").is_some() => Ok(self.for_google()),
            _ => Ok(self.for_s3(url)),
        };
        // What DuckDB hides comes as this word.
        let is_hidden = |(key, value): (&String, &String)| value == "redacted" && key != "refresh_info";
        let why = "DuckDB hides its values; connect with config={'allow_unredacted_secrets': True} (duckdb \
                   -unredacted), or drop the secret and use the environment or storage_options";
        let options = if self.0.iter().any(is_hidden) { Err(Error::new(ErrorKind::Access, why)) } else { options };
        let name = self.get("name").unwrap_or_default();
        options.map_err(|error| error.at(format_args!("the secret '{name}' covers this URL, but cannot be used")))
    }

    fn renamed(&self, names: &[(&str, &str)]) -> Pairs {
        let pair = |(theirs, ours): &(&str, &str)| Some(((*ours).to_owned(), self.get(theirs)?.to_owned()));
        names.iter().filter_map(pair).collect()
    }

    fn endpoint_at(&self, host: &str) -> (String, String) {
        let scheme = if self.get("use_ssl") == Some("false") { "http" } else { "https" };
        pair("endpoint", if host.contains("://") { host.to_owned() } else { format!("{scheme}://{host}") })
    }

    fn for_s3(&self, url: &str) -> Pairs {
        let mut options = self.renamed(&[
            ("key_id", "access_key_id"),
            ("secret", "secret_access_key"),
            ("session_token", "session_token"),
            ("region", "region"),
            ("requester_pays", "request_payer"),
            ("kms_key_id", "aws_sse_kms_key_id"),
        ]);
        // The environment's credentials are not for a server that a secret names.
        options.extend(self.get("key_id").is_none().then(|| pair("anonymous", "true")));
        options.extend(self.get("kms_key_id").map(|_| pair("aws_server_side_encryption", "aws:kms")));
        let is_google = self.get("type") == Some("gcs");
        options.extend(is_google.then(|| pair("gcs_as_s3", "true")));
        match self.get("endpoint").or(is_google.then_some(GOOGLE_ENDPOINT)) {
            None | Some(AMAZON_ENDPOINT) => {}
            Some(host) if self.get("url_style") == Some("vhost") => {
                let bucket = url.split('/').nth(2).unwrap_or_default();
                options.extend([self.endpoint_at(&format!("{bucket}.{host}"))]);
                options.extend([pair("virtual_hosted_style_request", "true")]);
            }
            Some(host) => options.extend([self.endpoint_at(host)]),
        }
        options
    }

    fn for_google(&self) -> Pairs {
        let mut options = self.renamed(&[("bearer_token", "bearer_token")]);
        options.extend(self.get("endpoint").map(|host| self.endpoint_at(host)));
        options
    }

    fn for_azure(&self) -> Result<Pairs> {
        self.refuse("client_certificate_path", "a certificate is not supported; give CLIENT_SECRET")?;
        let mut options = self.renamed(&[
            ("connection_string", "connection_string"),
            ("account_name", "account_name"),
            ("tenant_id", "tenant_id"),
            ("client_id", "client_id"),
            ("client_secret", "client_secret"),
            ("access_token", "bearer_token"),
        ]);
        let is_public = self.get("provider") == Some("config") && self.get("connection_string").is_none();
        options.extend(is_public.then(|| pair("anonymous", "true")));
        let host = self.get("account_name").zip(self.get("endpoint"));
        options.extend(host.map(|(account, suffix)| self.endpoint_at(&format!("{account}.{suffix}"))));
        Ok(options)
    }

    fn for_the_web(&self) -> Result<Pairs> {
        self.refuse("http_proxy", "a proxy is taken only from HTTPS_PROXY, HTTP_PROXY or storage_options")?;
        let mut options = self.renamed(&[("bearer_token", "bearer_token")]);
        options.extend((self.get("verify_ssl") == Some("false")).then(|| pair("allow_invalid_certificates", "true")));
        let headers = self.get("extra_http_headers").unwrap_or("{}").replace('\'', "");
        let header = headers.trim_matches(['{', '}']).split_once("=Bearer ");
        match header.filter(|(name, token)| name.eq_ignore_ascii_case("authorization") && !token.contains(", ")) {
            Some((_, token)) => options.extend([pair("bearer_token", token)]),
            None if headers == "{}" => {}
            None => self.refuse("extra_http_headers", "no header but a bearer token is sent; give BEARER_TOKEN")?,
        }
        Ok(options)
    }

    fn refuse(&self, key: &str, why: &str) -> Result<()> {
        self.get(key).map_or(Ok(()), |_| Err(Error::new(ErrorKind::Unsupported, why)))
    }
}

fn pair(key: &str, value: impl Into<String>) -> (String, String) {
    (key.to_owned(), value.into())
}
