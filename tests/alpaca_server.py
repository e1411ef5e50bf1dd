"""A stand-in for Alpaca on loopback. Given the API's specifications, it checks every request and reply against them."""

import collections
import json
import math
import random
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pandas as pd
from jsonschema import Draft4Validator

import walkfold

KEYS = {"APCA_API_KEY_ID": "key-id", "APCA_API_SECRET_KEY": "very-secret"}
WORKING = ("accepted", "pending_new", "accepted_for_bidding", "new", "partially_filled")
OPEN = (*WORKING, "pending_cancel", "pending_replace", "done_for_day", "stopped", "suspended", "calculated", "held")


class FakeClock(walkfold.Clock):
    def __init__(self, time="2030-01-01"):
        self.time, self.slept, self.on_sleep = pd.Timestamp(time, tz="UTC"), [], lambda: None

    def now(self):
        return self.time

    def sleep(self, seconds, unless=None):
        self.slept.append(seconds)
        self.time += pd.Timedelta(seconds=seconds)
        self.on_sleep()


class Specification:
    def __init__(self, folder):
        self.apis = [
            json.loads(file.read_bytes(), object_hook=_with_null) for file in sorted(folder.glob("alpaca-*.json"))
        ]

    def check(self, method, path, query, body, status, reply):
        template = re.sub(r"/orders/.+", "/orders/{order_id}", path)
        template = re.sub(r"/assets/.+", "/assets/{symbol_or_asset_id}", template)
        api = next(api for api in self.apis if template in api["paths"])
        operation = api["paths"][template][method.lower()]

        def resolve(node):
            for key in node.get("$ref", "#").split("/")[1:]:
                node = api[key] if key == "components" else node[key]
            return node

        def validate(value, schema):
            Draft4Validator({"allOf": [schema], "components": api["components"]}).validate(value)

        parameters = {one["name"]: one for one in map(resolve, operation.get("parameters", ())) if one["in"] == "query"}
        assert {name for name, one in parameters.items() if one.get("required")} <= set(query) <= set(parameters)
        for name, text in query.items():
            validate(
                int(text) if parameters[name]["schema"].get("type") == "integer" else text, parameters[name]["schema"]
            )
        if body is not None:
            schema = operation["requestBody"]["content"]["application/json"]["schema"]
            validate(body, schema | {"additionalProperties": False})
        if status == 200:
            validate(reply, resolve(operation["responses"]["200"])["content"]["application/json"]["schema"])


def _with_null(schema):
    return (
        schema | {"type": [schema["type"], "null"]} if schema.get("nullable") is True and "type" in schema else schema
    )


class Alpaca(ThreadingHTTPServer):
    """While `is_open`, orders fill at once at `prices`, up to `fill_share` of their size.

    `faults` lists what to do to the next requests of a method: a status, "lost" or "504 late", which come after the
    request has taken effect. `chaos` is the chance of a random one.

    `buying_power` caps the value of positions and of open orders that add to them. `assets` overrides a symbol's
    fields, or with None removes it. `day_trades` are the round trips still allowed within a session. `bars` of less
    than a day are merged to the timeframe asked for, from midnight, whether or not the market is open.
    """

    def __init__(self, specification=None, clock=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.specification, self.clock, self.lock = specification, clock or FakeClock(), threading.RLock()
        self.orders, self.positions, self.prices, self.bars = {}, {}, {}, {}
        self.is_open, self.fill_share, self.rejecting, self.page = False, 1.0, False, 10_000
        self.faults, self.chaos, self.random = {"GET": [], "POST": [], "DELETE": []}, 0.0, random.Random(0)
        self.buying_power, self.day_trades, self.assets, self.opened_today = math.inf, math.inf, {}, set()
        self.requests, self.violations = [], []
        self.asset_ids = collections.defaultdict(lambda: str(uuid.uuid4()))
        url = f"http://127.0.0.1:{self.server_port}"
        self.environment = KEYS | {"APCA_API_BASE_URL": url, "APCA_API_DATA_URL": url}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, request, client_address):
        """A client that was killed midway is no fault of the server's."""

    def open_market(self, prices):
        with self.lock:
            self.is_open, self.prices = True, prices
            for order in self.orders.values():
                self._fill(order)

    def close_market(self):
        with self.lock:
            self.is_open, self.opened_today = False, set()
            for order in self.orders.values():
                order["status"] = "expired" if order["status"] in ("new", "partially_filled") else order["status"]

    def _fill(self, order):
        if not self.is_open or order["status"] not in WORKING:
            return
        done, price = float(order["filled_qty"]), self.prices[order["symbol"]]
        total = float(order["qty"]) if self.fill_share == 1 else float(order["qty"]) * self.fill_share // 1
        order["status"] = "filled" if self.fill_share == 1 else "partially_filled" if total else "new"
        if total > done:
            value = done * float(order["filled_avg_price"] or 0) + (total - done) * price
            order.update(filled_qty=str(total), filled_avg_price=str(value / total))
            change = (total - done) * (1 if order["side"] == "buy" else -1)
            self.positions[order["symbol"]] = held = self.positions.get(order["symbol"], 0) + change
            if held * change > 0:
                self.opened_today.add(order["symbol"])

    def replace(self, order, carries_fills):
        """The specification does not say whether the new order counts what the old one had filled."""
        new = order | {"id": str(uuid.uuid4()), "client_order_id": str(uuid.uuid4()), "replaces": order["id"]}
        if not carries_fills:
            left = float(order["qty"]) - float(order["filled_qty"])
            new |= {"qty": str(left), "filled_qty": "0", "filled_avg_price": None, "status": "new"}
        order.update(status="replaced", replaced_by=new["id"])
        self.orders[new["client_order_id"]] = new
        return new

    def rename(self, old, new):
        """Change a ticker. The asset keeps its id, position, orders and history, and the old ticker is unknown."""
        with self.lock:
            for by_symbol in (self.asset_ids, self.positions, self.bars):
                if old in by_symbol:
                    by_symbol[new] = by_symbol.pop(old)
            for order in self.orders.values():
                if order["symbol"] == old:
                    order["symbol"] = new
            self.assets[old] = None

    def _asset(self, symbol_or_id):
        symbols = {asset_id: symbol for symbol, asset_id in self.asset_ids.items()}
        symbol = symbols.get(symbol_or_id, symbol_or_id)
        changes = self.assets.get(symbol, {})
        if changes is None or not re.fullmatch(r"[A-Z][A-Z0-9]*(\.[A-Z]+)?", symbol):
            return None
        flags = dict.fromkeys(("tradable", "marginable", "shortable", "easy_to_borrow", "fractionable"), True)
        about = {"id": self.asset_ids[symbol], "class": "us_equity", "exchange": "NYSE", "status": "active"}
        return about | flags | {"symbol": symbol, "name": symbol} | changes

    def _committed(self):
        """An open order that adds to a position counts at once. One that reduces it frees nothing until it fills."""
        sizes = {symbol: abs(size) for symbol, size in self.positions.items()}
        for order in self.orders.values():
            left = (float(order["qty"]) - float(order["filled_qty"])) * (1 if order["side"] == "buy" else -1)
            if order["status"] in OPEN and left * self.positions.get(order["symbol"], 0) >= 0:
                sizes[order["symbol"]] = sizes.get(order["symbol"], 0) + abs(left)
        return sum(size * self.prices.get(symbol, 0) for symbol, size in sizes.items())

    def _refusal(self, symbol, size, held):
        asset, adds = self._asset(symbol), size * held >= 0
        if not asset or not asset["tradable"]:
            return 422, {"message": f"asset {symbol} not found or not active"}
        if adds and size < 0 and not asset["shortable"]:
            return 422, {"message": f"asset {symbol} cannot be sold short"}
        if self.rejecting or (adds and self._committed() + abs(size) * self.prices.get(symbol, 0) > self.buying_power):
            return 403, {"message": "insufficient buying power"}
        if not adds and symbol in self.opened_today:
            if not self.day_trades:
                return 403, {"message": "trade denied due to pattern day trading protection"}
            self.day_trades -= 1
        return None

    def answer(self, method, path, query, body):
        if path == "/v2/stocks/bars":
            return self._bars(query)
        if path == "/v2/positions":
            return 200, [_position(name, self.asset_ids[name], size) for name, size in self.positions.items() if size]
        if method == "POST":
            return self._accept(body)
        if path.startswith("/v2/assets/"):
            asset = self._asset(path.removeprefix("/v2/assets/"))
            return (200, asset) if asset else (404, {"message": "asset not found"})
        if "client_order_id" in query:
            order = self.orders.get(query["client_order_id"])
            return (200, order) if order else (404, {"message": "order not found"})
        order = next(one for one in self.orders.values() if path.endswith(one["id"]))
        if method == "GET":
            return 200, order
        if order["status"] not in OPEN or order["status"] in ("pending_cancel", "pending_replace"):
            return 422, {"message": "order is not cancelable"}
        order["status"] = "canceled"
        return 204, None

    def _accept(self, body):
        symbol, size = body["symbol"], float(body["qty"]) * (1 if body["side"] == "buy" else -1)
        held = self.positions.get(symbol, 0)
        if body["client_order_id"] in self.orders:
            return 422, {"message": "client_order_id must be unique"}
        if refusal := self._refusal(symbol, size, held):
            return refusal
        assert len(body["client_order_id"]) <= 48
        assert held * round(held + size, 9) >= 0, "one order cannot reverse a position"
        assert round(held + size, 9) >= 0 or size % 1 == 0, "a fraction cannot be short"
        assert not [one for one in self.orders.values() if one["symbol"] == symbol and one["status"] in OPEN], (
            "two open orders"
        )
        order = body | {"id": str(uuid.uuid4()), "notional": None, "filled_qty": "0", "filled_avg_price": None}
        self.orders[body["client_order_id"]] = order = order | {
            "status": "accepted",
            "asset_id": self.asset_ids[symbol],
        }
        self._fill(order)
        return 200, order

    def _bars(self, query):
        start, end = pd.Timestamp(query["start"]), pd.Timestamp(query["end"])
        if end > self.clock.now() - pd.Timedelta(minutes=15):
            return 403, {"message": "subscription does not permit querying recent SIP data"}
        rows = []
        for symbol in sorted(set(query["symbols"].split(",")) & set(self.bars)):
            part = _merged(self.bars[symbol], query["timeframe"])[start:end]
            for time, bar in zip(part.index, part.to_dict("records"), strict=True):
                factor = bar.get("factor", 1) if query["adjustment"] == "all" else 1
                prices = {name[0]: bar[name] * factor for name in ("open", "high", "low", "close")}
                stamp = time.tz_convert("UTC").strftime("%Y-%m-%dT%H:%M:%SZ")
                rows.append((symbol, prices | {"t": stamp, "v": int(bar["volume"]), "n": 1, "vw": prices["c"]}))
        first, found = int(query.get("page_token", 0)), {}
        for symbol, bar in rows[first : (last := first + min(self.page, int(query["limit"])))]:
            found.setdefault(symbol, []).append(bar)
        return 200, {"bars": found, "next_page_token": str(last) if last < len(rows) else None}


def _merged(bars, timeframe):
    count, unit = re.fullmatch(r"([1-5]?[0-9])(Min|Hour|Day)", timeframe).groups()
    if unit == "Day":
        return bars
    rules = {"open": "first", "high": "max", "low": "min", "close": "last", "volume": "sum"}
    return bars.resample(count + {"Min": "min", "Hour": "h"}[unit]).agg(rules).dropna()


def _position(symbol, asset_id, size):
    amounts = "avg_entry_price market_value cost_basis unrealized_pl unrealized_plpc unrealized_intraday_pl"
    amounts += " unrealized_intraday_plpc current_price lastday_price change_today"
    about = {"asset_id": asset_id, "exchange": "NYSE", "asset_class": "us_equity", "asset_marginable": True}
    side = "long" if size > 0 else "short"
    return dict.fromkeys(amounts.split(), "0") | about | {"symbol": symbol, "qty": str(size), "side": side}


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        server, url, size = self.server, urlsplit(self.path), int(self.headers.get("Content-Length", 0))
        request = (
            self.command,
            url.path,
            dict(parse_qsl(url.query)),
            json.loads(self.rfile.read(size)) if size else None,
        )
        with server.lock:
            server.requests.append(request)
            queue, random_fault = server.faults[self.command], server.random.choice([429, 504, "lost", "504 late"])
            fault = queue.pop(0) if queue else random_fault if server.random.random() < server.chaos else None
            status, reply = self._outcome(request, fault)
            content = b"" if reply is None else json.dumps(reply).encode()
        if fault == "lost":
            return
        self.send_response(504 if fault == "504 late" else status)
        if fault == 429:
            self.send_header("X-RateLimit-Reset", str(int(server.clock.now().timestamp()) + 7))
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_DELETE = do_GET

    def _outcome(self, request, fault):
        if [self.headers.get(name.replace("_", "-")) for name in KEYS] != list(KEYS.values()):
            return 401, {"message": "unauthorized"}
        if isinstance(fault, int):
            return fault, {"message": "try later"}
        try:
            status, reply = self.server.answer(*request)
            if self.server.specification:
                self.server.specification.check(*request, status, reply)
        except Exception as error:
            self.server.violations.append(repr(error))
            return 422, {"message": "not allowed"}
        return status, reply
