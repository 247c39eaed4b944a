use super::with_csv;

const ORDERS: &str = "Order No,Status,Note\n1,open,a\n2,HELD,test\n3,done,c\n4,held,d/e\n";

#[track_caller]
fn mapped(maps: &str) -> String {
    let site = with_csv(ORDERS, &format!("{maps}, {{ op = 'encode', format = 'csv' }}"));
    site.once().succeeded();
    site.text("out/a.csv")
}

#[test]
fn chooses_then_adds_then_picks_in_the_order_typed() {
    let map = "{ op = 'map', columns = { z = 'ORDER NO', from = 'source', a = 'n' },
        add = { source = '${input_name}', n = '${row_number:2}-${column:source}' },
        where = { status = '{open,held}', note = '*' }, where-not = { Note = ['x', 'te*'] } }";
    assert_eq!(mapped(map), "z,from,a\n1,a.csv,01-a.csv\n4,a.csv,04-a.csv\n");
}

#[test]
fn maps_follow_each_other() {
    let maps = "{ op = 'map', add = { note = '<${column:Note}>' }, columns = ['Note', 'Status'] },
        { op = 'map', where = { Note = '<a>' } }";
    assert_eq!(mapped(maps), "Note,Status\n<a>,open\n");
    assert_eq!(mapped("{ op = 'map', where = { Note = 'none' } }"), "Order No,Status,Note\n");
}

#[test]
fn a_missing_column_is_named_with_those_that_exist() {
    for key in ["where = { State = 'x' }", "add = { a = '${column:State}' }", "columns = 'State'"] {
        let steps = format!("{{ op = 'map', {key} }}, {{ op = 'encode', format = 'csv' }}");
        with_csv(ORDERS, &steps).refuses(&["a.csv", "no column `State`", "`Status`"]);
    }
}
