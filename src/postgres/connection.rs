//! One connection, driven by the thread that uses it.

use std::{collections::HashMap, time::Duration};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::{Client, Error, Statement, config::TargetSessionAttrs, types::Type};

use super::{address::Address, trouble::Trouble};
use crate::setting::Span;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// How long a cut in the network may go unnoticed.
const SILENCE: Duration = Duration::from_secs(10);

/// Overrides what the server or the role may have set. Without `synchronous_commit`, a server that
/// crashes forgets commits that it has confirmed; a stricter level, for a standby, is kept. Callers
/// limit their own waits, so the server must not cancel a long statement.
const SESSION: &str = "SET statement_timeout = 0;
    SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'transaction_timeout';
    SELECT set_config(name, CASE setting WHEN 'off' THEN 'on' ELSE setting END, false)
        FROM pg_settings WHERE name = 'synchronous_commit'";

/// A connection for blocking code, on which every commit is durable.
///
/// The driver is asynchronous, so each connection has a small runtime of its own and no thread.
/// Make a future with `client`, and hand it to [`Self::wait`], which runs it to its end.
pub struct Connection {
    pub client: Client,
    /// Prepared statements, by their text and the types of their parameters.
    statements: HashMap<(String, Vec<Type>), Statement>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

impl Connection {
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
        let connect = async {
            let (client, connection) = config.connect(tls).await?;
            tokio::spawn(connection);
            client.batch_execute(SESSION).await.map(|()| client)
        };
        match wait(&runtime, limit, connect) {
            Ok(client) => Ok(Self { client, statements: HashMap::new(), runtime: Some(runtime) }),
            Err(trouble) => {
                // A lookup of the host's name may still hang.
                runtime.shutdown_background();
                Err(trouble)
            }
        }
    }

    /// Runs `work`, and gives up after `limit`. After [`Trouble::Away`], drop the connection.
    pub fn wait<T>(
        &self,
        limit: Duration,
        work: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Trouble> {
        wait(self.runtime.as_ref().expect("a connection has its runtime"), limit, work)
    }

    /// Prepares a statement, unless this connection has done so before. Parameters are `?1`, `?2`.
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

impl Drop for Connection {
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
