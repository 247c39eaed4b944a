"""Runs in the guest at each boot: first the checks and a reboot, then the check of that reboot."""

import time
import traceback
from collections.abc import Callable
from pathlib import Path

import guest
import service_checks
import share_checks

FAILED = Path("/root/failed")
REBOOTED = Path("/root/rebooted")


def attempt(check: Callable[[], None]) -> None:
    started = time.monotonic()
    try:
        if check in share_checks.ALL:
            guest.mount_shares()
        check()
        print(f"ok      {check.__name__} ({time.monotonic() - started:.0f} s)")
    except Exception:  # noqa: BLE001
        FAILED.touch()
        print(f"FAILED  {check.__name__}\n{traceback.format_exc()}")
        print(guest.run("journalctl -u dropwright -n 15 -o cat").stdout)


def main() -> None:
    if REBOOTED.exists():
        attempt(service_checks.after_a_reboot_the_service_runs_and_the_timer_does_nothing)
        if not FAILED.exists():
            Path("/host/passed").touch()
        guest.run("systemctl poweroff")
        return
    attempt(guest.install)
    chosen = Path("/host/chosen").read_text().split() or [""]
    for check in service_checks.ALL + share_checks.ALL:
        if any(part in check.__name__ for part in chosen):
            attempt(check)
    attempt(service_checks.enable_both)
    REBOOTED.touch()
    guest.run("umount -l /mnt/*; systemctl reboot")


main()
