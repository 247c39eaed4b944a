//! `decode-fixed` and `decode-xml`.

use serde_json::json;

use super::to_json;

const LAYOUT: &str = r"lines = '^D', ends-at = '^T(?<rows>\d+)', columns = { id = '2-3', name = '4-9', amount = '10-' }";
const ORDERS: &str = r#"<?xml version="1.0"?>
<o:Orders xmlns:o="urn:o"><o:Order id="7"><Buyer>A &amp; B</Buyer>
  <Line><Sku>x</Sku><Ship><City><![CDATA[<Ulm>]]></City></Ship></Line><Line n="2"><Sku>y</Sku></Line>
</o:Order></o:Orders>"#;

#[test]
fn fixed_positions_count_characters_and_a_trailer_proves_the_end() {
    let text = "HEADER\r\nD01Jürgen  2.50\r\nD02Li     10\r\n";
    let rows = json!([{ "id": "01", "name": "Jürgen", "amount": "2.50" }, { "id": "02", "name": "Li", "amount": "10" }]);
    assert_eq!(to_json("decode-fixed", LAYOUT, format!("{text}T002\r\n")).records(), rows);
    to_json("decode-fixed", LAYOUT, text).once().ended("incomplete", &["ends-at"]);
    to_json("decode-fixed", LAYOUT, format!("{text}T003\n")).refuses(&["3", "2 rows"]);
    to_json("decode-fixed", "columns = { id = '5-2' }", "").once().exits(2).says(&["no range"]);
}

#[test]
fn no_fixed_record_is_lost_behind_a_trailer_or_for_want_of_line_ends() {
    let keys = "ends-at = '^T', columns = { id = '1-2', name = '3-' }";
    to_json("decode-fixed", keys, "01Li\n02Robert\nT2\n03Bob\n").refuses(&["a row follows"]);
    let keys = "columns = { id = '1-2', name = '3-5' }";
    to_json("decode-fixed", keys, "01abc02def03ghi").refuses(&["several records"]);
    assert_eq!(
        to_json("decode-fixed", keys, "01abc").records(),
        json!([{ "id": "01", "name": "abc" }])
    );
}

#[test]
fn xml_columns_are_found_or_picked() {
    let lines = json!([{ "Sku": "x", "Ship/City": "<Ulm>", "@n": null }, { "Sku": "y", "Ship/City": null, "@n": "2" }]);
    assert_eq!(to_json("decode-xml", "records = 'Order/Line'", ORDERS).records(), lines);
    let picked =
        "records = 'Line', columns = { order = '../@id', buyer = '../Buyer', sku = 'Sku' }";
    assert_eq!(
        to_json("decode-xml", picked, ORDERS).records()[1],
        json!({ "order": "7", "buyer": "A & B", "sku": "y" })
    );
    to_json("decode-xml", "records = 'Order'", ORDERS).refuses(&["Sku", "`records`"]);
}

#[test]
fn xml_obeys_its_encoding_expands_no_entity_and_may_be_cut() {
    let latin = b"<?xml version='1.0' encoding='ISO-8859-1'?><a><r><n>K\xf6ln</n></r></a>";
    assert_eq!(to_json("decode-xml", "records = 'r'", latin).records(), json!([{ "n": "Köln" }]));
    let entity = "<!DOCTYPE a [<!ENTITY e SYSTEM 'dropwright.toml'>]><a><r><n>&e;</n></r></a>";
    to_json("decode-xml", "records = 'r'", entity).refuses(&["&e;"]);
    for end in (30..ORDERS.len()).step_by(13) {
        to_json("decode-xml", "records = 'Line'", &ORDERS[..end]).once().ended("incomplete", &[]);
    }
    to_json("decode-xml", "records = 'r'", "<a>".repeat(1_000_000)).refuses(&["deep"]);
}
