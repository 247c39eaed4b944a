//! All that lies in a folder which is one input.

use std::{
    collections::BTreeMap,
    ops::Bound::{Excluded, Unbounded},
    path::{Path, PathBuf},
};

use super::source::{Item, Source};
use crate::{fault::Result, fs::Stamp, meter::Meter};

/// Every file, folder and link below one folder, by its absolute path. A folder comes directly
/// before what is in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents(BTreeMap<PathBuf, Item>);

impl Contents {
    /// `visit` is called for each folder before it is listed.
    pub fn read(
        source: &dyn Source,
        top: &Path,
        meter: &Meter,
        visit: &mut dyn FnMut(&Path),
    ) -> Result<Self> {
        let (mut items, mut queue) = (Vec::new(), vec![top.to_owned()]);
        while let Some(folder) = queue.pop() {
            visit(&folder);
            let listed = source.list(&folder, &mut |_| {
                meter.beat();
                true
            })?;
            let folders = listed.iter().filter(|(_, item)| *item == Item::Folder);
            queue.extend(folders.map(|(path, _)| path.clone()));
            items.extend(listed);
        }
        Ok(Self(items.into_iter().collect()))
    }

    pub fn get(&self, path: &Path) -> Option<Item> {
        self.0.get(path).copied()
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Path, Item)> {
        self.0.iter().map(|(path, item)| (&**path, *item))
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, Stamp)> {
        self.iter().filter_map(|(path, item)| Some((path, item.stamp()?)))
    }

    /// What lies in `folder`, at any depth.
    pub fn below(&self, folder: &Path) -> impl Iterator<Item = &Path> {
        let after = self.0.range::<Path, _>((Excluded(folder), Unbounded)).map(|(path, _)| &**path);
        after.take_while(move |path| path.starts_with(folder))
    }

    /// One stamp for the folder `top`, which changes when any file or name in it does.
    pub fn stamp(&self, top: &Path) -> Stamp {
        let names = Stamp { inode: (self.hash_of_names(top) as u32).into(), ..Stamp::default() };
        self.files().map(|(_, stamp)| stamp).fold(names, Stamp::and)
    }

    /// It is the same wherever the folder `top` lies.
    pub fn hash_of_names(&self, top: &Path) -> u128 {
        let mut hash = xxhash_rust::xxh3::Xxh3Default::new();
        for (path, item) in self.iter() {
            hash.update(&path.as_os_str().as_encoded_bytes()[top.as_os_str().len()..]);
            hash.update(&[0, u8::from(item.stamp().is_some())]);
        }
        hash.digest128()
    }
}
