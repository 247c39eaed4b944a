//! The names of volume sets: which files belong together, and in which order.

use crate::pattern::whole_name;

/// One file of a set, told by its name alone. A plain `.zip` or `.rar` is a set of one until others join it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Volume {
    pub set: Set,
    /// From 1, in the order of the data; [`LAST`] for the `.zip` that ends a `.z01` set.
    pub number: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Set {
    stem: String,
    scheme: Scheme,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Scheme {
    /// `.part1.rar`, `.part2.rar`
    RarParts,
    /// `.rar`, `.r00`, …, `.r99`, `.s00`
    RarOld,
    /// `.z01`, `.z02`, `.zip`
    ZipDisks,
    /// `.7z.001`, `.tar.gz.001`
    Cut,
}

const LAST: u32 = u32::MAX;

impl Volume {
    pub fn parse(name: &str) -> Option<Self> {
        let (stem, ending) = name.rsplit_once('.').filter(|(stem, _)| !stem.is_empty())?;
        let ending = ending.to_ascii_lowercase();
        let (outer, inner) = stem.rsplit_once('.').unwrap_or_default();
        let inner = inner.to_ascii_lowercase();
        let volume = |stem: &str, scheme, number| {
            Some(Self { set: Set { stem: stem.to_owned(), scheme }, number })
        };
        let part =
            inner.strip_prefix("part").and_then(|digits| number(digits, 1)).filter(|n| *n > 0);
        match ending.split_at_checked(1)? {
            ("z", "ip" | "ipx") => volume(stem, Scheme::ZipDisks, LAST),
            ("r", "ar") => match part {
                Some(part) => volume(outer, Scheme::RarParts, part),
                None => volume(stem, Scheme::RarOld, 1),
            },
            // Its lead would be a volume of another set.
            ("r" | "s", _) if part.is_some() => None,
            ("z", digits) => {
                let disk = number(digits.strip_prefix('x').unwrap_or(digits), 2)?;
                volume(stem, Scheme::ZipDisks, disk).filter(|_| disk > 0)
            }
            ("r", digits) if digits.len() == 2 => {
                volume(stem, Scheme::RarOld, number(digits, 2)? + 2)
            }
            ("s", digits) if digits.len() == 2 => {
                volume(stem, Scheme::RarOld, number(digits, 2)? + 102)
            }
            _ if whole_name(name).is_some() => {
                volume(stem, Scheme::Cut, number(&ending, 3).filter(|piece| *piece > 0)?)
            }
            _ => None,
        }
    }

    /// Whether this file names the set: its first volume, or the `.zip` of a `.z01` set.
    pub fn leads(&self) -> bool {
        self.number == if self.set.scheme == Scheme::ZipDisks { LAST } else { 1 }
    }
}

fn number(digits: &str, at_least: usize) -> Option<u32> {
    let fits = (at_least..=6).contains(&digits.len()) && digits.bytes().all(|b| b.is_ascii_digit());
    fits.then(|| digits.parse().ok())?
}

impl Set {
    /// The usual name of the file that leads the set.
    pub fn lead_name(&self) -> String {
        self.name(if self.scheme == Scheme::ZipDisks { LAST } else { 1 })
    }

    /// The name of a volume that must exist beside those with these ascending numbers. Whether
    /// more follow the highest, only the archive can tell.
    pub fn gap(&self, numbers: &[u32]) -> Option<String> {
        let numbered = numbers.iter().take_while(|number| **number != LAST);
        let missing = (1..).zip(numbered).find(|(expected, found)| expected != *found);
        let lacks_end = self.scheme == Scheme::ZipDisks && numbers.last() != Some(&LAST);
        missing.map(|(expected, _)| expected).or(lacks_end.then_some(LAST)).map(|n| self.name(n))
    }

    fn name(&self, number: u32) -> String {
        let stem = &self.stem;
        match (self.scheme, number) {
            (Scheme::RarParts, _) => format!("{stem}.part{number}.rar"),
            (Scheme::RarOld, ..=1) => format!("{stem}.rar"),
            (Scheme::RarOld, ..=101) => format!("{stem}.r{:02}", number - 2),
            (Scheme::RarOld, _) => format!("{stem}.s{:02}", number - 102),
            (Scheme::ZipDisks, LAST) => format!("{stem}.zip"),
            (Scheme::ZipDisks, _) => format!("{stem}.z{number:02}"),
            (Scheme::Cut, _) => format!("{stem}.{number:03}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sets_order_and_gaps() {
        for (names, gap) in [
            (&["a.part01.rar", "a.PART02.RAR"][..], None),
            (&["a.part2.rar"], Some("a.part1.rar")),
            (&["a.rar", "a.r00", "a.r02"], Some("a.r01")),
            (&["a.z01", "a.z02", "a.ZIP"], None),
            (&["a.z01"], Some("a.zip")),
            (&["a.7z.001", "a.7z.003"], Some("a.7z.002")),
        ] {
            let volumes: Vec<_> = names.iter().map(|name| Volume::parse(name).unwrap()).collect();
            let numbers: Vec<_> = volumes.iter().map(|volume| volume.number).collect();
            assert!(numbers.is_sorted() && volumes.iter().all(|v| v.set == volumes[0].set));
            assert_eq!(volumes[0].set.gap(&numbers).as_deref(), gap);
        }
        assert_eq!(
            ["a.zst", "a.001", "a.rs", ".zip", "a.part2.r00"].map(Volume::parse),
            [const { None }; 5]
        );
    }
}
