"""Inputs and targets on NFS 3, NFS 4 and CIFS."""

import os
import time
import zipfile
from contextlib import ExitStack
from pathlib import Path

from guest import (
    SHARES,
    configure,
    drop,
    dropwright,
    files,
    folders,
    log,
    metrics,
    rule,
    sh,
    start,
    until,
)

# What each policy leaves of two inputs that have one name.
POLICIES = {
    "always": {"a": "two"},
    "never": {"a": "1"},
    "if-newer": {"a": "two"},
    "if-changed": {"a": "two"},
    "rename": {"a": "1", "a (1)": "two"},
    "backup": {"a": "two", "a.~1~": "1"},
    "fail": {"a": "1"},
    "replace-folder": {"a": "two"},
}


def between(name: str, source: str, target: str, keys: str) -> str:
    folders(source)
    return rule(name, f'input = "{source}/*"\ntarget = "{target}/"\n{keys}')


def within(folder: str, keys: str) -> str:
    """A rule from `in` to `out` in this folder."""
    return between(folder.replace("/", "-").strip("-"), f"{folder}/in", f"{folder}/out", keys)


def every_overwrite_policy_works_on_every_share() -> None:
    places = {f"/mnt/{share}/{policy}": policy for share in SHARES for policy in POLICIES}
    keys = 'settle = "0s"\non-success.move = "@/done/"\noverwrite = '
    configure("".join(within(at, keys.replace("@", at) + f'"{places[at]}"') for at in places))
    for mtime, text in [(1e9, "1"), (2e9, "two")]:
        for place in places:
            drop(f"{place}/in/a", text)
            os.utime(f"{place}/in/a", (mtime, mtime))
        output = dropwright("--once --quiet").stdout
    for place, policy in places.items():
        assert files(f"{place}/out") == POLICIES[policy], (place, files(f"{place}/out"), output)
        assert files(f"{place}/in") == ({"a": "two"} if policy == "fail" else {}), (place, output)


def an_upload_that_pauses_is_delivered_whole() -> None:
    start("".join(within(f"/mnt/{share}/paused", 'on-success = "delete"') for share in SHARES))
    # The writers are on the server, where the agent's mounts do not show them.
    with ExitStack() as stack:
        paths = [Path(f"/export/{share}/paused/in/a") for share in SHARES]
        uploads = [stack.enter_context(path.open("wb", buffering=0)) for path in paths]
        for upload in uploads:
            upload.write(b"first half, ")
        time.sleep(30)
        for upload in uploads:
            upload.write(b"second half")
    for share in SHARES:
        until("it is delivered", Path(f"/export/{share}/paused/out/a").exists, 300)
        assert Path(f"/export/{share}/paused/out/a").read_text() == "first half, second half"
    assert dropwright("runs --json").stdout.count("run_id") == len(SHARES)


def a_run_survives_its_server_being_stopped() -> None:
    gate = "touch /srv/local/reached-$$$$; until [ -e /srv/local/go ]; do sleep 1; done; cat"
    step = f'op = "exec", command = ["sh", "-c", "{gate}"], output = "stdout"'
    keys = f'settle = "0s"\non-success = "delete"\noverwrite = "rename"\npipeline = [{{ {step} }}]'
    start("workers = 3\n" + "".join(within(f"/mnt/{share}/outage", keys) for share in SHARES))
    for share in SHARES:
        drop(f"/mnt/{share}/outage/in/a", "text")
    until("all run", lambda: len(list(Path("/srv/local").glob("reached-*"))) == len(SHARES))
    sh("systemctl stop nfs-server smbd; touch /srv/local/go; sleep 30")
    sh("systemctl start nfs-server smbd")
    places = [f"/export/{share}/outage" for share in SHARES]
    until("all inputs have gone", lambda: not any(os.listdir(f"{at}/in") for at in places), 400)
    until("all is tidy", lambda: all(os.listdir(f"{at}/out") == ["a"] for at in places))
    assert all(files(f"{at}/out") == {"a": "text"} for at in places)


def nothing_is_put_under_a_share_that_is_not_mounted() -> None:
    keys = 'settle = "0s"\non-success = "delete"'
    configure(between("away", "/srv/local/away", "/mnt/nfs4/away", keys))
    sh("umount /mnt/nfs4; chown dropwright /mnt/nfs4")
    drop("/srv/local/away/a", "text")
    assert "not mounted" in dropwright("check").stdout
    assert '"retrying"' in dropwright("--once --json").stdout
    assert not os.listdir("/mnt/nfs4") and files("/srv/local/away") == {"a": "text"}
    sh("mount /mnt/nfs4")
    assert dropwright("--once").returncode == 0
    assert files("/export/nfs4/away") == {"a": "text"}


def a_hung_share_makes_an_idle_rule_unavailable() -> None:
    start(between("idle", "/mnt/nfs3/idle", "/srv/local/idle", "") + "[http]\n")
    available = 'dropwright_rule_available{rule="idle"} 1'
    until("it is available", lambda: available in metrics())
    sh("systemctl stop nfs-server")
    until("it is unavailable", lambda: available not in metrics(), 60)
    until("the mount is named", lambda: "/mnt/nfs3" in log("-p warning"), 10)
    checked = dropwright("check")
    assert checked.returncode == 1 and "/mnt/nfs3" in checked.stdout, checked.stdout
    sh("systemctl start nfs-server")
    until("it is available again", lambda: available in metrics(), 400)


def names_that_differ_in_case_never_wait_for_ever_on_cifs() -> None:
    keys = 'settle = "0s"\npipeline = [{ op = "unpack" }]'
    configure(between("case", "/srv/local/case", "/mnt/cifs/case/${input_logical_name}", keys))
    pairs = [("Docs/a.txt", "docs/b.txt"), ("x", "X/y"), ("Readme.txt", "README.TXT")]
    for number, pair in enumerate(pairs):
        with zipfile.ZipFile(f"/srv/local/case/{number}.zip", "w") as archive:
            for name in pair:
                archive.writestr(name, name)
        output = dropwright("--once --json").stdout
        is_merged = sorted(files(f"/export/cifs/case/{number}").values()) == sorted(pair)
        assert is_merged or ('"failed"' in output and "target-names" in output), output


def an_output_that_a_reader_has_open_on_cifs_is_called_in_use() -> None:
    configure(between("open", "/srv/local/open", "/mnt/cifs/open", 'settle = "0s"'))
    drop("/mnt/cifs/open/a", "old")
    drop("/srv/local/open/a", "new")
    with open("/mnt/cifs/open/a"):
        output = dropwright("--once --json").stdout
    assert '"retrying"' in output and "in use" in output, output
    until("it is replaced", lambda: dropwright("--once").returncode == 0)
    assert files("/export/cifs/open") == {"a": "new"}


def an_automounted_share_rests_between_polls() -> None:
    def is_mounted() -> bool:
        # `findmnt` would look at the folder, which keeps it mounted.
        return " /mnt/auto nfs " in Path("/proc/mounts").read_text()

    sh("systemctl start mnt-auto.automount")
    start(between("auto", "/mnt/auto/in", "/srv/local/auto", 'poll-interval = "1h"'))
    until("it is unmounted", lambda: not is_mounted())
    for _ in range(20):
        time.sleep(1)
        assert not is_mounted()


def a_rule_with_a_marker_is_not_told_to_set_one() -> None:
    start(within("/mnt/nfs4/marked", 'ready-marker = "${input_name}.done"'))
    drop("/mnt/nfs4/marked/in/a", "text")
    drop("/mnt/nfs4/marked/in/a.done", "")
    until("it is delivered", Path("/export/nfs4/marked/out/a").exists)
    assert "ready-marker" not in log() + dropwright("check").stdout


ALL = [
    every_overwrite_policy_works_on_every_share,
    an_upload_that_pauses_is_delivered_whole,
    a_run_survives_its_server_being_stopped,
    nothing_is_put_under_a_share_that_is_not_mounted,
    a_hung_share_makes_an_idle_rule_unavailable,
    names_that_differ_in_case_never_wait_for_ever_on_cifs,
    an_output_that_a_reader_has_open_on_cifs_is_called_in_use,
    an_automounted_share_rests_between_polls,
    a_rule_with_a_marker_is_not_told_to_set_one,
]
