//! A PostgreSQL server on loopback, which lives as long as one test.

use std::{fs, net::TcpListener, process::Command};

use crate::support::{Outcome, Site};

pub struct Server {
    home: Site,
    pub port: u16,
}

impl Server {
    /// It trusts the user `dw`, who owns the database `postgres`.
    pub fn start() -> Self {
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let server = Self { home: Site::empty(), port };
        if rustix::process::geteuid().is_root() {
            server.home.sh("chown postgres .");
        }
        server.sh(&format!(
            "initdb --no-sync --auth trust --username dw --encoding UTF8 --locale C.UTF-8 data
            printf '%s\\n' port={port} listen_addresses=\\'127.0.0.1\\' \\
                unix_socket_directories=\\'\\' >> data/postgresql.conf"
        ));
        server.up();
        server
    }

    /// Runs a script as the server's user, beside its folder `data`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        Outcome::of(&mut self.shell(script)).ok().stdout
    }

    fn shell(&self, script: &str) -> Command {
        // PostgreSQL refuses to run as root.
        let mut command = self.home.program("setpriv");
        if rustix::process::geteuid().is_root() {
            command.args(["--reuid=postgres", "--regid=postgres", "--init-groups"]);
        }
        let script = format!("PATH=$(pg_config --bindir):$PATH\n{script}");
        command.args(["bash", "-euc", &script]);
        command
    }

    pub fn up(&self) {
        self.sh("pg_ctl start --pgdata data --log log");
    }

    /// Ends it as a crash would, without a checkpoint.
    pub fn down(&self) {
        self.sh("pg_ctl stop --pgdata data --mode immediate");
    }

    pub fn url(&self) -> String {
        format!("postgres://dw@127.0.0.1:{}/postgres", self.port)
    }

    pub fn file(&self, name: &str) -> Vec<u8> {
        fs::read(self.home.path(name)).unwrap()
    }

    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        psql(&self.url(), sql)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.shell("pg_ctl stop --pgdata data --mode immediate").output();
    }
}

#[track_caller]
pub fn psql(url: &str, sql: &str) -> String {
    let mut psql = Command::new("psql");
    Outcome::of(psql.args(["-XAtq", url, "-c", sql])).ok().stdout.trim().to_owned()
}
