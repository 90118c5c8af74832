import time


def wait_until(condition, what="the condition", timeout=60, interval=0.1):
    """Polls until condition() is true, and returns its value. `what` may be a function, called on failure."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what() if callable(what) else what}")
        time.sleep(interval)
    return value
