"""What a user may rely on, given what was asked and what gpudeck has confirmed.

No verdict rests on how long something took: each time is read so that a delay can only excuse."""

import math
import time
from collections import Counter

CLOCK_SLACK = 3  # between the deadline that is told and the server's. That the latter never falls is exact
RACE_SECONDS = 3


def clock(moment):
    return "never" if moment == math.inf else time.strftime("%a %H:%M:%S", time.gmtime(moment))


class Work:
    """A command for a holder. It notes each start, and lasts until it is told how to end."""

    SCRIPT = """echo "$NODE_RANK" >>"$0/starts"
until [ -e "$0/succeed" ]; do [ ! -e "$0/fail" ] || [ "$NODE_RANK" != 0 ] || exit 1; sleep 1; done"""

    def __init__(self, folder, nodes, releases, retries=0):
        folder.mkdir(parents=True)
        (folder / "starts").touch()
        self.folder, self.nodes, self.releases, self.retries = folder, nodes, releases, retries
        self.words = ("--", "sh", "-c", self.SCRIPT, folder)
        self.was_evicted = False

    def starts(self):
        return Counter((self.folder / "starts").read_text().split())

    def check(self):
        for rank, count in self.starts().items():
            if count > 1 + self.retries:
                raise AssertionError(f"RESTARTED: rank {rank} of {self.folder.name} was started {count} times")

    def end(self, how):
        """True if the cluster alone must now free its nodes."""
        (self.folder / how).touch()
        return self.releases and len(self.starts()) == self.nodes and not self.was_evicted


class Promise:
    """Of one session."""

    def __init__(self, name, ttl, timeout, nodes):
        self.nodes, self.works = nodes, []
        self.name, self.asked_at, self.ttl = name, time.time(), ttl
        self.timeout_at = self.asked_at + timeout
        self.was_ready = False
        self.excuse = None  # why it may end at any time
        self.forget_extensions()

    def forget_extensions(self, until=0):
        self.told = self.asked_at + self.ttl  # the latest deadline that was confirmed
        self.floor = 0  # the latest that was both confirmed and seen enforced
        self.since = max(until, time.time())  # what earlier commands confirm does not count

    def note_eviction(self):
        for work in self.works:
            work.was_evicted = True
            if work.releases:
                self.excuse = "the command that it ends with was evicted"

    def confirm(self, deadline):
        if deadline > self.told + CLOCK_SLACK and time.time() > self.told - RACE_SECONDS:
            self.excuse = "its deadline may have come while it was being extended"
        self.told = max(self.told, deadline)

    def check(self, holder, confirmed):
        """`holder` is None if there is none, and was read after each of the deadlines `confirmed` was told."""
        for work in self.works:
            work.check()
        for deadline in confirmed:
            self.confirm(deadline)
        self.was_ready = self.was_ready or bool(holder and holder.ready)
        if not self.was_ready:
            return
        if not holder or holder.withdrawn:
            self.check_end()
        elif holder.deadline:
            self.check_deadline(holder.deadline, confirmed)

    def check_end(self):
        due = max(self.floor, self.told - CLOCK_SLACK)
        if not self.excuse and time.time() < due - RACE_SECONDS:
            raise AssertionError(f"ENDED: {self.name} has been ready, and was to last until {clock(self.told)}")

    def check_deadline(self, enforced, confirmed):
        if enforced < max(self.floor, self.told - CLOCK_SLACK):
            raise AssertionError(f"SHORTENED: {self.name} ends {clock(enforced)}, but was told {clock(self.told)}")
        self.floor = max([self.floor, *(min(deadline, enforced) for deadline in confirmed)])
