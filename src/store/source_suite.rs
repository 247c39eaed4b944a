//! The tests that every [`Source`] must pass.

use std::{io::Read, path::Path};

use super::{Item, Source};
use crate::{fault::Code, fs::Writers, meter::Meter};

/// Writes a file as a sender would, with the folders on its way. `None` deletes it.
pub type Put<'a> = &'a dyn Fn(&Path, Option<&str>);

/// `root` is an empty folder of the source.
pub fn run(source: &dyn Source, root: &Path, put: Put<'_>) {
    listings_agree_with_looks(source, &root.join("listed"), put);
    only_the_version_that_was_seen_is_read(source, &root.join("read"), put);
}

fn listings_agree_with_looks(source: &dyn Source, folder: &Path, put: Put<'_>) {
    let [file, unwanted, subfolder] = ["a ä+%.csv", "b", "sub"].map(|name| folder.join(name));
    for path in [&file, &unwanted, &subfolder.join("c")] {
        put(path, Some("abc"));
    }
    let mut listed = source.list(folder, &mut |path| path == file).unwrap();
    listed.sort_by(|a, b| a.0.cmp(&b.0));
    let stamp = source.stamp(&file).unwrap().unwrap();
    assert_eq!(stamp.size, 3);
    assert_eq!(listed, [(file.clone(), Item::File(stamp)), (subfolder.clone(), Item::Folder)]);
    assert_eq!(source.look(&subfolder).unwrap(), Some(Item::Folder));
    assert_eq!(source.folder_id(&subfolder).unwrap(), source.folder_id(&subfolder).unwrap());
    assert_eq!(source.attributes(&subfolder).unwrap().link, None);
    assert!(source.exists(&file) && source.exists(&subfolder));

    for missing in [folder.join("a"), folder.join("none/a"), file.join("a")] {
        assert_eq!(source.look(&missing).unwrap(), None);
        assert!(!source.exists(&missing));
    }
}

fn only_the_version_that_was_seen_is_read(source: &dyn Source, folder: &Path, put: Put<'_>) {
    let (file, meter) = (folder.join("a"), Meter::default());
    put(&file, Some("first"));
    let first = source.stamp(&file).unwrap().unwrap();
    assert_ne!(source.writers(&[&file]), Writers::Some);
    for _ in 0..2 {
        let mut text = String::new();
        source.open(&file, &first, &meter).unwrap().file.read_to_string(&mut text).unwrap();
        assert_eq!(text, "first");
    }
    let verify = |stamp| source.verify(&[(file.clone(), stamp)]);
    verify(first).unwrap();

    put(&file, Some("the second"));
    let second = source.stamp(&file).unwrap().unwrap();
    assert_eq!(verify(first).unwrap_err().code(), Code::Changed);
    put(&file, Some("and the third"));
    assert_eq!(source.open(&file, &second, &meter).unwrap_err().code(), Code::Changed);
    put(&file, None);
    assert_eq!(verify(second).unwrap_err().code(), Code::Changed);
}
