//! A `decode-*` step, the steps that change its records and the one that takes them, as one step
//! from files to files.

use std::sync::Arc;

use super::{
    Context, Stage, Step, TableSample, Trace, Yielded,
    chain::{Account, Chain, ROW_COUNT, Tally, Transform},
    decode::{Decoder, Rows, Table, Take},
    validate::Validate,
};
use crate::{
    entry::{Body, Head},
    fault::Result,
    setting::Mistake,
    store::Target,
    table::{Batch, Consumer, EntryValues, Row, excerpt},
};

pub struct Records {
    pub reading: Reading,
    pub ending: Box<dyn Ending>,
}

pub struct Reading {
    pub decoder: Decoder,
    pub transforms: Vec<Transform>,
}

/// A step that takes records, such as `encode`. Its stage gets entries, and reads them with `reading`.
pub trait Ending: Send + Sync {
    fn start<'r>(&'r self, reading: &'r Reading, run: &'r dyn Context) -> Box<dyn Stage + 'r>;

    fn yields_files(&self) -> bool {
        true
    }

    /// As [`Step::needs_order`].
    fn needs_order(&self) -> bool {
        false
    }
}

/// A table as the step that takes its records sees it: after every `map` and `validate`.
pub struct Opened<'a> {
    pub chain: Arc<Chain>,
    rows: Rows<'a>,
    run: &'a dyn Context,
}

/// Sends rows through the chain, and those that are left to a consumer.
struct Flow<'a, C> {
    chain: &'a Arc<Chain>,
    account: Account<'a>,
    consumer: &'a mut C,
    sample: Option<TableSample>,
}

/// The same for the rows of one chunk, on another thread.
struct FlowBatch<B> {
    chain: Arc<Chain>,
    tally: Tally,
    batch: B,
}

/// A consumer that takes no batches.
struct OneByOne<'a>(Take<'a>);

impl Step for Records {
    fn start<'r>(&'r self, run: &'r dyn Context) -> Box<dyn Stage + 'r> {
        self.ending.start(&self.reading, run)
    }

    fn ends_entries(&self) -> bool {
        !self.ending.yields_files()
    }

    fn needs_order(&self) -> bool {
        self.ending.needs_order()
    }

    fn rejects(&self) -> Vec<&Target> {
        self.reading.validates().filter_map(|validate| validate.rejects.as_ref()).collect()
    }
}

impl Reading {
    fn validates(&self) -> impl Iterator<Item = &Validate> {
        self.transforms.iter().filter_map(|transform| match transform {
            Transform::Validate(validate) => Some(&**validate),
            Transform::Map(_) => None,
        })
    }

    /// The control totals that are sums of columns.
    fn sums(&self) -> Vec<String> {
        self.decoder.control_totals().into_iter().filter(|name| name != ROW_COUNT).collect()
    }

    /// Refuses a control total that nothing would check.
    pub fn check_sums(&self) -> Result<(), Mistake> {
        let is_summed =
            |name: &String| self.validates().any(|step| step.summed_column(name).is_some());
        let Some(name) = self.sums().into_iter().find(|name| !is_summed(name)) else {
            return Ok(());
        };
        let mistake = Mistake::new(format!("the group `{name}` is the sum of no column"));
        let hint = "give a `validate` step an integer or decimal column of that name, or take the name off the group";
        Err(mistake.hint(hint).key("ends-at"))
    }

    /// Hands over each table of an entry. One without a single column is skipped.
    pub fn tables(
        &self,
        head: &Head,
        body: Body<'_>,
        run: &dyn Context,
        take: &mut dyn FnMut(Opened<'_>) -> Result<()>,
    ) -> Result<()> {
        self.decoder.tables(head, body, run, &mut |Table { head, columns, rows }| {
            if columns.is_empty() {
                let sheet =
                    head.sheet.as_ref().map(|sheet| format!("its sheet `{}`", excerpt(sheet)));
                run.skip(&head, &format!("{} holds no records", sheet.as_deref().unwrap_or("it")));
                return Ok(());
            }
            let values = EntryValues { run: run.values().clone(), head };
            let chain = Arc::new(Chain::new(&self.transforms, columns, self.sums(), values)?);
            take(Opened { chain, rows, run })
        })
    }
}

impl Opened<'_> {
    /// Reads the rows, checks the control totals, and notes the counts in the result table.
    pub fn feed(self, consumer: &mut impl Consumer) -> Result<()> {
        let (chain, run) = (Arc::clone(&self.chain), self.run);
        self.read(consumer)?.iter().for_each(|note| run.note(&chain.values.head, note));
        Ok(())
    }

    /// As [`Self::feed`], but gives the notes to a step that lists the table itself.
    pub fn read(self, consumer: &mut impl Consumer) -> Result<Vec<String>> {
        let Self { chain, rows, run } = self;
        let step = run.trace().map(Trace::current);
        let sample = step.map(|_| chain.sample());
        let mut flow =
            Flow { chain: &chain, account: Account::new(&chain, run)?, consumer, sample };
        let summary = rows.feed(&mut flow);
        if let Some(((trace, step), sample)) = run.trace().zip(step).zip(flow.sample) {
            trace.add(step, Yielded::Table(sample));
        }
        flow.account.finish(summary?)
    }

    pub fn each(self, take: Take<'_>) -> Result<()> {
        self.feed(&mut OneByOne(take))
    }

    pub fn read_each(self, take: Take<'_>) -> Result<Vec<String>> {
        self.read(&mut OneByOne(take))
    }
}

impl<C: Consumer> Consumer for Flow<'_, C> {
    type Batch = FlowBatch<C::Batch>;

    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        if !self.account.apply(row)? {
            return Ok(());
        }
        self.sample.iter_mut().for_each(|sample| sample.add(row));
        self.consumer.take(row)
    }

    fn batch(&mut self) -> Option<Self::Batch> {
        if self.chain.needs_order() || self.sample.is_some() {
            return None;
        }
        let batch = self.consumer.batch()?;
        Some(FlowBatch { chain: Arc::clone(self.chain), tally: self.chain.tally(), batch })
    }

    fn adopt(&mut self, FlowBatch { tally, batch, .. }: Self::Batch, line: u64) -> Result<bool> {
        let is_adopted = self.account.has_failed() || self.consumer.adopt(batch, line)?;
        if is_adopted {
            self.account.add(tally, line)?;
        }
        Ok(is_adopted)
    }
}

impl<B: Batch> Batch for FlowBatch<B> {
    #[inline]
    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        if self.chain.apply(row, &mut self.tally)? { self.batch.take(row) } else { Ok(()) }
    }

    fn is_full(&self) -> bool {
        self.batch.is_full() || self.tally.is_full()
    }
}

enum NoBatch {}

impl Batch for NoBatch {
    fn take(&mut self, _: &mut Row<'_>) -> Result<()> {
        match *self {}
    }

    fn is_full(&self) -> bool {
        match *self {}
    }
}

impl Consumer for OneByOne<'_> {
    type Batch = NoBatch;

    fn take(&mut self, row: &mut Row<'_>) -> Result<()> {
        self.0(row)
    }

    fn batch(&mut self) -> Option<NoBatch> {
        None
    }

    fn adopt(&mut self, batch: NoBatch, _: u64) -> Result<bool> {
        match batch {}
    }
}
