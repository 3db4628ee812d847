"""Notifications, to a local webhook and a local SMTP server."""

import email
import email.policy
import logging
import socket
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from aiosmtpd.controller import Controller

from monitor.cases import notify
from monitor.cases.notify import Notifier
from monitor.errors import MonitorError, OutageError
from monitor.settings.cases import NotifySettings
from tests.cases.support import case_of, close, file
from tests.kafka.broker import free_port
from tests.kafka.rig import until
from tests.web.results import alert

PAGE = "http://127.0.0.1:9208"


def send(store, *urls, **settings):
    Notifier(NotifySettings(urls=urls, **settings)).send(store, PAGE)


def titles(receiver):
    return [message["title"] for message in receiver.take()]


def test_a_message_when_a_case_opens_or_grows_more_severe_and_at_no_other_time(store, receiver):
    send(store, receiver.url)
    file(store, alert("a"), alert("b", severity="low"), alert("c", severity="high", muted=True), alert("d"), alert("e"))
    close(store, "d")
    send(store, receiver.url, link="https://monitor.example/desk/")
    first, second = receiver.take()
    a = case_of(store, "a")["id"]
    assert first["title"] == f"New case {a}: medium severity"
    assert first["message"].splitlines() == [
        "2025-03-03. " + alert("a")["summary"],
        f"https://monitor.example/desk/#case/{a}",
    ]
    assert case_of(store, "e")["id"] in second["message"]

    file(store, alert("a"), alert("a", 90), alert("b", 90, severity="low"))
    send(store, receiver.url)
    assert receiver.take() == []
    file(store, alert("a", 120, severity="high", summary="Worse."), alert("b", 120))
    send(store, receiver.url, severity="high")
    assert [(m["title"], m["message"].split()[1]) for m in receiver.take()] == [
        (f"Case {a} rose to high severity", "Worse.")
    ]


def test_a_first_history_and_a_storm_are_one_digest_each(store, receiver):
    file(store, alert("a"), alert("b", severity="high"))
    send(store, receiver.url)
    assert titles(receiver) == ["2 cases to look at: 1 high, 1 medium"]
    file(store, *(alert(f"storm-{n}", priority=n) for n in range(300)))
    send(store, receiver.url)
    (digest,) = receiver.take()
    assert digest["title"] == "300 cases to look at: 300 medium"
    assert all(text in digest["message"] for text in (f"{PAGE}/#cases", "storm-299 ", "storm-295 ", "And 295 more."))


def test_a_receiver_that_is_down_gets_it_later_and_holds_up_no_other(store, new_receiver, caplog):
    caplog.set_level(logging.INFO)  # Libraries' own lines are never shown below it.
    down, up = new_receiver(), new_receiver()
    send(store, down.url, up.url)
    down.down = True
    for agent in "ab":
        file(store, alert(agent))
        with pytest.raises(OutageError, match=r"^address 1 of notify.urls \(JSON\) did not take") as failure:
            send(store, down.url, up.url)
    assert "s3cret" not in str(failure.value) + caplog.text
    told, down.down = titles(up), False
    send(store, down.url, up.url)
    assert (len(told), titles(down), titles(up)) == (2, told, [])


def test_a_receiver_that_hangs_blocks_neither_people_nor_other_receivers(store, receiver, monkeypatch):
    monkeypatch.setattr(notify, "TIMEOUT", 200)
    file(store, alert("a"))
    with ThreadPoolExecutor(1) as thread, socket.create_server(("127.0.0.1", 0)) as silent:
        sending = thread.submit(send, store, f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=200", receiver.url)
        with silent.accept()[0]:
            until(lambda: receiver.messages, "the other receiver's message")
            close(store, "a")
            assert not sending.done()
        with pytest.raises(OutageError, match="address 1"):
            sending.result()


def test_senders_at_once_send_each_message_once(store, open_store, receiver):
    send(store, receiver.url)
    file(store, *map(alert, "abc"))
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: send(open_store(), receiver.url), range(4)))
    told = titles(receiver)
    assert len(told) == len(set(told)) == 3


def test_a_retry_sends_what_a_killed_sender_had_claimed(store, receiver, monkeypatch):
    def killed(*_):
        raise KeyboardInterrupt

    file(store, alert("a"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(notify, "_CLAIM", 500_000_000)
        patch.setattr(notify.messages, "single", killed)
        send(store, receiver.url)
    send(store, receiver.url)
    assert titles(receiver) == [f"New case {case_of(store, 'a')['id']}: medium severity"]


def test_a_loop_sends_a_few_cases_at_once_and_gathers_a_storm(store, receiver, monkeypatch):
    clock = SimpleNamespace(now=0)
    monkeypatch.setattr(notify, "time", SimpleNamespace(monotonic=lambda: clock.now, time_ns=notify.time.time_ns))
    notifier, sent = Notifier(NotifySettings(urls=[receiver.url])), []
    for clock.now in range(0, 300, 5):
        if clock.now < 60:  # Cases that are not told of hold up no other.
            file(store, alert(f"low{clock.now}", severity="low"))
        if clock.now == 20 or 100 <= clock.now < 200:
            file(store, alert(f"a{clock.now}"))
        notifier.send_paced(store, PAGE)
        sent += [(clock.now, title.split()[0]) for title in titles(receiver)]
    assert sent == [*((now, "New") for now in (20, 100, 105, 110, 115, 120)), (160, "8"), (220, "7")]


def test_cases_that_come_while_one_is_being_sent_wait_for_the_next_turn(store, receiver):
    class Storm(list):
        def extend(self, messages):
            super().extend(messages)
            if len(self) < 10:
                file(store, alert(f"a{len(self)}"))

    receiver.messages = Storm()
    file(store, alert("a"))
    Notifier(NotifySettings(urls=[receiver.url])).send_paced(store, PAGE)
    assert len(titles(receiver)) == 1
    send(store, receiver.url)
    assert titles(receiver) == [f"New case {case_of(store, 'a1')['id']}: medium severity"]


def test_mail_arrives_and_a_name_stays_text(store):
    name, mails = "<b>x</b>\r\nBcc: @everyone é", []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):  # noqa: N802
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    server = Controller(Mailbox(), hostname="127.0.0.1", port=free_port(), ready_timeout=60)
    server.start()
    file(store, alert(name))
    try:
        send(store, f"mailto://127.0.0.1:{server.port}?from=monitor@example.com&to=desk@example.com")
    finally:
        server.stop()
    (mail,), case = mails, case_of(store, name)["id"]
    assert (mail["Subject"], mail["Bcc"], mail.get_content_type()) == (
        f"New case {case}: medium severity",
        None,
        "text/plain",
    )
    assert mail.get_content().splitlines() == [
        "2025-03-03. Lately, agent <b>x</b>\\r\\nBcc: @\u200beveryone é trades 6 times as often.",
        f"{PAGE}/#case/{case}",
    ]


@pytest.mark.parametrize(("style", "escaped"), [("html", "&lt;b&gt;"), ("markdown", r"\[x\]\(y\)")])
def test_a_name_is_escaped_for_a_receiver_that_reads_marks(store, receiver, style, escaped):
    file(store, alert("<b>[x](y)"))
    send(store, f"{receiver.url}?format={style}")
    assert escaped in receiver.take()[0]["message"]


def test_an_address_that_cannot_be_used_is_named_by_its_number():
    with pytest.raises(MonitorError, match="address 2 of notify") as refusal:
        Notifier(NotifySettings(urls=["json://127.0.0.1/", "slak://s3cret"]))
    assert "s3cret" not in str(refusal.value)
