//! The recipes in `config/`, each run from its input to its outputs.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use crate::{
    notify::email::{MailServer, subject},
    pack::members,
    pgp::Gpg,
    support::{Site, zip},
    tables::fetch::{Server, ok},
};

const PROJECT: &str = env!("CARGO_MANIFEST_DIR");

/// A site with the recipe as it is, except that inputs need not settle.
fn recipe(name: &str) -> Site {
    let text = fs::read_to_string(format!("{PROJECT}/config/{name}.toml")).unwrap();
    Site::new(&format!("{text}\n[defaults]\nsettle = '0s'\n"))
}

#[test]
fn the_cookbook_lists_every_recipe() {
    let page = fs::read_to_string(format!("{PROJECT}/docs/cookbook.md")).unwrap();
    for file in fs::read_dir(format!("{PROJECT}/config")).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let is_recipe =
            name.ends_with(".toml") && !["sample.toml", "starter.toml"].contains(&&*name);
        if is_recipe {
            assert!(page.contains(&format!("(../config/{name})")), "{name}");
            assert!(
                include_str!("cookbook.rs")
                    .contains(&format!("recipe({:?})", name.replace(".toml", "")))
            );
        }
    }
}

#[test]
fn partner_drop() {
    let sender = Site::pipeline("{ op = 'pack', password = 'new one' }");
    sender.write("in/a.csv", "1").once().succeeded();
    let archive = &sender.files("out")["a.zip"];

    let site = recipe("partner-drop");
    site.write("passwords/acme.txt", "old one\nnew one\n").write("passwords/beta.txt", "other\n");
    site.write("inbox/acme/Q1.zip", archive).once().succeeded();
    site.write("inbox/acme/again.zip", archive).once().ended("duplicate", &[]);
    site.write("inbox/beta/Q1.zip", archive).once().failed(&["password"]);
    site.write("inbox/new/Q1.zip", archive).once().ended("retrying", &["passwords/new.txt"]);
    site.assert_files("out", &[("acme/Q1/a.csv", "1")]);
    assert_eq!(site.names("failed"), ["beta/Q1.zip", "beta/Q1.zip.error.txt"]);
    assert_eq!((site.names("done").len(), site.names("results").len()), (2, 3));
}

#[test]
#[ignore = "needs aiosmtpd, openssl and faketime"]
fn many_partners() {
    let (site, server) = (recipe("many-partners"), MailServer::start("plain"));
    let own_server = format!("smtp://127.0.0.1:{}", server.port);
    let text = site.text("dropwright.toml").replace("password =", "# password =");
    let mut text = text.replace("smtp://drop@example.com@mail.example.com:587", &own_server);
    let (start, end) = (text.rfind("\n[[rule]]").unwrap(), text.rfind("[defaults]").unwrap());
    let last_partner = text[start..end].to_owned();
    let others: Vec<String> = (3..=30).map(|number| format!("p{number}")).collect();
    text.extend(others.iter().map(|name| last_partner.replace("globex", name)));
    site.write("dropwright.toml", text).sh("mkdir -p inbox/{acme,globex}");
    for name in &others {
        site.write(format!("inbox/{name}/a.zip"), zip(&[("a.csv", name)]));
    }

    // A Monday, on which Berlin is an hour ahead of UTC.
    assert_eq!(site.once_at("2025-03-03 05:00:00").ok().lines().len(), 28);
    assert_eq!(site.text("out/p30/a/a.csv"), "p30");
    let line = |mail: &Value| format!("{} {}", subject(mail), mail["to"][0].as_str().unwrap());
    let mails = || server.mails().iter().map(line).collect::<BTreeSet<_>>();
    site.once_at("2025-03-03 06:31:00").exits(1);
    let late = |rule: &str, to: &str| format!("dropwright: rule {rule} is overdue {to}");
    assert_eq!(mails(), [late("acme", "edi@acme.example"), late("acme", "ops@example.com")].into());
    site.once_at("2025-03-03 08:01:00").exits(1);
    assert!(mails().contains(&late("globex", "edi@globex.example")) && mails().len() == 4);
}

#[test]
fn targz_to_zip() {
    let site = recipe("targz-to-zip");
    site.write("a", "1").sh("mkdir inbox d; ln -s a link; tar -czf inbox/src-1.0.tar.gz a d link");
    site.once().succeeded();
    assert_eq!(members(&site, "out/src-1.0.zip"), ["a=1", "link=a", "d/="]);
    assert!(site.names("inbox").is_empty());
}

#[test]
fn split_export() {
    let site = recipe("split-export");
    let export = b"Branch;Status;Sum\nK\xf6ln;open;1,50\nBonn;cancelled;2\nBonn;paid;3\n";
    assert_eq!(site.write("inbox/export-7.csv", export).once().ok().stdout, "");
    site.write("inbox/export-7.csv.done", "").once().succeeded();
    site.assert_files(
        "out",
        &[
            ("Köln/export-7.csv", "\u{feff}Branch,Status,Sum\nKöln,open,\"1,50\"\n"),
            ("Bonn/export-7.csv", "\u{feff}Branch,Status,Sum\nBonn,paid,3\n"),
        ],
    );
    assert_eq!(site.names("done"), ["export-7.csv", "export-7.csv.done"]);
}

#[test]
fn csv_zip_to_xml_zip() {
    let site = recipe("csv-zip-to-xml-zip");
    site.write("inbox/a.zip", zip(&[("eu/o.csv", "Order No\n7\n"), ("readme", "")]))
        .once()
        .succeeded();
    let [member] = &members(&site, "out/a-xml.zip")[..] else { panic!("not one member") };
    let text: String = member.strip_prefix("eu/o.xml=").unwrap().lines().map(str::trim).collect();
    assert!(text.ends_with("<orders><order><Order_No>7</Order_No></order></orders>"), "{text}");
    site.write("inbox/b.zip", zip(&[("good.csv", "n\n1\n"), ("bad.csv", "n\n\"1\n")]));
    site.once().failed(&["bad.csv, line 2"]);
    assert_eq!(site.names("out"), ["a-xml.zip"]);
}

#[test]
fn convert_and_route() {
    let site = recipe("convert-and-route");
    let files = [("a.csv", "n\n1\n"), ("x/b.pdf", "2"), ("y/b.pdf", "3"), ("c.txt", "4")];
    site.write("inbox/Q1.zip", zip(&files)).once().succeeded();
    site.assert_files("import", &[("Q1/a.jsonl", "{\"n\":\"1\"}\n")]);
    site.assert_files("documents", &[("2024/b.pdf", "2"), ("2024/b (1).pdf", "3")]);
    site.assert_files("other", &[("Q1/c.txt", "4")]);
}

#[test]
fn daily_logs() {
    let site = recipe("daily-logs");
    for name in ["web1/a.log.1", "web1/a.log.2", "web1/a.log", "web2/a.log.1"] {
        site.write(format!("inbox/{name}"), name);
    }
    site.once().succeeded();
    assert_eq!(site.names("inbox"), ["web1/a.log"]);
    let archives = site.names("archive");
    assert_eq!(archives.len(), 2);
    site.run(&["unpack", &format!("archive/{}", archives[0]), "--target", "back"]).ok();
    site.assert_files("back", &[("a.log.1", "web1/a.log.1"), ("a.log.2", "web1/a.log.2")]);
}

#[test]
fn site_deploy() {
    let site = recipe("site-deploy");
    let first = [("index.html", "1"), ("old.html", "1")];
    site.write("inbox/1.zip", zip(&first)).once().succeeded();
    site.write("inbox/2.zip", zip(&[("dist/index.html", "2")])).once().succeeded();
    site.write("inbox/3.zip", "no archive").once().failed(&[]);
    site.write("inbox/4.zip", zip(&[("README", "4")])).once().failed(&["index.html"]);
    site.assert_files("www", &[("site/index.html", "2")]);
    site.run(&["retry", "--as-new", "1"]).ok();
    site.assert_files("www/site", &first);
}

#[test]
fn hot_folders() {
    let site = recipe("hot-folders");
    let job = [("job/flyer.pdf", "1"), ("job/logo.TIF", "2"), ("notes.txt", "3")];
    site.write("inbox/acme/spring.zip", zip(&job)).once().succeeded();
    site.assert_files("hot", &[("pdf/acme-flyer.pdf", "1"), ("images/acme-logo.TIF", "2")]);
    site.assert_files("other", &[("acme/spring/notes.txt", "3")]);
    assert!(site.text("inbox/acme/reports/spring.zip.txt").contains("It was delivered"));
    site.write("inbox/acme/summer.zip", "no archive").once().failed(&[]);
    assert!(site.text("inbox/acme/reports/summer.zip.txt").contains("not accepted"));
}

#[test]
fn repack_in_place() {
    let site = recipe("repack-in-place");
    site.write("archive/2019/a.zip", zip(&[("d/a", "1")])).write("archive/2020/x/bad.zip", "text");
    site.run(&["--once", "--results", "migration.csv"]).exits(1);
    assert_eq!(site.names("archive"), ["2019/a.tar.zst", "2020/x/bad.zip"]);
    let table = site.text("migration.csv");
    assert!(table.contains("created") && table.contains("failed"), "{table}");
    site.run(&["unpack", "archive/2019/a.tar.zst", "--target", "back"]).ok();
    site.assert_files("back", &[("d/a", "1")]);
}

#[test]
#[ignore = "needs gpg"]
fn decrypt() {
    let site = recipe("decrypt");
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    site.write("pay.csv", "1").write("a.zip", zip(&[("d/b", "2")])).write("secrets/pgp", "pw\n");
    gpg.sh("for file in pay.csv a.zip; do g -r acme -u bank -o inbox/$file.gpg -se $file; done
        g -r acme -o inbox/unsigned.csv.gpg -e pay.csv");
    site.once().exits(1);
    site.assert_files("out", &[("pay.csv", "1"), ("d/b", "2")]);
    assert!(site.text("failed/unsigned.csv.gpg.error.txt").contains("not signed"));
}

#[test]
#[ignore = "needs GnuPG"]
fn encrypt() {
    let site = recipe("encrypt");
    let gpg = Gpg::with_keys(&site, "gpg", "ed25519", "cv25519");
    site.write("inbox/pay.xml", "1").write("secrets/pgp", "pw\n").once().succeeded();
    assert_eq!(gpg.read_signed_by_acme("out/pay.xml.pgp"), "1");
}

#[test]
fn urls_to_zip() {
    let (site, server) = (recipe("urls-to-zip"), Server::new(|path, _| ok(path)));
    site.write(
        "dropwright.toml",
        site.text("dropwright.toml").replace("files.example.com", "127.0.0.1"),
    );
    let list = r#"{"files": [{"url": "@/17", "path": "docs/offer.pdf"}, {"url": "@/a.png"}]}"#;
    site.write("inbox/order-7.json", list.replace('@', &server.url)).once().succeeded();
    assert_eq!(members(&site, "out/order-7.zip"), ["docs/offer.pdf=/17", "a.png=/a.png"]);
}

const STATEMENT: &str =
    "day;payee;amount\n01.03.2025;Bakery;-2,50\n02.03.2025;Acme;1.900,00\nTotal;2;1.897,50\n";

#[test]
fn release_folders() {
    let (site, archive) = (recipe("release-folders"), zip(&[("film.mkv", "pictures")]));
    let parts = [("film.zip.001", &archive[..40]), ("film.zip.002", &archive[40..])];
    let sums =
        parts.map(|(name, bytes)| format!("{name} {:08X}\n", crc32fast::hash(bytes))).concat();
    site.write("inbox/Film/film.sfv", sums)
        .write("inbox/Film/Sample/s.mkv", "")
        .write("inbox/Film/film.nfo", "");
    site.write("inbox/Film/film.zip.001", parts[0].1).once().ended("incomplete", &["film.zip.002"]);
    site.write("inbox/Film/film.zip.002", parts[1].1).once().succeeded();
    site.assert_files("out", &[("Film/film.mkv", "pictures")]);
    assert!(!site.exists("inbox/Film"));
}

#[test]
fn instrument() {
    let site = recipe("instrument");
    site.write("inbox/run1/raw/a.dat", "1").write("inbox/run1/log", "2").once().did_nothing();
    site.write("dropwright.toml", site.text("dropwright.toml").replace("10m", "0s"))
        .once()
        .succeeded();
    site.run(&["unpack", "archive/run1.tar.zst", "--target", "back"]).ok();
    assert_eq!(site.sh("cd back; sha256sum -c SHA256SUMS"), "run1/log: OK\nrun1/raw/a.dat: OK\n");
    assert!(!site.exists("inbox/run1"));
}

#[test]
fn monthly_logs() {
    let site = recipe("monthly-logs");
    site.write("inbox/today.log", "0");
    for (name, day) in [("web/a.log", 1), ("b.log", 2), ("c.log", 40)] {
        site.write(format!("inbox/{name}"), "1").date(&format!("inbox/{name}"), day * 86_400);
        let outcome = site.run(&["--once", "--quiet"]).ok();
        assert_eq!(outcome.stdout + &outcome.stderr, "");
    }
    assert_eq!(members(&site, "archive/1970-01.zip"), ["web/a.log=1", "b.log=1"]);
    assert_eq!((site.names("archive").len(), site.sh("ls inbox")), (2, "today.log\n".into()));
}

#[test]
fn partner_layouts() {
    let site = recipe("partner-layouts");
    site.write(
        "inbox/acme/a.csv",
        "Order No,Date,Total\nA1,03/01/2025,\"$1,234.50\"\nA2,03/02/2025,none\n",
    );
    site.write(
        "inbox/berg/a.csv",
        "Bestellungen\n\nDatum;Bestellnr;Betrag;Notiz\n1.3.2025;A1;1.234,50 €;eilig\n",
    );
    site.write("inbox/corvus/a.tsv", "ref\tordered\tnet\nA1\t01/03/25\t1234.5\n").once().ok();
    let tables: BTreeSet<_> = site
        .files("out")
        .into_values()
        .map(|bytes| String::from_utf8(bytes).unwrap().replace('\r', ""))
        .collect();
    assert_eq!(
        (site.names("out").len(), Vec::from_iter(tables)),
        (3, vec!["id,day,amount\nA1,2025-03-01,1234.50\n".to_owned()])
    );
    assert!(site.text("rejects/acme/a.csv").contains("A2"));
}

#[test]
fn bank_statement() {
    let site = recipe("bank-statement");
    site.write("inbox/a.csv", STATEMENT).once().succeeded();
    site.write("inbox/b.csv", STATEMENT.replace("-2,50", "-3,50")).once().failed(&["1896.50"]);
    assert_eq!(site.names("out"), ["a.xlsx"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn price_list() {
    let (site, server) = (recipe("price-list"), crate::cluster::Server::start());
    let mut book = rust_xlsxwriter::Workbook::new();
    book.add_worksheet()
        .write_row(0, 0, ["SKU", "Price"])
        .unwrap()
        .write(1, 0, "x")
        .unwrap()
        .write(1, 1, 2.5)
        .unwrap();
    site.write("secrets/warehouse", server.url())
        .write("inbox/a.xlsx", book.save_to_buffer().unwrap())
        .once()
        .succeeded();
    assert_eq!(server.sql("SELECT * FROM prices"), "x|2.50");
}

#[test]
fn invoices() {
    let site = recipe("invoices");
    site.write("inbox/7.pdf", "1").once().did_nothing();
    site.write("inbox/7.xml", "2").once().succeeded();
    site.assert_files("out", &[("7/7.pdf", "1"), ("7/7.xml", "2")]);
    assert!(site.names("inbox").is_empty());
}

#[test]
fn payments() {
    let site = recipe("payments");
    for (time, (name, text)) in (1..).zip([("c", "1"), ("b", "1"), ("a", "2")]) {
        site.write(format!("inbox/{name}.xml"), text).date(&format!("inbox/{name}.xml"), time);
    }
    site.once().ok();
    site.assert_files("out", &[("PAY001041.xml", "1"), ("PAY001042.xml", "2")]);
}

#[test]
#[ignore = "needs root, servers and GnuPG"]
fn bank_to_lake() {
    crate::faults::isolated(|| {
        let (bank, lake) = (crate::remote::Server::openssh("", ""), crate::remote::Server::minio());
        let site = recipe("bank-to-lake");
        let text = site.text("dropwright.toml");
        let own = format!(
            "bank = {{ {} }}\nlake = {{ {} }}\n",
            bank.keys_for(bank.port),
            lake.keys_for(lake.port)
        );
        site.write(
            "dropwright.toml",
            text.replace(
                &text[text.find("bank = ").unwrap()..text.find("[[rule]]").unwrap()],
                &own,
            ),
        );
        let gpg = Gpg::with_keys(&site, "gpg", "RSA", "RSA");
        site.write("a.zip", zip(&[("march.csv", STATEMENT)])).write("secrets/pgp", "pw\n");
        gpg.sh("g -r acme -u bank -o a.zip.pgp -se a.zip");
        bank.put("a.zip.pgp", fs::read(site.path("a.zip.pgp")).unwrap());
        site.once().succeeded();
        let files = Vec::from_iter(lake.files(""));
        assert!(
            matches!(&files[..], [(name, bytes)] if name.ends_with("/march.parquet") && bytes.starts_with("PAR1"))
        );
        assert_eq!(Vec::from_iter(bank.files("").into_keys()), ["done/a.zip.pgp"]);
    });
}
