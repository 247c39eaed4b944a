//! What the tracker knows of a folder that is one input.

use std::{path::Path, sync::Arc, time::Instant};

use super::tracker::Visit;
use crate::{
    fault::Result,
    meter::Meter,
    parallel,
    store::{Contents, Item, Source},
};

/// Between scans, reading one folder again takes at most this share of one core.
const READ_SHARE: u32 = 25;

/// The last reading of a folder input. An event inside it only marks it as stale, since a large
/// upload raises thousands, and it is read again when its turn comes.
pub struct FolderInput {
    pub contents: Arc<Contents>,
    pub is_stale: bool,
    pub next_read: Instant,
}

impl FolderInput {
    pub fn read(source: &dyn Source, top: &Path, meter: &Meter, visit: Visit<'_>) -> Result<Self> {
        let began = Instant::now();
        let contents = Arc::new(Contents::read(source, top, meter, visit)?);
        let work = began.elapsed() * parallel::for_local_files() as u32;
        Ok(Self { contents, is_stale: false, next_read: began + work * READ_SHARE })
    }

    pub fn has_subfolder(&self, folder: &Path) -> bool {
        self.contents.get(folder) == Some(Item::Folder)
    }
}
