//! What the errors of the driver mean for the caller.

use std::{error::Error as _, fmt::Display, io};

use tokio_postgres::{
    Error,
    error::{Severity, SqlState},
};

use crate::fault::{Code, Fault};

/// Why a connection could not be made, or a statement not be run. The two kinds differ in whether
/// a new connection may succeed without anybody changing something.
pub enum Trouble {
    /// The connection is lost, or there is none to be had. That may pass by itself.
    Away(String),
    /// The server or the TLS handshake said no. Holds the cause and its remedy.
    Refused(String, &'static str),
}

impl Trouble {
    pub fn of(error: &Error) -> Self {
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

    /// `subject` completes "cannot reach …", as in "the journal at db:5432/files".
    pub fn fault(&self, subject: impl Display) -> Fault {
        let (verb, why, remedy) = match self {
            Self::Away(why) => {
                ("reach", why, "check that PostgreSQL runs there and can be reached")
            }
            Self::Refused(why, remedy) => ("use", why, *remedy),
        };
        Fault::new(Code::Unavailable, format!("cannot {verb} {subject}: {why}"), remedy)
    }
}

/// The text of an error. The driver's own says only of what kind it is, so its source is added.
pub fn describe(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().to_owned(),
        (None, Some(source)) => format!("{error}: {source}"),
        (None, None) => error.to_string(),
    }
}
