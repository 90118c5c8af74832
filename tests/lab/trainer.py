"""A stand-in for a training job that logs as Levanter does. Usage: trainer.py FATE [GO_FILE]

It trains 50 of 100 steps, waits for a file that matches GO_FILE, if given, and then meets its fate.
"""

import glob
import os
import signal
import sys
import time


def log(level, message):
    print(f"{level}{time.strftime('%Y%m%d %H:%M:%S')} 140211358226240 levanter {message}", flush=True)


def train(first, last, final_loss=6.5):
    for done in range(first, last + 1, 10):
        loss = final_loss + (100 - done) / 40
        log("I", f"Progress on:train {done}.0it/100it rate:9.0it/s remaining:00:05 elapsed:00:05 postfix:loss={loss}")


def main(fate, go_file=None):
    print(f"settings: budget {os.environ.get('CANARY_TARGET_TOKENS')} for {os.environ.get('RUN_ID')}")
    print(f"logging in with {os.environ.get('PLANTED')}", flush=True)
    if output := os.environ.get("OUTPUT_PATH"):
        log("I", f"Step = canary\tParams = {{}}\tOutput_path = {output}")
    if fate == "skip":
        return
    train(10, 50)
    while go_file and not glob.glob(go_file):
        time.sleep(0.05)
    if fate == "nan":
        log("E", "NaN loss at step 58. Stopping training.")
        time.sleep(float(os.environ.get("LINGER", "0")))
    elif fate == "oom":
        log("E", "Fatal error in grug training loop")
        print(f"RESOURCE_EXHAUSTED: Out of memory <!channel> & `{os.environ.get('PLANTED')}`", flush=True)
        time.sleep(float(os.environ.get("LINGER", "0")))
        sys.exit(1)
    elif fate == "hang":
        time.sleep(600)
    else:
        if fate == "flood":
            filler = "a line that says nothing at all, at about the length that real ones have"
            sys.stdout.writelines(f"{number} {filler}\n" for number in range(int(os.environ["LINES"])))
        train(60, 100, 9.5 if fate == "regress" else 6.5)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # a container's first process has no default
    main(*sys.argv[1:])
