//! Reads the mount points of this machine: those that are declared, and those that are in use.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    ffi::OsString,
    fs::{self, File},
    io,
    os::{fd::AsRawFd, unix::ffi::OsStringExt},
    path::{Path, PathBuf},
};

use crate::store::Share;

const FSTAB: &str = "/etc/fstab";
const MOUNTED: &str = "/proc/self/mountinfo";

/// Where systemd looks for units. A unit hides those of its name in the later folders.
const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];

/// Each mount point of `/etc/fstab` and of systemd's mount units, with the file that declares it.
/// A machine need not have any of these files.
pub fn declared() -> BTreeMap<PathBuf, PathBuf> {
    let mut points = BTreeMap::new();
    let mut names = HashSet::new();
    let units = UNIT_FOLDERS.iter().flat_map(fs::read_dir).flatten().flatten();
    for unit in units.map(|entry| entry.path()) {
        if unit.extension() == Some("mount".as_ref())
            && names.insert(unit.file_name().map(ToOwned::to_owned))
            && let Some(point) = point_of_unit(&unit)
        {
            points.insert(point, unit);
        }
    }
    for line in lines(FSTAB) {
        // A folder that is bound onto itself has the same files whether it is mounted or not.
        if let [source, point, ..] = &line[..]
            && !source.as_os_str().as_encoded_bytes().starts_with(b"#")
            && point.is_absolute()
            && point != source
        {
            points.insert(point.clone(), FSTAB.into());
        }
    }
    points
}

/// The mount points that are in use now.
pub struct Mounted {
    pub points: BTreeSet<PathBuf>,
    /// Folders that are only bound onto themselves, and are not among `points`. systemd does that
    /// for `ReadWritePaths=`, also to the empty mount point of a share that is away.
    pub bound_onto_themselves: BTreeSet<PathBuf>,
}

/// A line of mountinfo, as proc(5) describes it.
struct Line<'a> {
    parent: &'a Path,
    device: &'a Path,
    /// The folder of the device that is seen at `point`.
    root: &'a Path,
    point: &'a Path,
}

pub fn mounted() -> Mounted {
    let lines = lines(MOUNTED);
    let mut mounts = HashMap::new();
    for line in &lines {
        if let [id, parent, device, root, point, ..] = &line[..] {
            mounts.insert(&**id, Line { parent, device, root, point });
        }
    }
    let (mut points, mut bound_onto_themselves) = (BTreeSet::new(), BTreeSet::new());
    for mount in mounts.values() {
        let shows_the_same = |parent: &Line<'_>| {
            let below = mount.point.strip_prefix(parent.point);
            parent.device == mount.device
                && below.is_ok_and(|below| parent.root.join(below) == mount.root)
        };
        match mounts.get(mount.parent).is_some_and(shows_the_same) {
            true => bound_onto_themselves.insert(mount.point.to_owned()),
            false => points.insert(mount.point.to_owned()),
        };
    }
    bound_onto_themselves.retain(|point| !points.contains(point));
    Mounted { points, bound_onto_themselves }
}

/// The fields of each line of a table in the format of fstab(5).
fn lines(file: &str) -> Vec<Vec<PathBuf>> {
    let fields = |line: &[u8]| {
        let fields = line.split(u8::is_ascii_whitespace).filter(|field| !field.is_empty());
        fields.map(unescape).collect()
    };
    fs::read(file).unwrap_or_default().split(|byte| *byte == b'\n').map(fields).collect()
}

/// A blank in a path is written as its octal code, `\040`.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut path = Vec::new();
    while let Some((&byte, rest)) = field.split_first() {
        let digits = rest.get(..3).filter(|_| byte == b'\\').and_then(|d| str::from_utf8(d).ok());
        let code = digits.and_then(|digits| u8::from_str_radix(digits, 8).ok());
        path.push(code.unwrap_or(byte));
        field = &rest[if code.is_some() { 3 } else { 0 }..];
    }
    OsString::from_vec(path).into()
}

/// `None` for a unit with a condition, which is meant to stay unmounted on some machines.
/// Distributions ship such a unit for `/tmp`.
fn point_of_unit(unit: &Path) -> Option<PathBuf> {
    let text = fs::read_to_string(unit).ok()?;
    let settings = || text.lines().filter_map(|line| line.trim_start().split_once('='));
    if settings().any(|(key, _)| key.starts_with("Condition")) {
        return None;
    }
    let value = |name: &str| {
        let (_, value) = settings().rfind(|(key, _)| key.trim_end() == name)?;
        Some(PathBuf::from(value.trim().replace("%%", "%")))
    };
    value("Where").filter(|point| value("What").as_ref() != Some(point))
}

/// Tells when something is mounted or unmounted. It sees each change after it was opened.
pub struct Changes(File);

impl Changes {
    pub fn open() -> io::Result<Self> {
        File::open(MOUNTED).map(Self)
    }

    /// Waits for the next change.
    pub fn wait(&self) -> io::Result<()> {
        let mut table = libc::pollfd { fd: self.0.as_raw_fd(), events: libc::POLLPRI, revents: 0 };
        // SAFETY: the pointer is to one live `pollfd`, whose descriptor is open.
        while unsafe { libc::poll(&mut table, 1, -1) } < 0 {
            let error = io::Error::last_os_error();
            if error.kind() != io::ErrorKind::Interrupted {
                return Err(error);
            }
        }
        Ok(())
    }
}

/// The mounts that a server or a daemon stands behind, by their mount points.
pub fn shares() -> BTreeMap<PathBuf, Share> {
    const TYPES: [&str; 15] = [
        "nfs", "nfs4", "cifs", "smb3", "ceph", "9p", "afs", "gfs2", "ocfs2", "lustre", "gpfs",
        "fuse", "fuseblk", "virtiofs", "autofs",
    ];
    let lines = lines(MOUNTED);
    // The type follows a lone `-`. FUSE adds its daemon's name: `fuse.sshfs`.
    let mounts = lines.iter().filter_map(|line| {
        let kind = line.iter().skip_while(|field| field.as_os_str() != "-").nth(1)?;
        Some((line.get(4)?, kind.to_str()?.split('.').next()?))
    });
    let mounts: Vec<_> = mounts.filter(|(_, kind)| TYPES.contains(kind)).collect();
    let share = |point: &PathBuf| Share {
        name: point.clone(),
        is_automounted: mounts.iter().any(|(at, kind)| *kind == "autofs" && point.starts_with(at)),
    };
    mounts.iter().map(|(point, _)| (point.to_path_buf(), share(point))).collect()
}

/// The folders that the NFS server of this machine exports, as exportfs(8) lists them.
pub fn exports() -> Vec<PathBuf> {
    lines("/var/lib/nfs/etab").into_iter().filter_map(|line| line.into_iter().next()).collect()
}
