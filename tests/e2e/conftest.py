"""The fixtures every test may use. Each file in labs/ is a plugin that adds its own."""

import signal
import zlib
from pathlib import Path

import pytest
from harness import FaultProxy, Gpudeck

LABS = sorted(path.stem for path in Path(__file__).with_name("labs").glob("[a-z]*.py"))
COPIES = {"kube": 3}  # of a lab whose tests would take too long one after another


def stop_passing_on_ignored_signals():
    """Under `nohup` or a script's `&` every child would ignore them too. A handler is not inherited."""
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_configure(config):
    stop_passing_on_ignored_signals()
    pytest.register_assert_rewrite("labs")
    for lab in LABS:
        config.pluginmanager.import_plugin(f"labs.{lab}")


def labs_behind(names, item):
    """The labs whose run-long fixtures these need, the most direct first."""
    for name in names:
        for fixture in (item.session._fixturemanager.getfixturedefs(name, item) or ())[-1:]:
            if fixture.scope == "session" and fixture.func.__module__.startswith("labs."):
                yield fixture.func.__module__.removeprefix("labs.")
            yield from labs_behind([needed for needed in fixture.argnames if needed != name], item)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Sends a lab's tests to one worker, or a few, so that it starts seldom. A parameter may name the fixture."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        named = [name for value in parameters if isinstance(value, str) for name in (value, f"{value}_site")]
        lab = next(labs_behind([*named, *item._fixtureinfo.argnames, *item.fixturenames], item), None)
        if lab and not item.get_closest_marker("xdist_group"):
            share = zlib.crc32(item.originalname.encode()) % COPIES.get(lab, 1)
            item.add_marker(pytest.mark.xdist_group(f"{lab}-{share}" if share else lab))


@pytest.fixture
def gpudeck(tmp_path):
    with Gpudeck(tmp_path) as program:
        yield program


@pytest.fixture
def fault_proxy():
    """fault_proxy(URL or port) starts a FaultProxy in front of that server."""
    proxies = []

    def start(target, **options):
        proxies.append(FaultProxy(target, **options))
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()
