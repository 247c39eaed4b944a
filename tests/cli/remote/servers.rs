//! Real SFTP and S3 servers. Each test has a network namespace of its own, so their ports are fixed.

use std::{collections::BTreeMap, fs, net::TcpStream};

use crate::support::{Agent, Site};

pub const PASSWORD: &str = "made-up-Password-1";

/// A server with one folder, which the configuration knows as the location `far`.
pub struct Server {
    pub port: u16,
    /// Its own files, and the folder `root` that it serves.
    pub home: Site,
    /// The keys of the location, with `PORT` for the port to connect to.
    keys: String,
    pub is_s3: bool,
    pub keeps_times: bool,
    _process: Agent,
}

impl Server {
    /// `options` are those of `internal-sftp`, and `more` are further lines of its configuration.
    pub fn openssh(options: &str, more: &str) -> Self {
        let home = with_keys();
        let at = home.path("").display().to_string();
        home.write(
            "sshd_config",
            format!(
                "{more}\nListenAddress 127.0.0.1:2222\nHostKey {at}/host\nHostKey {at}/host-rsa\nPidFile none
                AuthorizedKeysFile {at}/id.pub\nStrictModes no\nSubsystem sftp internal-sftp {options}"
            ),
        );
        home.sh("mount -t tmpfs tmpfs /run; mkdir /run/sshd");
        let process = home.spawn(home.program("/usr/sbin/sshd").args([
            "-De",
            "-f",
            &format!("{at}/sshd_config"),
        ]));
        let keys = format!(
            "url = 'sftp://root@127.0.0.1:PORT{at}/root', key-file = '{at}/id', {}",
            host_keys(&home)
        );
        Self {
            keeps_times: !options.contains("fsetstat"),
            ..Self::started(home, process, 2222, keys, false)
        }
    }

    /// It takes a password, and shows the folder as `/`.
    pub fn proftpd() -> Self {
        let home = with_keys();
        let at = home.path("").display().to_string();
        home.sh(&format!(
            "chmod 755 .; chown 4242 root; umask 077
            echo \"acme:$(openssl passwd -6 {PASSWORD}):4242:4242::{at}/root:/bin/sh\" > users"
        ));
        home.write(
            "proftpd.conf",
            format!(
                "LoadModule mod_sftp.c\nServerType standalone\nDefaultAddress 127.0.0.1\nSocketBindTight on\nPort 2222
                UseIPv6 off\nUseReverseDNS off\nPidFile {at}/pid\nScoreboardFile {at}/scores\nDelayTable none\nWtmpLog off
                AuthOrder mod_auth_file.c\nAuthUserFile {at}/users\nRequireValidShell off\nDefaultRoot ~\nAllowOverwrite on
                SFTPEngine on\nSFTPHostKey {at}/host-rsa"
            ),
        );
        let process = home.spawn(home.program("/usr/sbin/proftpd").args([
            "-n",
            "-c",
            &format!("{at}/proftpd.conf"),
        ]));
        let keys = format!(
            "url = 'sftp://acme@127.0.0.1:PORT/', password = '{PASSWORD}', {}",
            host_keys(&home)
        );
        Self::started(home, process, 2222, keys, false)
    }

    pub fn minio() -> Self {
        let home = with_loopback();
        let mut minio = home.program("minio");
        minio
            .args(["server", "data", "--address", "127.0.0.1:9000", "--quiet"])
            .env("HOME", home.path(""));
        minio.envs([("MINIO_ROOT_USER", "tester"), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        let process = home.spawn(minio.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]));
        Self::s3(home, process, 9000)
    }

    pub fn seaweedfs() -> Self {
        let home = with_loopback();
        let mut weed = home.program("weed");
        weed.args(
            "server -s3 -ip=127.0.0.1 -dir=. -master.telemetry=false -master.volumeSizeLimitMB=64"
                .split(' '),
        );
        weed.envs([("AWS_ACCESS_KEY_ID", "tester"), ("AWS_SECRET_ACCESS_KEY", PASSWORD)]);
        let process = home.spawn(weed.env("AWS_EC2_METADATA_DISABLED", "true"));
        Self::s3(home, process, 8333)
    }

    fn s3(home: Site, process: Agent, port: u16) -> Self {
        let login = format!("access-key-id = 'tester', secret-access-key = '{PASSWORD}'");
        let keys = format!("url = 's3://bucket/root', endpoint = 'http://127.0.0.1:PORT', {login}");
        let server = Self::started(home, process, port, keys, true);
        server.home.until("the bucket takes files", || {
            server.try_curl("-X PUT", "");
            server.try_curl("-X PUT --data-binary 1", "/probe").is_some()
        });
        server
    }

    fn started(home: Site, process: Agent, port: u16, keys: String, is_s3: bool) -> Self {
        home.until("the server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { port, home, keys, is_s3, keeps_times: true, _process: process }
    }

    /// A site with one rule, as [`Site::rule`] makes it.
    pub fn site(&self, keys: &str) -> Site {
        self.site_through(self.port, "", keys)
    }

    /// `more` are further keys of the location, each behind a comma.
    pub fn site_through(&self, port: u16, more: &str, keys: &str) -> Site {
        let site = Site::rule(keys);
        site.set_at_top(&format!("locations.far = {{ {}{more} }}", self.keys_for(port)));
        site
    }

    pub fn keys_for(&self, port: u16) -> String {
        self.keys.replace("PORT", &port.to_string())
    }

    pub fn put(&self, path: &str, content: impl AsRef<[u8]>) {
        if self.is_s3 {
            self.home.write("body", content);
            self.curl("-X PUT --data-binary @body", &format!("/root/{}", encoded(path)));
        } else {
            self.home.write(format!("root/{path}"), content).sh("chown -R --reference=root root");
        }
    }

    pub fn remove(&self, path: &str) {
        match self.is_s3 {
            true => drop(self.curl("-X DELETE", &format!("/root/{}", encoded(path)))),
            false => fs::remove_file(self.home.path("root").join(path)).unwrap(),
        }
    }

    /// Every file below a folder, hidden ones too, with its content.
    pub fn files(&self, folder: &str) -> BTreeMap<String, String> {
        if !self.is_s3 {
            let files = self.home.files(&format!("root/{folder}")).into_iter();
            return files
                .map(|(name, bytes)| (name, String::from_utf8_lossy(&bytes).into()))
                .collect();
        }
        let keys = elements(&self.curl("", "?list-type=2"), "Key").into_iter();
        let file = |key: String| {
            let name = key.strip_prefix("root/")?.strip_prefix(folder)?.trim_start_matches('/');
            Some((name.to_owned(), self.curl("", &format!("/{}", encoded(&key)))))
        };
        keys.filter_map(file).collect()
    }

    #[track_caller]
    pub fn assert_files(&self, folder: &str, expected: &[(&str, &str)]) {
        let expected = expected.iter().map(|&(name, text)| (name.to_owned(), text.to_owned()));
        assert_eq!(self.files(folder), expected.collect());
    }

    /// Does what a cleaner of temporary files or a lifecycle rule would. Gives how much it has removed.
    pub fn remove_uploads(&self) -> usize {
        if !self.is_s3 {
            return self
                .home
                .leftovers()
                .iter()
                .filter(|file| fs::remove_file(file).is_ok())
                .count();
        }
        let listing = self.curl("", "?uploads=");
        let uploads = elements(&listing, "Key").into_iter().zip(elements(&listing, "UploadId"));
        uploads
            .filter_map(|(key, id)| {
                self.try_curl("-X DELETE", &format!("/{}?uploadId={id}", encoded(&key)))
            })
            .count()
    }

    pub fn abort_upload(&self, path: &str, id: &str) {
        self.curl("-X DELETE", &format!("/root/{path}?uploadId={id}"));
    }

    /// Removes the parts of all uploads from MinIO's disk.
    pub fn remove_parts(&self) {
        let pattern = "*/.minio.sys/multipart/*/part.*";
        self.home.program("find").args([".", "-path", pattern, "-delete"]).status().unwrap();
    }

    #[track_caller]
    fn curl(&self, options: &str, path: &str) -> String {
        self.try_curl(options, path).unwrap_or_else(|| panic!("curl {options} {path} has failed"))
    }

    fn try_curl(&self, options: &str, path: &str) -> Option<String> {
        let mut curl = self.home.program("curl");
        curl.args("-sf --noproxy * --aws-sigv4 aws:amz:us-east-1:s3 -H x-amz-content-sha256:UNSIGNED-PAYLOAD".split(' '));
        curl.args(["-u", &format!("tester:{PASSWORD}"), "-H", "content-type: text/plain"])
            .args(options.split_whitespace());
        let output =
            curl.arg(format!("http://127.0.0.1:{}/bucket{path}", self.port)).output().unwrap();
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into())
    }
}

fn with_loopback() -> Site {
    let home = Site::empty();
    home.sh("ip link set lo up; mkdir root");
    home
}

fn with_keys() -> Site {
    let home = with_loopback();
    home.sh("for key in id host; do ssh-keygen -q -N '' -t ed25519 -f $key; done
        ssh-keygen -q -N '' -t rsa -b 2048 -m PEM -f host-rsa");
    home
}

fn host_keys(home: &Site) -> String {
    let fingerprints = home.sh("for key in host host-rsa; do ssh-keygen -l -f $key.pub; done");
    format!("host-key = {:?}", fingerprints.lines().collect::<Vec<_>>())
}

fn encoded(path: &str) -> String {
    path.replace(' ', "%20").replace('(', "%28").replace(')', "%29")
}

fn elements(xml: &str, name: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(xml).unwrap();
    let named = document.descendants().filter(|node| node.tag_name().name() == name);
    named.map(|node| node.text().unwrap_or_default().to_owned()).collect()
}
