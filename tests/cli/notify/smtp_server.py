"""A mail server on loopback: smtp_server.py plain|starttls|smtps [login]

It prints its port, and appends each mail to mails.jsonl, decoded as a mail program would show it.
"""

import asyncio
import email
import email.policy
import json
import ssl
import sys

from aiosmtpd.smtp import SMTP, AuthResult, Envelope, LoginPassword, Session


def keep(line: str) -> None:
    with open("mails.jsonl", "a", encoding="utf-8") as mails:
        print(line, file=mails)


class Mailbox:
    async def handle_RCPT(
        self,
        _server: SMTP,
        _session: Session,
        envelope: Envelope,
        address: str,
        _options: list[str],
    ) -> str:
        if address.startswith("nobody@"):
            return "550 5.1.1 no such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(
        self, server: SMTP, session: Session, envelope: Envelope
    ) -> str:
        message = email.message_from_bytes(
            envelope.original_content or b"", policy=email.policy.default
        )
        assert server.transport
        mail = {
            "to": envelope.rcpt_tos,
            "headers": {name: str(value) for name, value in message.items()},
            "body": message.get_content().replace("\r\n", "\n"),
            "encrypted": server.transport.get_extra_info("ssl_object") is not None,
            "logged_in": bool(session.authenticated),
        }
        keep(json.dumps(mail))
        return "250 queued"


def authenticate(
    _server: SMTP,
    _session: Session,
    _envelope: Envelope,
    _how: str,
    given: LoginPassword,
) -> AuthResult:
    return AuthResult(success=given == (b"drop@example.com", b"hunter2"), handled=False)


async def serve(mode: str, needs_login: bool) -> None:
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain("server.pem", "server.key")

    def session() -> SMTP:
        return SMTP(
            Mailbox(),
            hostname="localhost",
            tls_context=tls if mode == "starttls" else None,
            authenticator=authenticate,
            auth_required=needs_login,
            auth_require_tls=mode == "starttls",
        )

    loop = asyncio.get_running_loop()
    server = await loop.create_server(
        session, "127.0.0.1", 0, ssl=tls if mode == "smtps" else None
    )
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


asyncio.run(serve(sys.argv[1], "login" in sys.argv))
