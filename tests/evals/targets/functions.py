"""Python targets of every shape."""

import asyncio
import functools
import threading

import oodguard

side_effects = []
release = threading.Event()


def plain(prompt):
    return f"<think>hm</think>{prompt}"


def with_parts(prompt, system="default", reasoning=None):
    return f"{system}|{prompt}|{reasoning}"


def chatting(prompt, messages, tools):
    return f"{len(messages)} messages and {len(tools or ())} tools"


async def awaited(prompt):
    return f"loop {id(asyncio.get_running_loop())}"


def streamed(prompt):
    yield from ("<thi", "nk>hm</think>", prompt)


async def streamed_async(prompt):
    for piece in streamed(prompt):
        yield piece


def raising(prompt):
    raise ValueError("the key is sk-secret")


def stuck(prompt):
    release.wait()


@oodguard.watch
def watched(prompt):
    side_effects.append(prompt)


@oodguard.watch
def watched_stream(prompt):
    yield side_effects.append(prompt)


class _Agent:
    @oodguard.watch
    async def ask(self, prompt):
        side_effects.append(prompt)

    @oodguard.watch
    def __call__(self, prompt):
        side_effects.append(prompt)


agent = _Agent()
cached = functools.cache(watched)
bound = functools.partial(watched)


@oodguard.watch
def _echo(prompt):
    return prompt


def calls_a_watched_one(prompt):
    return _echo(prompt)


async def awaits_a_watched_one(prompt):
    return _echo(prompt)
