"""A thin client for Alpaca's paper trading and market data APIs. It cannot be pointed at the live trading host."""

import os
import re
from collections.abc import Callable, Iterator
from typing import Any, Self, TypeVar
from urllib.parse import quote

from walkfold.errors import ConfigError, DataError, describe
from walkfold.utils import clock

PAPER = ("APCA_API_BASE_URL", "https://paper-api.alpaca.markets")
DATA = ("APCA_API_DATA_URL", "https://data.alpaca.markets")
_KEYS = {"APCA-API-KEY-ID": "APCA_API_KEY_ID", "APCA-API-SECRET-KEY": "APCA_API_SECRET_KEY"}
_ATTEMPTS = 6
_LONGEST_WAIT = 65.0

_Outcome = TypeVar("_Outcome")


class Unavailable(DataError):
    """Alpaca gave no answer, or one that says to try later. A request may still have taken effect."""


class Refused(DataError):
    """Alpaca has declined the request itself.

    Parameters
    ----------
    message : str
        The start of its body, with the keys taken out.
    """

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"Alpaca answered {status}: {message}")
        self.status = status


def _address(variable: str, usual: str) -> str:
    """Return the usual host, or a test server on this machine. Nothing else is accepted."""
    address = os.environ.get(variable, "").strip().rstrip("/").removesuffix("/v2") or usual
    if address != usual and not re.fullmatch(r"http://(127\.0\.0\.1|\[::1\]):[0-9]{1,5}", address):
        raise ConfigError(f"{variable} may only be {usual}, or a test server at http://127.0.0.1:PORT. Unset it.")
    return address


class Client:
    """Every request has a timeout, is tried at most six times, and keeps to the rate limit.

    Parameters
    ----------
    service : tuple of str
        `PAPER` or `DATA`: the environment variable that may name a test server, and the usual address.
    """

    def __init__(self, service: tuple[str, str]) -> None:
        import httpx

        variable, usual_address = service
        base = _address(variable, usual_address)
        keys = {header: os.environ.get(name, "").strip() for header, name in _KEYS.items()}
        if not all(re.fullmatch(r"[!-~]+", key) for key in keys.values()):
            raise ConfigError(f"Alpaca needs your paper account's keys. Set {' and '.join(_KEYS.values())}.")
        is_remote = base == usual_address
        self._http = httpx.Client(base_url=base, headers=keys, timeout=20, trust_env=is_remote, verify=is_remote)
        self._secrets = list(keys.values())
        self._pause = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request(self, method: str, path: str, **parts: Any) -> Any:
        """Make a request that is safe to repeat. Returns the decoded JSON, or None for an empty reply."""
        return _retried(lambda: self._request_once(method, path, **parts))

    def pages(self, path: str, params: dict[str, Any]) -> Iterator[Any]:
        """Yield each page of a long answer, as decoded JSON."""
        seen_tokens: list[str] = []
        while True:
            page = self.request("GET", path, params=params)
            yield page
            token = page.get("next_page_token")
            if not token:
                return
            if token in seen_tokens:
                raise Unavailable("Alpaca keeps sending the same page. Try later.")
            seen_tokens.append(token)
            params = params | {"page_token": token}

    def find_order(self, client_id: str) -> Any:
        """Return an order as Alpaca has it, or None if it has none."""
        return self._get_if_exists("/v2/orders:by_client_order_id", params={"client_order_id": client_id})

    def find_asset(self, name: str) -> Any:
        """Return an asset as Alpaca has it, or None if it has none."""
        return self._get_if_exists(f"/v2/assets/{quote(name, safe='')}")

    def _get_if_exists(self, path: str, **parts: Any) -> Any:
        try:
            return self.request("GET", path, **parts)
        except Refused as error:
            if error.status != 404:
                raise
            return None

    def place_order(self, order: dict[str, str]) -> Any:
        """Send an order at most once. After any failure, ask whether it arrived before sending it again.

        Parameters
        ----------
        order : dict
            The body of the request. It needs a unique ``client_order_id``.
        """

        def attempt() -> Any:
            try:
                return self._request_once("POST", "/v2/orders", json=order)
            except (Unavailable, Refused) as error:
                # A duplicate shares its status with other errors, so only a look-up can tell.
                if placed := self.find_order(order["client_order_id"]):
                    return placed
                raise error from None

        return _retried(attempt)

    def _request_once(self, method: str, path: str, **parts: Any) -> Any:
        """Send one request, after any pause that the rate limit asks for.

        A failure raises `Unavailable` if another try may work, `ConfigError` for bad keys, and otherwise `Refused`.
        """
        import httpx

        if self._pause:
            clock.current().sleep(self._pause)
        try:
            self._pause = 0.0
            reply = self._http.request(method, path, **parts)
            status = reply.status_code
            if status == 429 or reply.headers.get("X-RateLimit-Remaining") == "0":
                self._pause = _until_reset(reply.headers)
            if reply.is_success:
                return reply.json() if reply.content else None
        except (httpx.HTTPError, ValueError) as error:
            raise Unavailable(f"Alpaca cannot be reached ({describe(error)}). Check the network.") from None
        if status == 429 or status >= 500:
            raise Unavailable(f"Alpaca keeps answering {status}. Try later.")
        if status == 401 or (status == 403 and method == "GET" and path != "/v2/stocks/bars"):
            raise ConfigError(f"Alpaca does not accept the keys. Check {' and '.join(_KEYS.values())}.")
        one_line = " ".join(reply.text.split())
        any_secret = "|".join(map(re.escape, self._secrets))
        message = re.sub(any_secret, "...", one_line)
        raise Refused(status, message[:200])


def _until_reset(headers: Any) -> float:
    """Return the seconds to pause until the rate limit is reset, or 0 if the reply does not say."""
    reset = headers.get("X-RateLimit-Reset", "")
    if not reset.isdecimal():
        return 0.0
    seconds = int(reset) - clock.current().now().timestamp()
    return float(min(max(seconds, 1.0), _LONGEST_WAIT))


def _retried(work: Callable[[], _Outcome]) -> _Outcome:
    from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

    return Retrying(
        sleep=clock.current().sleep,
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(multiplier=0.5),
        retry=retry_if_exception_type(Unavailable),
        reraise=True,
    )(work)
