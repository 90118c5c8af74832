"""Carries out a schedule on a lane, and holds the real servers' state against the model after each step."""

import json
import math
import time
from collections import defaultdict

from harness import wait_until
from labs.lanes import deadline
from schedule_model import Promise, Work, clock

PATIENCE = 60  # a step that takes longer goes on beside the next ones
BRIEFLY = 2
STUCK = 600


def linger(condition, seconds, interval=0.1):
    """Gives something the time to happen. No verdict may need it to."""
    give_up_at = time.monotonic() + seconds
    while not condition() and time.monotonic() < give_up_at:
        time.sleep(interval)


class Play:
    def __init__(self, plan, lane, folder, exits):
        self.plan, self.lane, self.folder = plan, lane, folder
        self.machines = {name: lane.machine(folder / name, exits) for name in plan.machines}
        self.promises, self.holders = {}, []
        self.commands = []  # whose end has not been seen
        self.evicted = set()
        self.log = []

    def note(self, text):
        self.log.append(f"{clock(time.time())} {text}")

    def play(self):
        try:
            for step in self.plan.steps:
                self.note(step)
                getattr(self, step.action)(step)
                self.check()
            self.finish()
        except Exception as failure:
            failure.add_note("\n".join(self.log))
            raise

    def check(self):
        confirmed = self.collect()
        self.holders = self.lane.holders()
        for name, promise in self.promises.items():
            promise.check(self.holder(name), confirmed[name])

    def holder(self, name):
        return next((holder for holder in self.holders if holder.name == name), None)

    def collect(self):
        """The deadlines that commands have confirmed since the last time, by session."""
        confirmed = defaultdict(list)
        for command in [command for command in self.commands if command.poll() is not None]:
            self.commands.remove(command)
            sessions = self.sessions_told(command)
            told = "".join(f"{each['name']} {each['state']} until {clock(deadline(each))}; " for each in sessions)
            self.note(f"    {command.title} exited {command.returncode}: {told}{command.err.strip()[-300:]!r}")
            assert command.returncode in (0, 1, -9) or "exec" in command.args, f"CRASHED: {command.title}"
            for session in sessions:
                promise = self.promises[session["name"]]
                confirms = session["state"] == "ready" or "extend" in command.args
                if confirms and not session["error"] and command.started_at >= promise.since:
                    confirmed[promise.name].append(deadline(session))
        return confirmed

    @staticmethod
    def sessions_told(command):
        if command.returncode != 0 or "--json" not in command.args:
            return []
        told = json.loads(command.out)
        return told if isinstance(told, list) else [told]

    def launch(self, name, session, words):
        self.rouse(name)
        if words[0] == "release":
            self.promises[session].excuse = "it was released"
        flags = [] if words[0] in ("exec", "release") else ["--json"]
        flags += [] if words[0] == "sessions" else ["--name", session]
        started_at = time.time()
        command = self.machines[name].background(*flags, *words)
        command.started_at, command.machine, command.title = started_at, name, f"{name}'s {words[0]}"
        command.waits = words[0] == "wait" or (words[0] != "exec" and "--detach" in words)
        self.commands.append(command)
        return command

    def rouse(self, name):
        machine = self.machines[name]
        machine.line.deliver()
        machine.wake()

    def watch_until(self, condition, seconds):
        """Lingers, and keeps looking at the cluster meanwhile."""

        def done():
            linger(condition, 1.5)
            if condition():
                return True
            self.check()

        linger(done, seconds, interval=0)

    def follow(self, command, step, caught=lambda: False):
        def is_over():
            return command.poll() is not None or caught()

        if not (command.waits and self.lane.closed):
            self.watch_until(is_over, PATIENCE)
        elif step.action == "allocate":
            linger(lambda: is_over() or self.lane.holder(step.session), PATIENCE, interval=0.3)
        else:
            linger(is_over, BRIEFLY)

    def start(self, step):
        self.launch(step.machine, step.session, step.words)

    def run(self, step, words=None):
        self.rouse(step.machine)
        line = self.machines[step.machine].line
        if not step.nap:
            self.follow(self.launch(step.machine, step.session, words or step.words), step)
            return
        line.hold(step.nap.skip, step.nap.writes_only)
        self.follow(self.launch(step.machine, step.session, words or step.words), step, line.has_caught)
        self.sleep(step)
        line.heal()
        if not step.nap.late:
            line.deliver()

    def allocate(self, step):
        flags = dict(zip(step.words[1::2], step.words[2::2], strict=True))
        seconds = math.inf if flags["--ttl"] == "none" else int(flags["--ttl"].removesuffix("s"))
        promise = Promise(step.session, min(seconds, self.lane.longest_ttl), flags["--timeout"], flags["--nodes"])
        self.promises[step.session] = promise
        if "--retries" in flags:
            work = self.add_work(promise, releases=True, retries=flags["--retries"])
            self.run(step, ("run", *step.words, *self.lane.flags, *work.words))
        else:
            self.run(step, ("allocate", *step.words, *self.lane.flags))

    def add_work(self, promise, **terms):
        promise.works.append(Work(self.folder / f"{promise.name}-command{len(promise.works)}", promise.nodes, **terms))
        return promise.works[-1]

    def detach(self, step):
        work = self.add_work(self.promises[step.session], releases="--release" in step.words)
        self.run(step, ("exec", "--detach", *step.words, *work.words))

    def end_commands(self, step):
        """Whichever machines are awake, none is needed."""

        def is_free():
            self.check()
            return not self.holder(step.session)

        promise = self.promises[step.session]
        if any(work.releases for work in promise.works):
            promise.excuse = "its command has ended"
        will_retry = step.words[0] == "fail" and any(work.retries for work in promise.works)
        if will_retry and self.lane.loses_deadline_with_pods:
            promise.forget_extensions(until=math.inf)  # the gang may be replaced at any moment from now on
        must_end = [work.end(step.words[0]) for work in promise.works]
        if any(must_end):
            self.lane.open()
            wait_until(is_free, f"LEAKED: the nodes of {step.session} to be free", STUCK, interval=0.7)

    def sleep(self, step):
        self.machines[step.machine].sleep()

    def die(self, step):
        self.machines[step.machine].die()

    def lose_state(self, step):
        self.machines[step.machine].lose_state()

    def wake(self, step):
        self.rouse(step.machine)
        linger(lambda: not self.machines[step.machine].processes(), BRIEFLY, interval=0.5)

    def pause(self, step):
        self.watch_until(lambda: False, step.words[0])

    def close(self, _):
        self.lane.close()

    def open(self, _=None):
        def all_run():
            self.check()
            return all(holder.ready or holder.withdrawn for holder in self.holders)

        self.lane.open()
        linger(all_run, PATIENCE, interval=0.7)

    def evict(self, step):
        """Once a session, which no cluster takes for a reason to give up on it."""
        holder = self.holder(step.session)
        if not holder or not holder.ready or step.session in self.evicted:
            return
        self.evicted.add(step.session)
        self.promises[step.session].note_eviction()
        if self.lane.loses_deadline_with_pods:
            self.replace_gang(step, holder)
        else:
            self.lane.evict(holder)
        # By now a short timeout has passed, so a machine that has not seen the session ready may think it overdue.
        overdue_in = self.promises[step.session].timeout_at + 2 - time.time()
        time.sleep(overdue_in if 0 < overdue_in < PATIENCE else 0)

    def replace_gang(self, step, holder):
        """The new pods must get the deadline if a machine knew it and sees them; otherwise it is exempt."""
        promise = self.promises[step.session]
        witnessed = step.machine and not self.lane.closed and self.sees_ready(step)
        known = promise.told, promise.floor
        promise.forget_extensions()
        self.lane.evict(holder)
        if not witnessed:
            return
        self.open()
        if self.sees_ready(step):
            promise.told, promise.floor = max(known[0], promise.told), max(known[1], promise.floor)

    def sees_ready(self, step):
        command = self.launch(step.machine, step.session, ("status",))
        self.watch_until(lambda: command.poll() is not None, STUCK)
        self.check()
        # A status that ran out of patience gives the record alone, and says so.
        return [(session["state"], session["error"]) for session in self.sessions_told(command)] == [("ready", None)]

    def finish(self):
        self.note("all wake")
        for name in self.machines:
            self.rouse(name)
        self.watch_until(lambda: all(each.waits or each.poll() is not None for each in self.commands), STUCK)
        for name in self.machines:
            self.check_listing(name)
        self.note("all is released")
        for promise in self.promises.values():
            promise.excuse = "it was released"
        wait_until(self.release_all, "UNRELEASED: every holder to end", STUCK)

    def check_listing(self, name):
        def listing():
            self.check()
            before = {holder.job_id for holder in self.holders}
            command = self.launch(name, "", ("sessions",))
            if command.wait(STUCK) == 0:
                return before, {session["job_id"] for session in self.sessions_told(command)}

        before, listed = wait_until(listing, f"{name} to list its sessions", STUCK, interval=2)
        self.check()
        unlisted = before.intersection(holder.job_id for holder in self.holders) - listed
        assert not unlisted, f"UNLISTED: {name} does not list {unlisted}"

    def release_all(self):
        self.check()
        for holder in self.holders:
            self.launch("B", holder.name, ("release",)).wait(STUCK)
        return not self.holders
