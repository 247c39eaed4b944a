//! `load`, read back with `psql`. `faults/each_write.rs` has its crashes.

use crate::{cluster::Server, support::Site};

fn site(server: &Server, keys: &str) -> Site {
    Site::new(&format!(
        "[[rule]]\nname = 'r'\ninput = 'in/*'\nsettle = '0s'\npipeline = [{{ op = 'decode-csv' }},
        {{ op = 'validate', columns = {{ id = 'integer', price = {{ type = 'decimal', scale = 2, optional = true }} }} }},
        {{ op = 'load', url = '{}', {keys} }}]",
        server.url()
    ))
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rows_are_appended_once_and_stay_text() {
    let server = Server::start();
    let site = site(&server, "table = 'Or\"ders', create = true");
    site.write("in/a.csv", "id,price,\"note; --\"\n1,2.5,\"a\tb\\N\n'); DROP\"\n2,,\n");
    site.run(&["--dry-run"]).ok();
    assert_eq!(server.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"), "0");
    let run = site.once().succeeded();
    assert_eq!(
        server.sql(r#"SELECT *, pg_typeof(id) FROM "Or""ders" ORDER BY id"#),
        "1|2.50|a\tb\\N\n'); DROP|bigint\n2|||bigint"
    );
    let id = run["run_id"].as_str().unwrap();
    site.run(&["retry", id]).exits(1).says(&["--force"]);
    site.run(&["retry", "--force", id]).ok();
    assert_eq!(server.sql(r#"SELECT count(*) FROM "Or""ders""#), "4");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_refused_row_fails_the_run_and_trouble_of_the_server_does_not() {
    let server = Server::start();
    let site = site(&server, "table = 'sales.orders'");
    site.write("in/a.csv", "ID,Price\n1,1\n2,-1\n").once().ended("retrying", &["sales.orders"]);
    server.sql(
        "CREATE SCHEMA sales; CREATE TABLE sales.orders (id int, price numeric CHECK (price > 0))",
    );
    site.once().failed(&["line 3", "check constraint"]);
    assert_eq!(server.sql("SELECT count(*) FROM sales.orders"), "0");
    server.down();
    site.write("in/b.csv", "id,price\n3,1\n").once().ended("retrying", &[]);
    server.up();
    site.once().succeeded();
    assert_eq!(server.sql("SELECT id FROM sales.orders"), "3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_earlier_input_never_undoes_a_later_one() {
    let server = Server::start();
    for (mode, expected) in
        [("'replace'", "2|20.00\n3|30.00"), ("'upsert', key = ['id']", "1|1.00\n2|20.00\n3|30.00")]
    {
        server.sql("DROP TABLE IF EXISTS prices");
        let site = site(&server, &format!("table = 'prices', create = true, mode = {mode}"));
        site.write("in/a.csv", "id,price\n1,1\n2,2\n").once().succeeded();
        site.write("in/b.csv", "id,price\n2,20\n3,30\n").once().succeeded();
        site.write("in/c.csv", "id,price\n").once().ok();
        site.run(&["retry", "1"]).ok();
        assert_eq!(server.sql("SELECT id, price FROM prices ORDER BY id"), expected);
    }
}
