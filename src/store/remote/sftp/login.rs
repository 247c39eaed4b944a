//! Opens a connection: the algorithms, the host key, the login and the SFTP session.

use std::{sync::Arc, time::Duration};

use russh::{
    MethodKind, Preferred, cipher,
    client::{self, AuthResult, Config, Handle, KeyboardInteractiveAuthResponse as Dialogue},
    kex,
    keys::{Algorithm, HashAlg, PrivateKey, PrivateKeyWithHashAlg, PublicKey},
    mac,
};
use russh_sftp::{client::RawSftpSession, extensions};

use super::{
    connection::{Connection, POSIX_RENAME, State},
    host_keys::{Checker, HostKeys},
    window::WINDOW,
};
use crate::{
    fault::{Code, Fault},
    setting::Span,
    store::remote::pool::{LONGEST_IDLE, NoConnection},
};

/// Every server takes reads and writes of this size. Some say that they take more.
const USUAL_CHUNK: u64 = 32 << 10;
const LARGEST_CHUNK: u64 = 255 << 10;
/// `Connection::ask` limits silence. The library's own limit would also count the wait in its queue.
const NO_LIMIT_SECS: u64 = 365 * 24 * 3600;

/// Where and how to log in.
pub struct Account {
    /// `sftp://user@host`, for messages.
    pub server: String,
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<String>,
    pub key: Option<Arc<PrivateKey>>,
    pub host_keys: HostKeys,
    pub allows_legacy: bool,
    pub timeout: Duration,
}

pub async fn connect(account: &Account) -> Result<Connection, NoConnection> {
    let steps = async {
        let mut ssh = handshake(account).await?;
        if !log_in(account, &mut ssh).await.map_err(|error| account.away(error))? {
            let cause = format!("{} refuses the login", account.server);
            let remedy = "check the user, `password` and `key-file`, and reload; until then the \
                pause between logins grows to an hour, so that the account is not locked";
            return Err(NoConnection::Refused(Fault::new(Code::Unavailable, cause, remedy)));
        }
        start_sftp(account, ssh).await
    };
    let too_slow = |_| Err(account.away(format!("it was silent for {}", Span(account.timeout))));
    tokio::time::timeout(account.timeout, steps).await.unwrap_or_else(too_slow)
}

/// A server shows one of its host keys for each connection, and the trusted one may be another.
/// So each kind of key is asked for in turn.
async fn handshake(account: &Account) -> Result<Handle<Checker>, NoConnection> {
    let Account { server, host, port, host_keys, .. } = account;
    let trusted = host_keys.of(host, *port).map_err(NoConnection::Away)?;
    let rejected = Arc::<parking_lot::Mutex<Vec<PublicKey>>>::default();
    loop {
        let before = rejected.lock().clone();
        let mut config = Config::default();
        config.preferred = algorithms(account.allows_legacy, &before);
        config.window_size = 2 * WINDOW as u32;
        config.inactivity_timeout = Some(account.timeout.saturating_add(LONGEST_IDLE));
        config.nodelay = true;
        let checker = Checker { trusted: trusted.clone(), rejected: Arc::clone(&rejected) };
        let error = match client::connect(Arc::new(config), (&**host, *port), checker).await {
            Ok(ssh) => return Ok(ssh),
            Err(_) if rejected.lock().len() > before.len() && before.len() < 8 => continue,
            Err(error) => error,
        };
        return Err(match error {
            _ if !before.is_empty() => {
                NoConnection::Refused(host_keys.refusal(server, &before, !trusted.is_empty()))
            }
            russh::Error::NoCommonAlgo { theirs, .. } => {
                let cause = format!("{server} offers only the algorithms {}", theirs.join(", "));
                let remedy = match account.allows_legacy {
                    true => "ask its operator to allow newer ones",
                    false => {
                        "ask its operator to allow newer ones, or set `legacy-algorithms = true`"
                    }
                };
                NoConnection::Away(Fault::new(Code::Unavailable, cause, remedy))
            }
            error => account.away(error),
        });
    }
}

/// The algorithms to offer, without the kinds of the `rejected` host keys.
fn algorithms(allows_legacy: bool, rejected: &[PublicKey]) -> Preferred {
    let mut offer = Preferred::DEFAULT;
    let kex = offer.kex.to_mut();
    kex.extend([kex::ECDH_SHA2_NISTP256, kex::ECDH_SHA2_NISTP384, kex::ECDH_SHA2_NISTP521]);
    kex.extend([kex::DH_G16_SHA512, kex::DH_G18_SHA512]);
    // Processors have instructions for AES, which makes it the fastest.
    offer.cipher.to_mut().insert(0, cipher::AES_128_GCM);
    if allows_legacy {
        kex.extend([kex::DH_G14_SHA1, kex::DH_GEX_SHA1, kex::DH_G1_SHA1]);
        offer.cipher.to_mut().extend([
            cipher::AES_256_CBC,
            cipher::AES_192_CBC,
            cipher::AES_128_CBC,
        ]);
        offer.mac.to_mut().extend([mac::HMAC_SHA1_ETM, mac::HMAC_SHA1]);
    }
    offer.key.to_mut().retain(|kind| {
        let is_of_kind = |key: &PublicKey| match kind {
            Algorithm::Rsa { .. } => key.algorithm().is_rsa(),
            kind => key.algorithm() == *kind,
        };
        (allows_legacy || *kind != Algorithm::Rsa { hash: None })
            && !rejected.iter().any(is_of_kind)
    });
    offer
}

/// Tries the key and the password once each, in the order in which the server asks for them. Some
/// servers want both. Gives whether the server has accepted.
async fn log_in(account: &Account, ssh: &mut Handle<Checker>) -> Result<bool, russh::Error> {
    let user = &account.user;
    let (mut key, mut password) = (account.key.as_ref(), account.password.as_ref());
    let mut result = ssh.authenticate_none(user).await?;
    while let AuthResult::Failure { remaining_methods: methods, .. } = &result {
        let asks_for = |method| methods.contains(&method);
        result = if let Some(key) = key.take_if(|_| asks_for(MethodKind::PublicKey)) {
            let hash = match key.algorithm().is_rsa() {
                true => rsa_hash(account, ssh).await?,
                false => None,
            };
            ssh.authenticate_publickey(user, PrivateKeyWithHashAlg::new(Arc::clone(key), hash))
                .await?
        } else if let Some(password) = password.take_if(|_| asks_for(MethodKind::Password)) {
            ssh.authenticate_password(user, password).await?
        } else if let Some(password) =
            password.take_if(|_| asks_for(MethodKind::KeyboardInteractive))
        {
            answer_prompts(ssh, user, password).await?
        } else if methods.is_empty()
            && ssh.is_closed()
            && key.is_some() == account.key.is_some()
            && password.is_some() == account.password.is_some()
        {
            // The library reports a connection that ends as a failure. Nothing has been refused yet.
            return Err(russh::Error::Disconnect);
        } else {
            return Ok(false);
        };
    }
    Ok(true)
}

/// The hash for signing with an RSA key. `None` is SHA-1.
async fn rsa_hash(
    account: &Account,
    ssh: &Handle<Checker>,
) -> Result<Option<HashAlg>, russh::Error> {
    let best = ssh.best_supported_rsa_hash().await?.flatten();
    Ok(best.or((!account.allows_legacy).then_some(HashAlg::Sha256)))
}

/// Answers the first question with the password. A server that asks again has not accepted it.
async fn answer_prompts(
    ssh: &mut Handle<Checker>,
    user: &str,
    password: &str,
) -> Result<AuthResult, russh::Error> {
    let mut password = Some(password);
    let mut turn = ssh.authenticate_keyboard_interactive_start(user, None).await?;
    loop {
        let answers = match turn {
            Dialogue::Success => return Ok(AuthResult::Success),
            Dialogue::Failure { remaining_methods, partial_success } => {
                return Ok(AuthResult::Failure { remaining_methods, partial_success });
            }
            Dialogue::InfoRequest { prompts, .. } if prompts.is_empty() => Vec::new(),
            Dialogue::InfoRequest { prompts, .. } => match password.take() {
                Some(password) => vec![password.to_owned(); prompts.len()],
                None => {
                    let remaining_methods = russh::MethodSet::empty();
                    return Ok(AuthResult::Failure { remaining_methods, partial_success: false });
                }
            },
        };
        turn = ssh.authenticate_keyboard_interactive_respond(answers).await?;
    }
}

async fn start_sftp(account: &Account, ssh: Handle<Checker>) -> Result<Connection, NoConnection> {
    let channel = ssh.channel_open_session().await.map_err(|error| account.away(error))?;
    channel.request_subsystem(true, "sftp").await.map_err(|error| account.away(error))?;
    let sftp = RawSftpSession::new(channel.into_stream());
    sftp.set_timeout(NO_LIMIT_SECS);
    let version = sftp.init().await.map_err(|_| account.away("its SFTP service does not start"))?;
    let has = |extension: &str| version.extensions.contains_key(extension);
    let limits = if has(extensions::LIMITS) { sftp.limits().await.ok() } else { None };
    let chunk = limits.map_or(0, |limits| limits.max_read_len.min(limits.max_write_len));
    Ok(Connection {
        server: account.server.clone(),
        timeout: account.timeout,
        replaces_by_rename: has(POSIX_RENAME),
        can_flush: has(extensions::FSYNC),
        is_openssh: has("lsetstat@openssh.com"),
        chunk: if chunk == 0 { USUAL_CHUNK } else { chunk.min(LARGEST_CHUNK) },
        state: State::default(),
        ssh,
        sftp,
    })
}

impl Account {
    fn away(&self, why: impl std::fmt::Display) -> NoConnection {
        let cause = format!("cannot connect to {}: {why}", self.server);
        let remedy = "check the location's `url`, the server and the network";
        NoConnection::Away(Fault::new(Code::Unavailable, cause, remedy))
    }
}
