"""Calls to OpenDota: pacing, retries, the call budget, and checks on the shape of replies."""

import json
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Any

import httpx
import tenacity

from dota_draft.collect import OPENDOTA, URL_VARIABLE
from dota_draft.collect.database import FIELDS
from dota_draft.errors import UserError
from dota_draft.ingest.headers import TEAMS, shown
from dota_draft.terminal import note

KEY_VARIABLE = "OPENDOTA_API_KEY"
ATTEMPTS = 8  # tries for each call, with waits of 1, 2, 4 ... 60 s between them
# About ten minutes. All its users share two connections, and the other route needs far more calls.
EXPLORER_ATTEMPTS = 16
EMPTY_REPLIES = 3  # in a row, before "there is nothing here" is believed
MAX_REPLY = 256 << 20  # bytes; the widest window is about 20 MB
_KEY_WOULD_HELP = f"A key in {KEY_VARIABLE} lifts the limit."
_KEY_IGNORED = f"The key in {KEY_VARIABLE} is not being accepted: check it, and that no proxy drops its header."

Match = tuple[Any, ...]  # the values of `database.FIELDS`; the id is first and the start time second


class QueryTimeout(Exception):
    """/explorer gave up on a query that took too long."""


class Unavailable(UserError):
    """A failure that may be temporary."""


def stored_key() -> str:
    return os.environ.get(KEY_VARIABLE, "").strip()


def price(calls: int) -> str:
    return f"${math.ceil(calls / 100) / 100:,.2f}"


def changed(route: str, what: str) -> UserError:
    return UserError(f"OpenDota's {route} reply has changed: {what}. It was not stored. Look for a newer dota-draft.")


def _check_query(body: Any) -> None:
    """/explorer answers 400 with `err` for every database error, so only the message tells them apart."""
    if not isinstance(body, dict) or not (problem := str(body.get("err") or body.get("error") or "")):
        return
    if re.search("statement timeout|Query read timeout", problem):
        raise QueryTimeout
    if "err" not in body or re.search("does not exist|syntax error|permission denied", problem):
        raise changed("/explorer", f"it refuses the query with {problem[:200]!r} (try --route listing)")
    raise Unavailable(f"its database says {problem[:200]!r}")


def _spent(headers: httpx.Headers, window: str) -> bool:
    return bool(re.fullmatch(r"0|-\d+", headers.get(f"X-Rate-Limit-Remaining-{window}", "")))


def _match(route: str, row: Any) -> Match:
    """One row as a match.

    Junk values such as hero 0 are kept for the cohort to filter, but a value of a new type raises.
    """
    values: list[Any] = []
    for name in FIELDS:
        if not isinstance(row, dict) or name not in row:
            raise changed(route, f"a row has no '{name}'")
        value = row[name]
        if name in TEAMS and isinstance(value, list) and all(isinstance(hero, int | None) for hero in value):
            values.append(",".join(str(hero or 0) for hero in value))
        elif (value is None and name != "match_id") or (name in TEAMS and isinstance(value, str)):
            values.append(value)
        elif name not in TEAMS and re.fullmatch(r"True|False|-?[0-9]{1,12}(\.[0-9]+)?", str(value)):
            values.append(int(float(value)))  # a driver may quote a bigint
        else:
            raise changed(route, f"'{name}' holds {shown(value)}")
    return tuple(values)


def _rows(route: str, body: Any) -> list[Any]:
    if route == "/publicMatches":
        if not isinstance(body, list):
            raise changed(route, f"it is {shown(body)}, not a list")
        return body
    if not isinstance(body, dict) or not isinstance(body.get("rows"), list):
        raise changed(route, "it has no 'rows'")
    if body.get("rowCount", len(body["rows"])) != len(body["rows"]):
        raise changed(route, f"it holds {len(body['rows'])} of {shown(body['rowCount'])} rows")
    return body["rows"]


class OpenDota:
    def __init__(self, http: httpx.Client, key: str, max_calls: int | None) -> None:
        self.http, self._key, self.max_calls = http, key, max_calls
        self.calls = 0
        self.billed = bool(key)  # until a reply shows that the key is not being accepted
        self._next_call = 0.0  # Unix time
        self._day_spent = False

    def _daily_limit(self) -> UserError:
        midnight = datetime.fromtimestamp(time.time() // 86_400 * 86_400, UTC) + timedelta(1)
        hours = (midnight.timestamp() - time.time()) / 3600
        return UserError(
            f"OpenDota's daily limit is used up. Repeat the command after {midnight:%Y-%m-%d %H:%M} UTC "
            f"({hours:.1f} hours from now) to carry on. {_KEY_IGNORED if self._key else _KEY_WOULD_HELP}"
        )

    def _call(self, path: str, query: dict[str, Any]) -> tuple[int, Any]:
        if self._day_spent:
            raise self._daily_limit()
        if self.max_calls is not None and self.calls >= self.max_calls:
            raise UserError(f"The budget of {self.max_calls:,} calls is spent. Repeat the command to spend another.")
        time.sleep(max(0, self._next_call - time.time()))
        self.calls += 1
        try:
            with self.http.stream("GET", path, params=query) as reply:
                content = bytearray()
                for part in reply.iter_bytes():
                    content += part
                    if len(content) > MAX_REPLY:
                        raise changed(path, f"it is over {MAX_REPLY >> 20} MB")
        except httpx.RequestError as error:
            raise Unavailable(f"no reply ({type(error).__name__})") from None
        return self._judge(path, reply, content.replace(self._key.encode(), b"(key)") if self._key else content)

    def _judge(self, path: str, reply: httpx.Response, content: bytearray) -> tuple[int, Any]:
        status = reply.status_code
        if self.billed and "X-Rate-Limit-Remaining-Day" in reply.headers:  # sent only to callers without a key
            self.billed = False
            note(f"{_KEY_IGNORED} Carrying on within the free limits.")
        self._day_spent = _spent(reply.headers, "Day")
        if status == 429 or _spent(reply.headers, "Minute"):
            self._next_call = time.time() // 60 * 60 + 61  # limits follow the clock minute; a second spare for skew
        if status == 429:
            raise self._daily_limit() if b"daily" in content else Unavailable("the limit for this minute is used up")
        if path == "/explorer" and status == 403:
            raise UserError("/explorer is closed to this client (HTTP 403). Try the slower route: --route listing")
        if status >= 500:
            raise Unavailable(f"HTTP {status}")
        if reply.is_redirect:
            raise UserError(f"{path} is redirected (HTTP {status}). Give the new address with --base-url.")
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            raise Unavailable(f"HTTP {status} with a body that is not JSON") from None
        if status >= 400 and isinstance(body, dict) and "api key" in str(body.get("error")).lower():
            raise UserError(f"OpenDota refused the key: {shown(body['error'])}. Correct {KEY_VARIABLE}, or unset it.")
        if path == "/explorer" and status in (200, 400):
            _check_query(body)
        return status, body

    def _get(self, path: str, query: dict[str, Any], also: int | None = None) -> tuple[int, Any]:
        """A reply with status 200 or `also`."""

        def announce(state: tenacity.RetryCallState) -> None:
            note(f"{path}: {state.outcome and state.outcome.exception()}; waiting to try again.")

        attempts = EXPLORER_ATTEMPTS if path == "/explorer" else ATTEMPTS
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(Unavailable),
            wait=tenacity.wait_exponential(max=60) + tenacity.wait_random(0, 1),
            stop=tenacity.stop_after_attempt(attempts),
            sleep=time.sleep,
            before_sleep=announce,
            reraise=True,
        )
        try:
            status, body = retrying(self._call, path, query)
        except Unavailable as error:
            raise Unavailable(
                f"{self.http.base_url.host} failed {attempts} times on {path}: {error}. Repeat the command later."
            ) from None
        if status not in (200, also):
            raise UserError(f"{path} answered HTTP {status}: {shown(body)}. Check --base-url.")
        return status, body

    def _page(self, route: str, query: dict[str, Any]) -> list[Match]:
        """A page of matches, newest first, each id once.

        An empty reply is retried, since it would end the collection or leave a hole.
        """
        for empty_replies in range(EMPTY_REPLIES):
            time.sleep(empty_replies)
            _, body = self._get(route, query)
            if matches := [_match(route, row) for row in _rows(route, body)]:
                by_id = {match[0]: match for match in matches}
                return [by_id[match_id] for match_id in sorted(by_id, reverse=True)]
        return []

    def listing(self, below: int | None) -> list[Match]:
        """Up to 100 matches of every mode under an id, newest first. Empty when nothing is older."""
        matches = self._page("/publicMatches", {"less_than_match_id": below} if below else {})
        if below and matches and matches[0][0] >= below:
            raise changed("/publicMatches", "it ignores less_than_match_id")
        return matches

    def _explore(self, where: str) -> list[Match]:
        return self._page("/explorer", {"sql": f"SELECT {', '.join(FIELDS)} FROM public_matches WHERE {where}"})

    def window(self, low: int, high: int, condition: str) -> list[Match]:
        """The matches with low <= id < high that meet an SQL condition, newest first."""
        matches = self._explore(f"match_id >= {low} AND match_id < {high} AND {condition}")
        if matches and not low <= matches[-1][0] <= matches[0][0] < high:
            raise changed("/explorer", "it holds ids that were not asked for")
        return matches

    def id_below(self, high: int) -> int | None:
        """The newest id of any mode under `high`."""
        matches = self._explore(f"match_id < {high} ORDER BY match_id DESC LIMIT 1")
        return min(matches[0][0], high - 1) if matches else None

    def constants(self, resource: str) -> Any:
        """One of the tables of `dotaconstants`, such as heroes; None if the service lacks it."""
        status, body = self._get(f"/constants/{resource}", {}, also=404)
        return None if status == 404 else body

    def picks(self, match_id: int) -> Any:
        """A match's `picks_bans`; None if it has none or is unknown."""
        status, body = self._get(f"/matches/{match_id}", {}, also=404)
        if status == 404:
            return None
        if not isinstance(body, dict) or str(body.get("match_id")) != str(match_id):
            raise changed("/matches", "it lacks the 'match_id' that was asked for")
        if not isinstance(body.get("picks_bans"), list | None):
            raise changed("/matches", "'picks_bans' is not a list")
        return body.get("picks_bans")


@contextmanager
def connect(base_url: str | None, key: str, max_calls: int | None) -> Iterator[OpenDota]:
    """Open the client. With a key, it states the price before any call."""
    if base_url is None:
        base_url = os.environ.get(URL_VARIABLE) or OPENDOTA
    try:
        url = httpx.URL(base_url)
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UserError(f"--base-url {shown(base_url)} is not an http:// or https:// address.")
    if key:
        if not re.fullmatch(r"[0-9A-Fa-f-]{36}", key):
            raise UserError(f"{KEY_VARIABLE} is not a key, which is a UUID of 36 characters. Correct it, or unset it.")
        if url.scheme == "http" and url.host not in ("localhost", "127.0.0.1", "::1"):
            raise UserError(f"The key would travel unencrypted to {url.host}. Use https://, or unset {KEY_VARIABLE}.")
        if max_calls is None:
            raise UserError(
                f"{KEY_VARIABLE} is set, and keyed calls cost {price(100)} per 100. Give a budget, such as "
                f"--max-calls 5000 ({price(5000)}), or unset the key to stay on the free tier."
            )
        note(f"Calling with a key: at most {max_calls:,} calls, which cost up to {price(max_calls)}.")
    headers = {"User-Agent": "dota-draft"} | ({"Authorization": f"Bearer {key}"} if key else {})
    with httpx.Client(base_url=url, headers=headers, timeout=httpx.Timeout(60, connect=15)) as http:
        yield OpenDota(http, key, max_calls)
