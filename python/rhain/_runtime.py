"""The calls, and the grants and limits that they run under."""

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
import pandas as pd

from rhain import _listener, _native
from rhain._crossing import Crossing

Place = str | os.PathLike[str]
Places = Place | Iterable[Place]

SETTINGS = re.compile(r"--(allow-(?:read|write|net|env)|(?:hook-)?(?:timeout|memory)|threads)\b")


def _texts(values: Any) -> list[str]:
    if values is None:
        return []
    several = isinstance(values, Iterable) and not isinstance(values, str)
    return [os.fspath(it) if isinstance(it, os.PathLike) else str(it) for it in (values if several else [values])]


def _flags(**settings: Any) -> list[str]:
    """Each value is one word with its flag, so that none can be taken for a flag itself."""
    named = {f"--{name.replace('_', '-')}": value for name, value in settings.items() if value is not False}
    switches = [flag for flag, value in named.items() if value is True]
    return switches + [f"{flag}={text}" for flag, value in named.items() if value is not True for text in _texts(value)]


def _json(value: Any, indent: int | None = None) -> str:
    def plain(other: Any) -> Any:
        if isinstance(other, np.generic | np.ndarray) and other.dtype.kind in "biufU":
            return other.tolist()
        return dict(other) if isinstance(other, Mapping) else str(other)

    return json.dumps(value, default=plain, indent=indent, ensure_ascii=False, allow_nan=False)


def _listed(event: Any) -> str | tuple[str, Any, dict[str, Any], dict[str, Any]]:
    match event:
        case Mapping():
            return _json(event)
        case (key, mask, Mapping() as collections, Mapping() | None as statics):
            return _json(key), mask, dict(collections), dict(statics or {})
    raise TypeError(
        "an event is a dict of URIs, or a tuple of its key, its mask, a dict of collections and one of statics"
    )


@contextmanager
def in_pythons_words() -> Iterator[None]:
    """A message names the command's flags."""
    try:
        yield
    except _native.Error as error:
        for flag in dict.fromkeys(SETTINGS.findall(str(error))):
            error.add_note(f"In Python, --{flag} is rhain.Runtime({flag.replace('-', '_')}=...)")
        raise


class Runtime:
    """Threads, memory and grants, which the calls on it share. Each setting is the command's flag of that name.

    Sizes are bytes or text such as "2GB", and times are seconds or text such as "10min".
    """

    def __init__(
        self,
        *,
        allow_read: Places | None = None,
        allow_write: Places | None = None,
        allow_net: str | Iterable[str] | None = None,
        allow_env: str | Iterable[str] | None = None,
        threads: int | None = None,
        memory: int | str | None = None,
        timeout: float | str | None = None,
        hook_memory: int | str | None = None,
        hook_timeout: float | str | None = None,
    ) -> None:
        grants = _flags(allow_read=allow_read, allow_write=allow_write, allow_net=allow_net, allow_env=allow_env)
        limits = _flags(
            threads=threads, memory=memory, timeout=timeout, hook_memory=hook_memory, hook_timeout=hook_timeout
        )
        self._settings = (*grants, *limits)
        self._native = _native.Runtime(self._settings, _listener)

    def __reduce__(self) -> tuple[Any, ...]:
        return shared_runtime, (self._settings,)

    def eval(self, code: str, /, **variables: Any) -> Any:
        """Runs `code` with everything granted, and gives its last value. It is for your own code, not a stranger's."""
        with in_pythons_words():
            return self._native.eval(code, variables, Crossing(self, variables.values()))

    def run(self, path: Place, /, **args: Any) -> Any:
        """Runs a script in its sandbox, and gives its last value. It finds `args` in its map of that name.

        As with `--arg`, it may read a path, glob or URI that is given so, or in a list, and add files there.
        """
        items = [item for value in args.values() for item in (value if isinstance(value, list | tuple) else [value])]
        places = _texts([item for item in items if isinstance(item, str | os.PathLike)])
        with in_pythons_words():
            return self._native.run(path, args, places, Crossing(self, args.values()))

    def aggregate(
        self,
        config: Place | Mapping[str, Any],
        events: Place | Iterable[Any] | None = None,
        backend: Literal["local", "slurm", "lambda"] = "local",
        *,
        output: Place | None = None,
        keep_failed: bool = False,
        resume: bool = False,
        accept_changes: bool = False,
        compat: str | None = None,
        status: Place | None = None,
        series: Place | None = None,
        tracks: Place | None = None,
        report: Place | None = None,
        save_events: Place | None = None,
        products: Place | None = None,
        only: str | list[str] | None = None,
        limit: int | None = None,
        fail_fast: bool = False,
    ) -> pd.DataFrame:
        """Runs an event pipeline, and gives a row for each event. The options are those of `rhain run`.

        `events` are tuples of a key, a mask, collections and statics; or dicts of URIs; or the path of a manifest.
        Without them, the config finds its own. If some fail, the error has the other rows as its `table`.
        """
        manifest = events if isinstance(events, str | os.PathLike) else None
        listed = None if events is None or isinstance(events, str | os.PathLike) else list(map(_listed, events))
        flags = _flags(events=manifest, backend=backend, output=output, keep_failed=keep_failed, resume=resume)
        flags += _flags(accept_changes=accept_changes, compat=compat, status=status, series=series, tracks=tracks)
        flags += _flags(report=report, save_events=save_events, products=products)
        flags += _flags(only=only, limit=limit, fail_fast=fail_fast)
        path, text = ("<config>", _json(config, indent=1)) if isinstance(config, Mapping) else (config, None)
        crossing = Crossing(self)
        with in_pythons_words():
            columns, failures = self._native.aggregate(path, text, listed, flags, crossing)
            table = pd.DataFrame({name: crossing.column(cells) for name, cells in columns})
            if failures and not keep_failed:
                share = f"{len(failures)} of {len(failures) + len(table)}"
                error = _native.Error(f"{share} failed. The first: {failures[0]}")
                error.kind, error.table = failures[0].kind, table
                raise error
        for failure in failures:
            _listener.warned(str(failure))
        return table

    def ingest(
        self,
        plugin: Place,
        inputs: Places | None,
        target: Place,
        *,
        product_name: str | None = None,
        output_format: str | None = None,
        write_mode: str | None = None,
        input_filters: Iterable[str] | None = None,
        config_file: Place | None = None,
        plugins_dir: Places | None = None,
        storage_anonymous: bool = False,
        **options: Any,
    ) -> dict[str, Any]:
        """Appends `inputs` to a store, as `rhain ingest` does, and gives the summary. `options` are its `--option`s."""
        filters = None if input_filters is None else _json(_texts(input_filters))
        texts = {key: os.fspath(it) if isinstance(it, str | os.PathLike) else _json(it) for key, it in options.items()}
        flags = _flags(input_data=inputs, target=target, product_name=product_name, output_format=output_format)
        flags += _flags(write_mode=write_mode, input_filters=filters, config_file=config_file, plugins_dir=plugins_dir)
        flags += _flags(storage_anonymous=storage_anonymous, option=[f"{key}={text}" for key, text in texts.items()])
        with in_pythons_words():
            summary: dict[str, Any] = json.loads(self._native.ingest([*flags, "--", os.fspath(plugin)]))
        return summary


@functools.cache
def shared_runtime(settings: tuple[str, ...]) -> Runtime:
    """This process's one for these flags, so that the chunks that a Dask worker gets share threads and caches."""
    runtime = Runtime.__new__(Runtime)
    runtime._settings = settings
    runtime._native = _native.Runtime(settings, _listener)
    return runtime
