//! Puts the rows of one table into their files, in order.

use std::{collections::HashMap, sync::Arc};

use super::{
    files::Files,
    plan::{Lookup, Pieces, Plan},
};
use crate::{
    entry::Sink,
    fault::{Code, Fault, Result},
    table::{Columns, Consumer, Row},
};

pub struct Writer<'a, 'r> {
    plan: Arc<Plan>,
    files: &'a mut Files<'r>,
    next: &'a mut dyn Sink,
    /// The first file that this table began.
    first: usize,
    has_rows: bool,
    /// The formulas that were escaped.
    escaped: u64,
    file_of: Lookup,
    series_of: Lookup,
    /// For the files of earlier entries: where each of their columns is in this entry's rows.
    orders: HashMap<usize, Option<Arc<[usize]>>>,
    spare: Vec<Pieces>,
    is_scattered: bool,
}

impl<'a, 'r> Writer<'a, 'r> {
    pub fn new(plan: Arc<Plan>, files: &'a mut Files<'r>, next: &'a mut dyn Sink) -> Self {
        let (file_of, series_of, orders, spare) = Default::default();
        let first = files.begin_table();
        let escaped = plan.encoder.escaped_names;
        let (has_rows, is_scattered) = (false, false);
        Self {
            plan,
            files,
            next,
            first,
            has_rows,
            escaped,
            file_of,
            series_of,
            orders,
            spare,
            is_scattered,
        }
    }

    /// Gives the number of formulas that were escaped.
    pub fn finish(self) -> Result<u64> {
        if let Some(name) = self.plan.name_without_rows().filter(|_| !self.has_rows) {
            self.files.find(name?, &self.plan)?;
        }
        Ok(self.escaped)
    }

    /// Parts are counted for each name that is left when `${part}` is set aside.
    fn number_part(&mut self, row: &mut Row<'_>, rows_per_file: u64) -> Result<()> {
        row.part = 0;
        let series = self.series_of.slot(&self.plan, row, |name| Ok(self.files.series(name)))?;
        row.part = self.files.count_row(series) / rows_per_file + 1;
        Ok(())
    }

    /// `None` if rows go into the file as they are.
    fn order_in(&mut self, file: usize) -> Result<Option<Arc<[usize]>>> {
        if file >= self.first || !self.plan.encoder.positional {
            return Ok(None);
        }
        let theirs = self.files.get(file)?;
        // The files of one entry share their columns, and keep them for as long as this is asked.
        let identity = Arc::as_ptr(&theirs.encoder.columns) as usize;
        if let Some(order) = self.orders.get(&identity) {
            return Ok(order.clone());
        }
        let order =
            order(&self.plan.encoder.columns, &theirs.encoder.columns).map_err(|column| {
                let (name, first) = (&theirs.name.path, &theirs.source.path);
                let cause =
                    format!("{name} has no column {column}, for it has the header of {first}");
                let remedy = "pick the same `columns` of all files in a `map` step, or put \
                          `${entry_stem}` or `${sheet}` in `name`";
                Fault::new(Code::Clash, cause, remedy)
            })?;
        self.orders.insert(identity, order.clone());
        Ok(order)
    }

    /// Whether every piece can be appended to its file as it is.
    fn fits(&mut self, batch: &Pieces) -> bool {
        let mut new = 0;
        for piece in batch.used.iter().map(|index| &batch.pieces[*index]) {
            let Some(file) = self.files.position(&piece.name) else {
                new += 1;
                continue;
            };
            let has_room = |rows| self.plan.encoder.holds(rows + piece.rows);
            if !self
                .files
                .get(file)
                .is_ok_and(|file| has_room(file.rows) && file.name == piece.name)
                || !matches!(self.order_in(file), Ok(None))
            {
                return false;
            }
        }
        self.files.allows(new).is_ok()
    }
}

impl Consumer for Writer<'_, '_> {
    type Batch = Pieces;

    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        self.has_rows = true;
        if let Some(rows_per_file) = self.plan.rows_per_file {
            self.number_part(row, rows_per_file)?;
        }
        let file = self.file_of.slot(&self.plan, row, |name| self.files.find(name, &self.plan))?;
        let order = self.order_in(file)?;
        if let Some(order) = &order {
            row.pick(order);
        }
        let rows = self.files.append(file, 1, |file| {
            let encoder = if order.is_some() { &file.encoder } else { &self.plan.encoder };
            self.escaped += encoder.append(row, file.rows, &mut file.buffer)?;
            Ok(())
        })?;
        let is_whole = self.plan.names_each_row || Some(rows) == self.plan.rows_per_file;
        match is_whole && !self.files.holds_all {
            true => self.files.pass_on(file, self.next),
            false => Ok(()),
        }
    }

    fn batch(&mut self) -> Option<Pieces> {
        let new = || Pieces::new(Arc::clone(&self.plan));
        (!self.plan.is_sequential && !self.is_scattered)
            .then(|| self.spare.pop().unwrap_or_else(new))
    }

    fn adopt(&mut self, batch: Pieces, _: u64) -> Result<bool> {
        if !self.fits(&batch) {
            return Ok(false);
        }
        for piece in batch.used.iter().map(|index| &batch.pieces[*index]) {
            let file = self.files.find(piece.name.clone(), &self.plan)?;
            self.files.append_rows(file, piece.rows, &piece.bytes)?;
            self.has_rows = true;
        }
        self.escaped += batch.escaped;
        self.is_scattered |= batch.is_scattered();
        self.spare.extend(batch.emptied());
        Ok(true)
    }
}

/// Where each of `theirs` is among `ours`, unless that is its own place; or one of ours that they lack.
fn order(ours: &Columns, theirs: &Columns) -> Result<Option<Arc<[usize]>>, String> {
    let mut order = vec![usize::MAX; theirs.len()];
    for (index, name) in ours.names().iter().enumerate() {
        let free = theirs.position(name).filter(|place| order[*place] == usize::MAX);
        order[free.ok_or_else(|| ours.shown(index))?] = index;
    }
    Ok((!order.iter().copied().eq(0..theirs.len())).then(|| order.into()))
}
