"""Telling receivers of cases that open or grow more severe.

Each receiver has its own place in the log, which moves only when it has taken a message. So one that is down gets what
it missed later, the others get nothing twice, and it does not matter which process filed the alerts.
"""

import hashlib
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from monitor.cases import messages, times
from monitor.cases.filing import SEVERITIES
from monitor.cases.messages import News
from monitor.cases.store import Store
from monitor.cases.tables import cases, findings, log, receivers
from monitor.errors import MonitorError, OutageError
from monitor.settings.cases import NotifySettings

if TYPE_CHECKING:
    from apprise import Apprise

TIMEOUT = 15  # Seconds for one message.
_CLAIM = 4 * TIMEOUT * times.SECOND  # After this long, a sender is taken for dead.
_AT_ONCE = 5  # Turns in a row that may send without waiting.
_NEWS = log.c.action.in_(["opened", "raised"])


class Notifier:
    def __init__(self, settings: NotifySettings) -> None:
        """Stops at an address that Apprise cannot read."""
        urls = [url.get_secret_value() for url in settings.urls]
        self._settings = settings
        self._receivers = {url: _receiver(url, urls.index(url) + 1) for url in urls}
        self._calm_at = -float("inf")  # Each turn that sends moves it on by `gather`.

    def send(self, store: Store, page: str, patient: bool = True) -> None:
        """All that is due, to all receivers at once. `page` is the link where the settings give none.

        A `patient` sender waits for another that is at it, which may be a killed run of the same job.
        """
        link = (self._settings.link or page).rstrip("/")
        with ThreadPoolExecutor() as threads:
            tell = partial(self._tell, store, link, patient, self._calm_at)
            failed = list(filter(None, threads.map(tell, self._receivers)))
        if failed:
            raise OutageError(f"{' and '.join(failed)} did not take a notification; it is kept, and will be sent again")

    def send_paced(self, store: Store, page: str) -> None:
        """For a loop. A few cases go out at once. In a storm they wait for each other, and so become digests."""
        if time.monotonic() >= self._calm_at - (_AT_ONCE - 1) * self._settings.gather.total_seconds():
            self.send(store, page, patient=False)

    def _tell(self, store: Store, link: str, patient: bool, calm_at: float, url: str) -> str | None:
        """Returns the receiver's name if it fails. `calm_at` is from before the turn, so that a turn counts once."""
        (name, service), place = self._receivers[url], _Place(store, url)
        goal = None  # What comes meanwhile is left to the next turn, or a storm could keep this one going.
        while claimed := place.claim(patient):
            told, newest = claimed
            goal = goal or newest
            news = self._news(store, told or 0, newest)
            message = None
            if len(news) > (1 if told is None else self._settings.digest_above):
                message = messages.digest(news, link)
            elif news:
                message, newest = messages.single(news[0], link), news[0].entry if news[1:] else newest
            if message and not service.notify(message.body, message.title, body_format="text", timeout=TIMEOUT):
                place.release(told)
                return name
            if message:
                self._calm_at = max(calm_at, time.monotonic()) + self._settings.gather.total_seconds()
            place.release(newest)
            if newest >= goal:
                break
        return None

    def _news(self, store: Store, after: int, until: int) -> list[News]:
        """An item for each case that is still open, in the order of their last entries."""
        least = SEVERITIES.index(self._settings.severity)
        columns = log.c.id, log.c.case_id, log.c.action, log.c.details, cases.c.severity, cases.c.priority, cases.c.lead
        query = sa.select(*columns).select_from(log.join(cases, cases.c.id == log.c.case_id))
        due = store.own(log), _NEWS, log.c.id > after, log.c.id <= until, cases.c.status == "open"
        found, opened = {}, set()
        with store.reading() as db:
            for row in db.execute(query.where(*due).order_by(log.c.id)):
                if row.action == "opened":
                    opened.add(row.case_id)
                if SEVERITIES.index(row.details["severity"]) >= least:
                    about = row.case_id in opened, row.severity, row.priority, partial(_lead, store, row.lead)
                    found[row.case_id] = News(row.id, row.case_id, *about)
        return sorted(found.values())


class _Place:
    """One receiver's place in the log. The store knows the receiver only by a hash of its address."""

    def __init__(self, store: Store, url: str) -> None:
        self._store, self._id = store, hashlib.sha256(f"{store.queue} {url}".encode()).hexdigest()[:16]
        self._own = store.own(receivers) & (receivers.c.id == self._id)

    def claim(self, patient: bool) -> tuple[int | None, int] | None:
        """The last entry that it was told of, and the newest. None if nothing is due, or if it is left to another."""
        while True:
            with self._store.reading() as db:  # A look first, so that an idle loop writes nothing.
                due, busy = self._standing(db)
            if due and not busy:
                with self._store.writing() as db:
                    due, busy = self._standing(db)
                    if due and not busy:
                        self._set(db, busy_until=time.time_ns() + _CLAIM)
                        return due
            if not (due and patient):
                return None
            time.sleep(0.1)

    def release(self, told: int | None) -> None:
        with self._store.writing() as db:
            self._set(db, told=told, busy_until=0)

    def _standing(self, db: sa.Connection) -> tuple[tuple[int | None, int] | None, bool]:
        """What is due, and whether another process is at it."""
        row = db.execute(sa.select(receivers.c.told, receivers.c.busy_until).where(self._own)).first()
        (told, busy_until), newest = row or (None, 0), _newest(self._store, db)
        return (told, newest) if told is None or told < newest else None, busy_until > time.time_ns()

    def _set(self, db: sa.Connection, **values: Any) -> None:
        if not db.execute(receivers.update().where(self._own).values(values)).rowcount:
            db.execute(receivers.insert().values(queue=self._store.queue, id=self._id, **values))


def _lead(store: Store, finding: str) -> tuple[date, str]:
    """Its day on the market's clock, and its sentence."""
    with store.reading() as db:
        found = db.execute(findings.select().where(store.own(findings), findings.c.id == finding)).one()
        return times.day_of(found.time, store.state(db).time_zone), found.record["summary"]


def _newest(store: Store, db: sa.Connection) -> int:
    last = (
        sa.select(sa.func.max(log.c.id)).where(store.own(log), log.c.action == word) for word in ("opened", "raised")
    )
    return max(db.scalar(query) or 0 for query in last)


def _receiver(url: str, number: int) -> tuple[str, Apprise]:
    """A name that is fit for a log, and the service."""
    from apprise import Apprise

    logging.getLogger("apprise").propagate = False  # Its lines quote parts of addresses.
    service = Apprise()
    if not service.add(url) or len(service) != 1:
        raise MonitorError(
            f"address {number} of notify.urls is not one that Apprise can use: `apprise --details` lists them"
        )
    return f"address {number} of notify.urls ({service[0].service_name})", service
