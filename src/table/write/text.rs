//! Plain text: a template filled in for each record, with nothing added.

use std::sync::Arc;

use super::{Encoder, RowWriter};
use crate::{
    entry::{Head, RunValues, Values},
    fault::Result,
    pattern::Template,
    table::{Columns, Named, Row},
};

struct Text {
    template: Template,
    run: RunValues,
    head: Head,
}

pub fn encoder(template: &Template, values: Values<'_>, columns: Arc<Columns>) -> Result<Encoder> {
    columns.used_by(template, "template")?;
    let (run, head) = (values.run.clone(), values.head.clone());
    Ok(Encoder::new(columns, Text { template: template.clone(), run, head }))
}

impl RowWriter for Text {
    fn write(&self, columns: &Columns, row: &Row<'_>, out: &mut Vec<u8>) -> Result<()> {
        let record = Named(columns, row);
        let values = Values { record: Some(&record), ..Values::new(&self.run, &self.head) };
        let mut text = String::new();
        self.template.push_to(&values, &mut text)?;
        out.extend_from_slice(text.as_bytes());
        Ok(())
    }
}
