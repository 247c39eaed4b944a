//! What one archive holds, for finding clashes, for its manifest and for checking it.

use std::collections::BTreeMap;

use crate::{
    archive::write::{Added, Member},
    entry::Kind,
    pattern::RelPath,
};

/// One member of an archive.
#[derive(Clone, PartialEq, Eq)]
pub struct Item {
    pub path: RelPath,
    pub kind: Kind,
    /// The size and hash of a file. Folders and links have the default.
    pub content: Added,
}

/// The members of an archive in their order, with an index by path.
#[derive(Default)]
pub struct Contents {
    items: Vec<Item>,
    /// Each path has a `/` at its end, so what lies below it sorts directly behind it.
    by_path: BTreeMap<String, usize>,
}

impl Item {
    pub fn new(member: Member, content: Added) -> Self {
        let content = if member.kind == Kind::File { content } else { Added::default() };
        Self { path: member.path, kind: member.kind, content }
    }
}

impl Contents {
    pub fn items(&self) -> &[Item] {
        &self.items
    }

    pub fn get(&self, path: &RelPath) -> Option<&Item> {
        self.by_path.get(&key(path)).map(|index| &self.items[*index])
    }

    pub fn push(&mut self, item: Item) {
        self.by_path.insert(key(&item.path), self.items.len());
        self.items.push(item);
    }

    /// The path that would be both a file and a folder, if a member with a new path were added.
    pub fn file_and_folder<'a>(&'a self, path: &'a RelPath, kind: &Kind) -> Option<&'a RelPath> {
        let key = key(path);
        let before = self.by_path.range::<String, _>(..&key).next_back();
        let above = before.filter(|(above, _)| key.starts_with(*above));
        let file_above =
            above.map(|(_, index)| &self.items[*index]).filter(|item| item.kind != Kind::Folder);
        let after = self.by_path.range::<String, _>(&key..).next();
        let has_below = after.is_some_and(|(below, _)| below.starts_with(&key));
        file_above.map(|item| &item.path).or((has_below && *kind != Kind::Folder).then_some(path))
    }
}

fn key(path: &RelPath) -> String {
    format!("{}/", path.as_str())
}

/// The hashes of the files, as `sha256sum` prints them.
pub fn manifest(items: &[Item]) -> Vec<u8> {
    let line = |item: &Item| {
        let (hash, path) = (hex::encode(item.content.sha256?), item.path.as_str());
        let escaped = path.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r");
        Some(format!("{}{hash}  {escaped}\n", if escaped == path { "" } else { "\\" }))
    };
    items.iter().filter_map(line).collect::<String>().into_bytes()
}
