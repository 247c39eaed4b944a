"""The packaged units under a real systemd."""

from pathlib import Path

from guest import (
    CONFIG,
    configure,
    drop,
    files,
    folders,
    log,
    metrics,
    rule,
    run,
    service,
    sh,
    start,
    until,
)


def copying(name: str, keys: str = "") -> str:
    folders(f"/srv/local/{name}/in")
    paths = f'input = "/srv/local/{name}/in/*"\ntarget = "/srv/local/{name}/out/"'
    return rule(name, f'{paths}\nsettle = "0s"\n{keys}')


def assert_delivers(name: str, file: str) -> None:
    drop(f"/srv/local/{name}/in/{file}", "text")
    until(f"{file} is delivered", Path(f"/srv/local/{name}/out/{file}").exists)


def the_packaged_rule_unpacks_and_the_service_stops_cleanly() -> None:
    sh("systemctl start dropwright; tar -C /etc -czf /srv/dropwright/inbox/a.tar.gz hostname")
    until("it is unpacked", Path("/srv/dropwright/done/a.tar.gz").exists)
    assert files("/srv/dropwright/out") == {"a/hostname": "guest\n"}
    sh("systemctl stop dropwright")
    assert (service("Result"), service("ExecMainStatus")) == ("success", "0")


def a_reload_adds_a_rule_and_fails_if_the_agent_refuses_it() -> None:
    start(copying("first"))
    agent = service("MainPID")
    CONFIG.write_text(copying("first") + copying("second"))
    sh("systemctl reload dropwright")
    assert_delivers("second", "a")
    CONFIG.write_text(copying("first") + "[http]\n")
    assert run("systemctl reload dropwright").returncode != 0
    until("the reason is logged", lambda: "takes a restart" in sh("journalctl -u dropwright"))
    assert_delivers("second", "b")
    assert service("MainPID") == agent


def the_watchdog_restarts_an_agent_that_stands_still() -> None:
    start(copying("watchdog"))
    sh(f"kill -STOP {service('MainPID')}")
    assert_delivers("watchdog", "a")
    assert service("NRestarts") == "1"


def the_hardened_unit_allows_exec_secrets_and_http() -> None:
    sh("""
        mkdir -p /etc/systemd/system/dropwright.service.d; cd /etc/systemd/system/dropwright.service.d
        (umask 077; echo sesame >/root/key)
        printf '[Service]\\nLoadCredential=key:/root/key\\n' >key.conf
        systemctl daemon-reload
    """)
    step = """op = "exec", command = ["sh", "-c", 'cat; echo " $$KEY"'], output = "stdout\""""
    start(
        copying("hardened", f'pipeline = [{{ {step}, env = {{ KEY = "${{secret:key}}" }} }}]')
        + "[http]\n"
    )
    assert_delivers("hardened", "a")
    assert files("/srv/local/hardened/out") == {"a": "text sesame\n"}
    assert 'dropwright_rule_available{rule="hardened"} 1' in metrics()


def the_hardened_unit_reaches_an_sftp_server_with_a_secret() -> None:
    sh("""
        useradd -m partner; echo partner:sesame | chpasswd; systemctl start ssh
        runuser -u partner -- sh -c 'mkdir ~/in; echo text >~/in/a'
        mkdir -p /etc/systemd/system/dropwright.service.d; cd /etc/systemd/system/dropwright.service.d
        (umask 077; echo sesame >/root/partner)
        printf '[Service]\\nLoadCredential=partner:/root/partner\\n' >partner.conf
        systemctl daemon-reload
    """)
    key = sh("ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub").split()[1]
    login = f'password = "${{secret:partner}}", host-key = "{key}"'
    keys = 'input = "far:in/*"\ntarget = "far:out/"\nsettle = "0s"\non-success = "delete"'
    start(
        f'locations.far = {{ url = "sftp://partner@localhost/~/", {login} }}\n' + rule("far", keys)
    )
    until("the input has left the server", lambda: not files("/home/partner/in"))
    assert files("/home/partner/out") == {"a": "text\n"}
    assert "sesame" not in log()


def journald_knows_the_priority_of_each_line() -> None:
    start(copying("priority", 'pipeline = [{ op = "unpack", when = "*.zip" }]'))
    assert_delivers("priority", "good.txt")
    drop("/srv/local/priority/in/bad.zip", "no archive")
    until("the failure is a warning or worse", lambda: "bad.zip" in log("-p warning"))
    assert "good.txt" in log() and "good.txt" not in log("-p warning")


def the_timer_delivers_while_the_service_is_stopped() -> None:
    configure(copying("timer"))
    sh("systemctl start dropwright-once.timer")
    drop("/srv/local/timer/in/a", "text")
    until("the timer fires", Path("/srv/local/timer/out/a").exists, 400)
    sh("systemctl stop dropwright-once.timer")


def enable_both() -> None:
    configure(copying("reboot"))
    drop("/srv/local/reboot/in/before", "text")
    sh("systemctl enable dropwright dropwright-once.timer")


def after_a_reboot_the_service_runs_and_the_timer_does_nothing() -> None:
    until("the service runs", lambda: service("ActiveState") == "active")
    agent = service("MainPID")
    sh("systemctl start dropwright-once.service")
    assert sh("systemctl show --value -p ConditionResult dropwright-once.service") == "no"
    assert_delivers("reboot", "after")
    assert set(files("/srv/local/reboot/out")) == {"before", "after"}
    assert service("MainPID") == agent


ALL = [
    the_packaged_rule_unpacks_and_the_service_stops_cleanly,
    a_reload_adds_a_rule_and_fails_if_the_agent_refuses_it,
    the_watchdog_restarts_an_agent_that_stands_still,
    the_hardened_unit_allows_exec_secrets_and_http,
    the_hardened_unit_reaches_an_sftp_server_with_a_secret,
    journald_knows_the_priority_of_each_line,
    the_timer_delivers_while_the_service_is_stopped,
]
