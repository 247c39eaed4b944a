//! All that lies in a folder which is one input.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use super::source::{Item, Source};
use crate::{fault::Result, fs::Stamp, meter::Meter, parallel};

/// Every file, folder and link below one folder, in the order of their absolute paths. A folder
/// comes directly before what is in it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents(Vec<(PathBuf, Item)>);

impl Contents {
    /// `visit` is called for each folder before it is listed.
    pub fn read(
        source: &dyn Source,
        top: &Path,
        meter: &Meter,
        visit: &mut dyn FnMut(&Path),
    ) -> Result<Self> {
        let list = |folder: &PathBuf| {
            let mut listed = source.list(folder, &mut |_| {
                meter.beat();
                true
            })?;
            listed.sort_unstable_by(|a, b| a.0.as_os_str().cmp(b.0.as_os_str()));
            Ok(listed)
        };
        let (mut listings, mut level) = (HashMap::new(), vec![top.to_owned()]);
        while !level.is_empty() {
            level.iter().for_each(|folder| visit(folder));
            let listed = parallel::map(parallel::for_local_files(), &level, list)?;
            let folders = listed.iter().flatten().filter(|(_, item)| *item == Item::Folder);
            let next = folders.map(|(path, _)| path.clone()).collect();
            listings.extend(std::mem::replace(&mut level, next).into_iter().zip(listed));
        }
        let mut items = Vec::with_capacity(listings.values().map(Vec::len).sum());
        let mut open: Vec<_> = listings.remove(top).into_iter().map(Vec::into_iter).collect();
        while let Some(listing) = open.last_mut() {
            match listing.next() {
                Some((path, Item::Folder)) => {
                    open.extend(listings.remove(&path).map(Vec::into_iter));
                    items.push((path, Item::Folder));
                }
                Some(other) => items.push(other),
                None => _ = open.pop(),
            }
        }
        Ok(Self(items))
    }

    /// Whether the folder `top` still has the same folders and links, and as many files. It looks at
    /// no file, so the caller must see that those it knows are still there.
    pub fn has_same_outline(&self, source: &dyn Source, top: &Path) -> Result<bool> {
        let below = self.iter().filter(|(_, item)| *item == Item::Folder).map(|(path, _)| path);
        let folders: Vec<&Path> = [top].into_iter().chain(below).collect();
        let count_known = |folder: &&Path| {
            let mut files = 0;
            let others = source.list(folder, &mut |_| {
                files += 1;
                false
            })?;
            let are_known = others.iter().all(|(path, item)| self.get(path) == Some(*item));
            Ok(are_known.then_some(files + others.len()))
        };
        let counts = parallel::map(parallel::for_local_files(), &folders, count_known)?;
        Ok(counts.into_iter().sum::<Option<usize>>() == Some(self.0.len()))
    }

    fn position(&self, path: &Path) -> Option<usize> {
        self.0.binary_search_by(|(other, _)| other.as_path().cmp(path)).ok()
    }

    pub fn get(&self, path: &Path) -> Option<Item> {
        self.position(path).map(|index| self.0[index].1)
    }

    pub fn path_at(&self, index: usize) -> Option<&Path> {
        self.0.get(index).map(|(path, _)| &**path)
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Path, Item)> {
        self.0.iter().map(|(path, item)| (&**path, *item))
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, Stamp)> {
        self.iter().filter_map(|(path, item)| Some((path, item.stamp()?)))
    }

    /// Whether anything lies in `folder`, which is the top folder or one below it.
    pub fn has_any_in(&self, folder: &Path) -> bool {
        let next = self.position(folder).map_or(0, |index| index + 1);
        self.0.get(next).is_some_and(|(path, _)| path.starts_with(folder))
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
