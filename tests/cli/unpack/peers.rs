//! What the usual programs write, with the options that the corpus lacks.

use super::input_name;
use crate::support::Site;

/// Runs each command in a folder `src/`, with `$a` as the archive's path without its ending. Every
/// archive must unpack to that folder.
#[track_caller]
fn round_trips(keys: &str, prepare: &str, commands: &[&str]) {
    let site = Site::rule(&format!(
        "pipeline = [{{ op = 'unpack', links = 'keep', {keys} }}]
         target = 'out/${{input_logical_name}}/'"
    ));
    site.sh(&format!("mkdir src; cd src; {prepare}"));
    for (index, command) in commands.iter().enumerate() {
        site.sh(&format!("cd src; a=../in/{index}; {command}"));
    }
    let (runs, expected) = (site.once().lines(), site.files("src"));
    assert_eq!(runs.len(), commands.len(), "{runs:?}");
    for run in runs {
        let index: usize = input_name(&run).split('.').next().unwrap().parse().unwrap();
        assert!(site.files(&format!("out/{index}")) == expected, "{}: {run}", commands[index]);
    }
}

const MIXED: &str = "mkdir d; seq 40000 > d/numbers; cp $(type -P bash) program; : > empty
    echo x > größe; ln -s d/numbers link";

#[test]
#[ignore = "needs 7zz"]
fn seven_zip() {
    let options = [
        "-m0=lzma:lc=8:lp=2",
        "-m0=lzma:eos",
        "-m0=ppmd",
        "-m0=deflate",
        "-m0=deflate64",
        "-m0=bzip2",
        "-m0=copy -mhc=off",
        "-mf=bcj2 -ppw",
        "-mf=arm64",
        "-mf=armt",
        "-mf=ia64",
        "-mf=sparc",
        "-mf=riscv",
        "-mf=delta:4",
        "-ms=off -ppw -mhe",
        "-v100k",
    ];
    let commands = options.map(|options| format!("7zz a -snl -mx=1 {options} $a.7z ."));
    round_trips("password = ['no', 'pw']", MIXED, &commands.each_ref().map(String::as_str));
}

#[test]
#[ignore = "needs 7zz"]
fn lzma2_in_runs_and_in_one_piece() {
    let commands = ["7zz a -mx=1 -mmt=2 -m0=lzma2:c=1m $a.7z .", "7zz a -mx=1 -mmt=1 $a.7z ."];
    let prepare = "seq 900000 > a; head -c 2M /dev/urandom > b; seq 300000 > c";
    round_trips("", prepare, &commands);

    // With too little memory to hold a run, the same streams are decoded front to back.
    let site =
        Site::rule("pipeline = [{ op = 'unpack' }]\nlimits = { max-decoder-memory = '3MB' }");
    site.sh(&format!("mkdir src; cd src; {prepare}; a=../in/a; {}", commands[0]));
    site.once().succeeded();
    assert!(site.files("out") == site.files("src"));
}

#[test]
#[ignore = "needs zip and 7zz"]
fn zips() {
    round_trips(
        "password = ['no', 'pw']",
        MIXED,
        &[
            "zip -qry -fz $a.zip .",
            "zip -qry - . | cat > $a.zip",
            "zip -qry -P pw $a.zip .",
            "zip -qry -s 64k $a.zip .",
            "zip -qry -fz -s 100k $a.zip .",
            "zip -qry -fz ../z.zip .; cat program ../z.zip > $a.exe",
            "zip -qry ../y.zip .; cat program ../y.zip > $a.exe; zip -qA $a.exe",
            "7zz a -snl -mx=1 -mm=deflate64 $a.zip .",
            "7zz a -snl -mx=1 -mm=lzma -mem=aes128 -ppw $a.zip .",
            "7zz a -snl -mx=1 -mm=ppmd -mem=zipcrypto -ppw $a.zip .",
            "7zz a -snl -mx=1 -mm=xz -v100k $a.zip .",
        ],
    );
}

#[test]
#[ignore = "needs zip"]
fn a_wrong_password_that_passes_the_one_byte_check_is_passed_over() {
    let wrong: String = (0..3000).map(|index| format!("'wrong{index}',")).collect();
    round_trips(
        &format!("password = [{wrong} 'pw', {wrong}]"),
        "seq 99 > a",
        &["zip -q -P pw $a.zip a"],
    );
}

#[test]
#[ignore = "needs GNU tar, bsdtar, xz and lzip"]
fn tars() {
    let prepare = "long=$(printf 'folder%.0s/' {1..40}); mkdir -p $long; echo x > $long/größe
        ln $long/größe hard; ln -s $long/größe link
        for at in {1..40}; do echo $at | dd of=sparse bs=16k seek=$at status=none; done
        truncate -s 1M sparse";
    round_trips(
        "",
        prepare,
        &[
            "tar -cSf $a.tar --format=gnu --label=volume .",
            "tar -cSf $a.tar --format=oldgnu --listed-incremental=../snapshot .",
            "tar -cSf $a.tar --format=pax --sparse-version=0.0 .",
            "tar -cSf $a.tar --format=pax --sparse-version=0.1 .",
            "tar -cSf $a.tar --format=pax --sparse-version=1.0 --pax-option=comment=global .",
            "bsdtar -cf $a.tar .",
            "tar -c . | xz -0 --x86 --delta --lzma2 --check=sha256 --block-size=100k > $a.txz",
            "tar -c . | xz -0 --format=lzma > $a.tar.lzma",
            "tar -c . | lzip -0 -b 100k > $a.tar.lz",
        ],
    );
}
