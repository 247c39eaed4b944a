//! `[locations]`: named folders, on this machine or on a server.

use std::{
    collections::BTreeMap,
    fmt,
    num::NonZero,
    path::{Path, PathBuf},
    sync::Arc,
};

use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{
    Deserialize, Deserializer,
    de::{self, value::MapAccessDeserializer},
};
use url::Url;

use super::{fixed_text, path};
use crate::{
    fs, pattern,
    setting::{self, AtKey, List, Mistake, Secrets, Span, Table},
    store::{
        Locations,
        remote::{Account, Bucket, BucketSettings, HostKeys, Location, Server, Sftp},
    },
};

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum LocationSettings {
    Folder(String),
    Server(Box<ServerSettings>),
}

/// A folder on an SFTP server, or in an S3 bucket.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct ServerSettings {
    /// `sftp://USER@HOST:PORT/absolute/path`, `sftp://USER@HOST/~/path` or `s3://BUCKET/prefix`.
    url: String,
    /// At most this many at once, for all rules. The default is 4.
    connections: Option<NonZero<u8>>,
    /// How long the server may be silent. The default is `"60s"`.
    timeout: Option<Span>,
    /// SFTP: it also answers keyboard-interactive.
    password: Option<String>,
    /// SFTP: a private key, as OpenSSH, PEM or PuTTY save it.
    key_file: Option<String>,
    /// SFTP: of `key-file`.
    passphrase: Option<String>,
    /// SFTP: the fingerprints that the server may have, as in `SHA256:…`.
    host_key: Option<List>,
    /// SFTP: instead of `host-key`. The default is `~/.ssh/known_hosts`.
    known_hosts: Option<String>,
    /// SFTP: allows SHA-1 key exchange, `ssh-rsa` and CBC.
    legacy_algorithms: Option<bool>,
    /// S3: the URL of a server other than AWS. Buckets are then addressed by path.
    endpoint: Option<String>,
    /// S3: the default is `AWS_REGION`, then `AWS_DEFAULT_REGION`, then `us-east-1`.
    region: Option<String>,
    /// S3: the default is `AWS_ACCESS_KEY_ID`.
    access_key_id: Option<String>,
    /// S3: the default is `AWS_SECRET_ACCESS_KEY`.
    secret_access_key: Option<String>,
}

/// Serde's `untagged` would hide which key of a table is wrong.
impl<'de> Deserialize<'de> for LocationSettings {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        struct Forms;
        impl<'de> de::Visitor<'de> for Forms {
            type Value = LocationSettings;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a folder, or a table with a `url`")
            }

            fn visit_str<E: de::Error>(self, folder: &str) -> Result<Self::Value, E> {
                Ok(LocationSettings::Folder(folder.to_owned()))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, keys: A) -> Result<Self::Value, A::Error> {
                Deserialize::deserialize(MapAccessDeserializer::new(keys))
                    .map(LocationSettings::Server)
            }
        }
        value.deserialize_any(Forms)
    }
}

/// The folder of each location. `top` is the table that holds `[locations]`.
pub fn folders(
    typed: &BTreeMap<String, LocationSettings>,
    top: &Table<'_>,
    base: &Path,
) -> Result<Locations, Mistake> {
    let mut folders =
        Locations::from([("tmp".into(), pattern::absolute(base, &std::env::temp_dir()))]);
    for (name, location) in typed {
        let folder = match location {
            LocationSettings::Folder(typed) => path(typed, base),
            LocationSettings::Server(server) => server.url().and_then(|url| root(&url)).at("url"),
        };
        folders.insert(name.clone(), folder.map_err(|mistake| locate(top, name, mistake))?);
    }
    Ok(folders)
}

/// The way to the server of each location that has one. This opens no connection.
pub fn servers<'a>(
    typed: &'a BTreeMap<String, LocationSettings>,
    top: &'a Table<'_>,
    base: &'a Path,
    secrets: &'a Secrets,
) -> impl Iterator<Item = Result<Arc<Location>, Mistake>> {
    let mut endpoints = BTreeMap::new();
    typed.iter().filter_map(move |(name, location)| {
        let LocationSettings::Server(settings) = location else { return None };
        let location = settings.compile(base, secrets).and_then(|location| {
            // A path names its bucket and not its endpoint.
            let server = fs::url::server(&location.root).map(Path::to_owned);
            if *endpoints.entry(server).or_insert(&settings.endpoint) != &settings.endpoint {
                let mistake = Mistake::new(
                    "another location has a bucket of this name at another `endpoint`",
                );
                return Err(mistake
                    .hint("give these rules a configuration of their own")
                    .key("url"));
            }
            Ok(Arc::new(location))
        });
        Some(location.map_err(|mistake| locate(top, name, mistake)))
    })
}

fn locate(top: &Table<'_>, name: &str, mistake: Mistake) -> Mistake {
    let all = top.clone().take_tables("locations").unwrap_or_default();
    let Some(value) = all.first().and_then(|all| all.keys.get(name)) else { return mistake };
    match Table::of(value.clone(), "a location") {
        Ok(table) => table.locate(mistake),
        Err(_) => mistake.bytes(value.span()),
    }
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

/// The location's folder, as [`fs::url`] spells it.
fn root(url: &Url) -> Result<PathBuf, Mistake> {
    let user = decoded(url.username());
    if user.contains('/') {
        return Err(Mistake::new("the user's name must not hold a `/`"));
    }
    let login = if user.is_empty() { user } else { user + "@" };
    let port =
        url.port().filter(|port| *port != 22).map(|port| format!(":{port}")).unwrap_or_default();
    let server = format!("{}://{login}{}{port}", url.scheme(), url.host_str().unwrap_or_default());
    Ok(pattern::absolute(server.as_ref(), format!("./{}", decoded(url.path())).as_ref()))
}

impl ServerSettings {
    /// No mistake quotes the URL, which may hold a password.
    fn url(&self) -> Result<Url, Mistake> {
        let forms = "write \"sftp://USER@HOST/path\" or \"s3://BUCKET/prefix\"";
        let url = Url::parse(&fixed_text(&self.url)?).ok().filter(Url::has_host);
        let url = url.ok_or_else(|| Mistake::new("this is not the URL of a folder").hint(forms))?;
        let problem = match (url.scheme(), url.username()) {
            _ if url.password().is_some() => {
                return Err(
                    Mistake::new("the URL holds a password").hint("move it to the key `password`")
                );
            }
            _ if url.query().or(url.fragment()).is_some() => {
                "write `%3F` for a `?` in a path, and `%23` for a `#`".into()
            }
            ("sftp", "") => "the URL names no user".into(),
            ("sftp", _) => return Ok(url),
            ("s3", "") if url.port().is_none() => return Ok(url),
            ("s3", _) => "an S3 URL names a bucket, and `endpoint` its server".into(),
            (other, _) => format!("`{other}://` is not supported"),
        };
        Err(Mistake::new(problem).hint(forms))
    }

    fn compile(&self, base: &Path, secrets: &Secrets) -> Result<Location, Mistake> {
        let url = self.url().at("url")?;
        let (root, is_sftp) = (root(&url).at("url")?, url.scheme() == "sftp");
        let of_sftp = [
            ("password", self.password.is_some()),
            ("key-file", self.key_file.is_some()),
            ("passphrase", self.passphrase.is_some()),
            ("host-key", self.host_key.is_some()),
            ("known-hosts", self.known_hosts.is_some()),
            ("legacy-algorithms", self.legacy_algorithms.is_some()),
        ];
        let of_s3 = [
            ("endpoint", self.endpoint.is_some()),
            ("region", self.region.is_some()),
            ("access-key-id", self.access_key_id.is_some()),
            ("secret-access-key", self.secret_access_key.is_some()),
        ];
        let foreign = if is_sftp { &of_s3[..] } else { &of_sftp };
        if let Some((key, _)) = foreign.iter().find(|(_, is_set)| *is_set) {
            let mistake = Mistake::new(format!("`{key}` means nothing for `{}://`", url.scheme()));
            return Err(mistake.hint("remove it").key(key));
        }
        let connections = self.connections.map_or(4, |count| count.get().into());
        let timeout = self.timeout.unwrap_or(Span::secs(60));
        if timeout.0.is_zero() {
            return Err(Mistake::new("`timeout` must be more than zero").key("timeout"));
        }
        let server: Box<dyn Server> = match is_sftp {
            true => {
                Box::new(Sftp::new(self.account(&url, &root, timeout, base, secrets)?, connections))
            }
            false => {
                let (bucket, credentials) = (self.bucket(&url)?, self.credentials(secrets)?);
                Box::new(Bucket::new(BucketSettings {
                    bucket,
                    credentials,
                    timeout: timeout.0,
                    connections,
                }))
            }
        };
        Ok(Location { root, server, connections })
    }

    fn account(
        &self,
        url: &Url,
        root: &Path,
        timeout: Span,
        base: &Path,
        secrets: &Secrets,
    ) -> Result<Account, Mistake> {
        let secret = |typed: &Option<String>| {
            typed.as_deref().map(|typed| secrets.expand(typed)).transpose()
        };
        let (password, passphrase) =
            (secret(&self.password).at("password")?, secret(&self.passphrase).at("passphrase")?);
        let key = self.key_file.as_deref().map(|typed| {
            let file = path(typed, base)?;
            let unreadable = |why: String| {
                Mistake::new(format!("cannot read the key in {}: {why}", file.display()))
            };
            let text = setting::read_text(&file).map_err(|error| unreadable(error.to_string()))?;
            let key =
                russh::keys::decode_secret_key(&text.replace('\r', ""), passphrase.as_deref());
            key.map(Arc::new).map_err(|error| {
                let doubt =
                    if passphrase.is_some() { ", so `passphrase` may be wrong" } else { "" };
                unreadable(format!("{error}{doubt}"))
                    .hint("give the private key, with its `passphrase` if it has one")
            })
        });
        if key.is_none() && password.is_none() {
            return Err(Mistake::new("there is no way to log in")
                .hint("set `key-file` or `password`")
                .key("url"));
        }
        Ok(Account {
            server: fs::url::server(root).unwrap_or(root).display().to_string(),
            host: url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(22),
            user: decoded(url.username()),
            password,
            key: key.transpose().at("key-file")?,
            host_keys: self.host_keys(base)?,
            allows_legacy: self.legacy_algorithms.unwrap_or(false),
            timeout: timeout.0,
        })
    }

    fn host_keys(&self, base: &Path) -> Result<HostKeys, Mistake> {
        // `ssh-keygen -l` prints the key's size before it, and a comment behind it.
        let fingerprint = |typed: &String| match fixed_text(typed)?
            .split_whitespace()
            .find(|word| word.starts_with("SHA256:"))
        {
            Some(word) => Ok(word.trim_end_matches('=').to_owned()),
            None => Err(Mistake::new("a fingerprint begins with `SHA256:`")
                .hint("`ssh-keygen -l -f FILE` prints it")),
        };
        match (&self.host_key, &self.known_hosts) {
            (Some(_), Some(_)) => Err(Mistake::new("`host-key` and `known-hosts` are both given")
                .hint("keep one of them")
                .key("known-hosts")),
            (Some(keys), None) => keys
                .0
                .iter()
                .map(fingerprint)
                .collect::<Result<_, _>>()
                .map(HostKeys::Fingerprints)
                .at("host-key"),
            (None, file) => path(file.as_deref().unwrap_or("~/.ssh/known_hosts"), base)
                .map(HostKeys::File)
                .at("known-hosts"),
        }
    }

    fn bucket(&self, url: &Url) -> Result<rusty_s3::Bucket, Mistake> {
        let setting = |typed: &Option<String>, variables: [&str; 2]| match typed {
            Some(typed) => fixed_text(typed).map(Some),
            None => Ok(variables
                .into_iter()
                .find(|name| is_set(name))
                .and_then(|name| std::env::var(name).ok())),
        };
        let region = setting(&self.region, ["AWS_REGION", "AWS_DEFAULT_REGION"]).at("region")?;
        let region = region.unwrap_or_else(|| "us-east-1".into());
        let endpoint =
            setting(&self.endpoint, ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"]).at("endpoint")?;
        let name = url.host_str().unwrap_or_default().to_owned();
        // AWS's certificate covers no bucket with a dot in its name.
        let by_path = endpoint.is_some() || name.contains('.');
        let style =
            if by_path { rusty_s3::UrlStyle::Path } else { rusty_s3::UrlStyle::VirtualHost };
        let endpoint = endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com"));
        let bucket = Url::parse(&endpoint)
            .ok()
            .and_then(|url| rusty_s3::Bucket::new(url, style, name, region).ok());
        bucket.ok_or_else(|| {
            Mistake::new("this is not the URL of an S3 server")
                .hint("write it like \"https://HOST:PORT\"")
                .key("endpoint")
        })
    }

    fn credentials(&self, secrets: &Secrets) -> Result<rusty_s3::Credentials, Mistake> {
        let read = |typed: &Option<String>, key: &'static str, variable: &str| match typed {
            Some(typed) => secrets.expand(typed).at(key),
            None if is_set(variable) => secrets.expand(&format!("${{env:{variable}}}")),
            None => Err(Mistake::new(format!("neither `{key}` nor `{variable}` is set"))
                .hint("set one of them")
                .key("url")),
        };
        let id = read(&self.access_key_id, "access-key-id", "AWS_ACCESS_KEY_ID")?;
        let secret = read(&self.secret_access_key, "secret-access-key", "AWS_SECRET_ACCESS_KEY")?;
        Ok(match self.access_key_id.is_none() && is_set("AWS_SESSION_TOKEN") {
            true => rusty_s3::Credentials::new_with_token(
                id,
                secret,
                secrets.expand("${env:AWS_SESSION_TOKEN}")?,
            ),
            false => rusty_s3::Credentials::new(id, secret),
        })
    }
}

fn is_set(variable: &str) -> bool {
    std::env::var_os(variable).is_some_and(|value| !value.is_empty())
}
