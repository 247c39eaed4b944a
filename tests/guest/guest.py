"""The guest's servers, shares and service, as the checks use them."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from urllib.request import urlopen

CONFIG = Path("/etc/dropwright/dropwright.toml")
SHARES = ["nfs3", "nfs4", "cifs"]


def run(script: str) -> subprocess.CompletedProcess[str]:
    """Runs a shell script, whatever its exit status. Its errors are part of `stdout`."""
    return subprocess.run(
        ["bash", "-ec", script],
        check=False,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        timeout=600,
    )


def sh(script: str) -> str:
    """Runs a shell script that must succeed, and gives what it printed."""
    done = run(script)
    assert done.returncode == 0, f"{script}\n{done.stdout}"
    return done.stdout.strip()


def dropwright(arguments: str) -> subprocess.CompletedProcess[str]:
    return run(f"runuser -u dropwright -- dropwright {arguments}")


def until(what: str, holds: Callable[[], object], seconds: float = 180) -> None:
    deadline = time.monotonic() + seconds
    while not holds():
        assert time.monotonic() < deadline, f"not within {seconds} s: {what}"
        time.sleep(0.5)


def log(options: str = "") -> str:
    """What the agent that runs now has logged."""
    invocation = service("InvocationID")
    return sh(f"journalctl -q -o cat {options} _SYSTEMD_INVOCATION_ID={invocation}")


def service(key: str) -> str:
    return sh(f"systemctl show --value -p {key} dropwright")


def metrics() -> str:
    with urlopen("http://127.0.0.1:8383/metrics") as response:
        return str(response.read().decode())


def files(folder: str) -> dict[str, str]:
    """Staging folders are left out, since one outlasts its run's last move by a moment."""
    visible = (path for path in Path(folder).rglob("*") if ".dropwright-" not in str(path))
    found = (path for path in visible if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def folders(*paths: str) -> None:
    sh(f"runuser -u dropwright -- mkdir -p {' '.join(paths)}")


def drop(path: str, text: str) -> None:
    """Uploads a file under a temporary name, and renames it."""
    folders(str(Path(path).parent))
    Path(path + ".part").write_text(text)
    Path(path + ".part").rename(path)


def rule(name: str, keys: str) -> str:
    return f'[[rule]]\nname = "{name}"\n{keys}\n'


def configure(text: str) -> None:
    """Stops the agent, and gives the next one this configuration and no journal."""
    sh("systemctl stop dropwright; rm -rf /var/lib/dropwright")
    sh("install -d -o dropwright -g dropwright -m 700 /var/lib/dropwright")
    CONFIG.write_text(text)


def start(text: str) -> None:
    configure(text)
    sh("systemctl start dropwright")


def install() -> None:
    """Installs the package, and declares a share of each kind below /mnt."""
    sh("""
        dpkg -i /host/dropwright.deb
        install -d -o dropwright -g dropwright /export/{nfs3,nfs4,cifs,auto} /srv/local
        mkdir -p /mnt/{nfs3,nfs4,cifs,auto}
        for number in 3 4; do
            echo "/export/nfs$number 127.0.0.1(rw,fsid=$number,no_root_squash,no_subtree_check)"
        done >/etc/exports
        echo "/export/auto 127.0.0.1(rw,fsid=5,no_root_squash,no_subtree_check)" >>/etc/exports
        printf '[nfsd]\\ngrace-time = 10\\nlease-time = 10\\n' >/etc/nfs.conf.d/quick.conf
        printf '[cifs]\\npath = /export/cifs\\nread only = no\\n' >>/etc/samba/smb.conf
        printf 'guest\\nguest\\n' | smbpasswd -s -a dropwright
        owner="uid=$(id -u dropwright),gid=$(id -g dropwright)"
        cat >>/etc/fstab <<END
127.0.0.1:/export/nfs3 /mnt/nfs3 nfs noauto,hard,vers=3,nolock 0 0
127.0.0.1:/export/nfs4 /mnt/nfs4 nfs noauto,hard,vers=4.2 0 0
//127.0.0.1/cifs /mnt/cifs cifs noauto,username=dropwright,password=guest,$owner 0 0
127.0.0.1:/export/auto /mnt/auto nfs vers=3,nolock,x-systemd.automount,x-systemd.idle-timeout=5 0 0
END
        systemctl daemon-reload
        systemctl restart nfs-server smbd
    """)


def mount_shares() -> None:
    sh("systemctl start nfs-server smbd")
    for share in SHARES:
        sh(f"mountpoint -q /mnt/{share} || mount /mnt/{share}")
