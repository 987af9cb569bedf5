"""Quiet and collapsed traffic, and the worker's way from it to incidents."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from oodguard._drift.watching import run_monitors
from oodguard._incidents import alerts
from tests import seams, traffic

START = datetime(2025, 3, 3, tzinfo=UTC)


def timed(calls, first=0):
    return [replace(t, time=START + timedelta(seconds=3 * n)) for n, t in enumerate(calls, first)]


def quiet(count, seed=1):
    return traffic.usual(count, seed, model="big")


def collapsed(count, seed=2):
    return traffic.usual(count, seed, model="small", reasoning="Just add them.")


def work(workspace, calls=(), now=None):
    traffic.store(workspace, calls)
    seams.score(workspace)
    while run_monitors(workspace, now):
        pass
    return seams.incidents(workspace, None)


def news(workspace, channel="plain"):
    return [a for message, a in alerts.recent(workspace, 99)[::-1] if message.channel == channel]


CHANNELS = """
[alerts.channels.plain]
type = "slack"
url = "http://127.0.0.1:9/never-sent"
[alerts.channels.quoting]
type = "slack"
url = "http://127.0.0.1:9/never-sent"
include_text = true
include_tags = ["region"]
"""
