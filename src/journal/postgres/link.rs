//! One connection, driven by the thread that uses it, and what its errors mean.

use std::{collections::HashMap, error::Error as _, io, time::Duration};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{
    Client, Error, Statement,
    config::TargetSessionAttrs,
    error::{Severity, SqlState},
    types::Type,
};

use super::Address;
use crate::{
    fault::{Code, Fault},
    setting::Span,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a cut in the network may go unnoticed.
const SILENCE: Duration = Duration::from_secs(10);

pub struct Link {
    pub client: Client,
    /// By their text and the types of their parameters.
    statements: HashMap<(String, Vec<Type>), Statement>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

pub enum Trouble {
    /// The connection is lost, or there is none to be had. That may pass by itself.
    Away(String),
    /// The cause and its remedy.
    Refused(String, &'static str),
}

impl Link {
    /// `name` is what the server lists the connection as.
    pub fn open(address: &Address, name: &str) -> Result<Self, Trouble> {
        let remedy = "check `sslrootcert`, `sslcert` and `sslkey` in the URL";
        let tls = address.tls.connector().map_err(|why| Trouble::Refused(why, remedy))?;
        let mut config = address.config.clone();
        let each = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        config.connect_timeout(each).application_name(name).tcp_user_timeout(SILENCE);
        config.keepalives_idle(SILENCE / 2).keepalives_interval(Duration::from_secs(1));
        if config.get_hosts().len() > 1 {
            config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        }
        let runtime = Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|error| Trouble::Away(error.to_string()))?;
        let limit = each * (config.get_hosts().len() as u32 + 1);
        match wait(&runtime, limit, config.connect(tls)) {
            Ok((client, connection)) => {
                runtime.spawn(connection);
                Ok(Self { client, statements: HashMap::new(), runtime: Some(runtime) })
            }
            Err(trouble) => {
                // A lookup of the host's name may still hang.
                runtime.shutdown_background();
                Err(trouble)
            }
        }
    }

    pub fn wait<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Trouble> {
        wait(self.runtime.as_ref().expect("a link has its runtime"), limit, work)
    }

    pub fn prepare(
        &mut self,
        limit: Duration,
        sql: &str,
        types: Vec<Type>,
    ) -> Result<Statement, Trouble> {
        let key = (sql.to_owned(), types);
        if let Some(statement) = self.statements.get(&key) {
            return Ok(statement.clone());
        }
        let statement =
            self.wait(limit, self.client.prepare_typed(&sql.replace('?', "$"), &key.1))?;
        self.statements.insert(key, statement.clone());
        Ok(statement)
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

fn wait<T>(
    runtime: &Runtime,
    limit: Duration,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Trouble> {
    match runtime.block_on(async { tokio::time::timeout(limit, work).await }) {
        Ok(result) => result.map_err(|error| Trouble::of(&error)),
        Err(_) => Err(Trouble::Away(format!("it gave no answer within {}", Span(limit)))),
    }
}

impl Trouble {
    fn of(error: &Error) -> Self {
        let why = describe(error);
        let Some(refusal) = error.as_db_error() else {
            let system = error.source().and_then(|source| source.downcast_ref::<io::Error>());
            let is_tls = match system {
                Some(error) => error.get_ref().is_some_and(|inner| inner.is::<rustls::Error>()),
                None => why.contains("TLS"),
            };
            return match why {
                _ if is_tls => Self::Refused(
                    why,
                    "name the server's authority with `sslrootcert` in the URL, or choose another `sslmode`",
                ),
                _ if why.contains("password") => Self::Refused(why, "set PGPASSWORD"),
                _ => Self::Away(why),
            };
        };
        let remedy = match refusal.code() {
            code if code.code().starts_with("28") => {
                "check the user, PGPASSWORD and the server's pg_hba.conf"
            }
            &SqlState::INVALID_CATALOG_NAME => "create it with `createdb`",
            &SqlState::INSUFFICIENT_PRIVILEGE => "make this user the owner of the database",
            &SqlState::DUPLICATE_TABLE => "give dropwright a database or schema of its own",
            &SqlState::DISK_FULL => "free some space on the server",
            // The server was demoted, and the next connection may reach its successor.
            &SqlState::READ_ONLY_SQL_TRANSACTION => return Self::Away(why),
            _ if refusal.parsed_severity() != Some(Severity::Error) => return Self::Away(why),
            _ => "see the server's log",
        };
        Self::Refused(why, remedy)
    }

    pub fn fault(&self, address: &Address) -> Fault {
        let (verb, why, remedy) = match self {
            Self::Away(why) => {
                ("reach", why, "check that PostgreSQL runs there and can be reached")
            }
            Self::Refused(why, remedy) => ("use", why, *remedy),
        };
        Fault::new(
            Code::Unavailable,
            format!("cannot {verb} the journal at {address}: {why}"),
            remedy,
        )
    }
}

/// An error says only of what kind it is, and its source what happened.
pub fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
