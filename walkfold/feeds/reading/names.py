"""What columns are called. Teaching walkfold a new name or language takes a word in this table."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

# For each role, groups of names from the most to the least certain.
_NAMES = {
    "date": (
        "date, datetime, date time, trade date, trading date, trading day, exchange date, observation date, "
        "price date, quote date, as of date, dates, gmt time, utc time, local time, datum, handelstag, fecha, "
        "data, séance, tarih, дата, 日期, 交易日期, 交易日, 日付, 날짜, 일자, datadate, dlycaldt, mthcaldt, yyyyq",
        "timestamp, open time, time period, start time, zeitstempel, day, tag, jour, día, dzień, month, period, "
        "index, dt, ds, ts, yyyymm, 时间戳",
        "unix, unix time, unix timestamp, epoch, close time",
    ),
    "time": ("time, hour, zeit, uhrzeit, heure, hora, ora, tijd, czas, godzina, время, 时间, 時間, 交易时间, 時刻",),
    # It stays the same when a ticker changes, and is never given to another security.
    "identifier": ("permno, lpermno",),
    "published": ("rdq, datekey, filed, filing date, date filed, published, publication date, release date",),
    "symbol": (
        "symbol, ticker, tic, tsymbol, ts code, ric, símbolo, symbole, 代码, 股票代码, 证券代码, 代碼",
        "stock, instrument, security, asset, code, código, pair, sym, isin, wkn, name, nombre, nome, nom, nazwa, "
        "aktie, ativo, walor, unique id, 名称",
    ),
    "open": (
        "open, opening, open price, opening price, px open, first, eröffnung, eroeffnung, eröffnungskurs, "
        "eröffn, erster, anfang, ouverture, ouv, premier, apertura, abertura, otwarcie, kurs otwarcia, açılış, "
        "откр, открытие, 开盘, 开盘价, 開盤, 開盤價, 今开, 始値, 시가, openprc, dlyopen, prcod",
    ),
    "high": (
        "high, high price, highest, px high, day high, max, maximum, hoch, höchst, höchstkurs, tageshoch, haut, "
        "plus haut, máximo, máxima, máx, alto, massimo, hoog, najwyższy, maksimum, kurs maksymalny, yüksek, "
        "макс, максимум, 最高, 最高价, 最高價, 高, 高値, 고가, askhi, dlyhigh, prchd, prchm",
    ),
    "low": (
        "low, low price, lowest, px low, day low, min, minimum, tief, tiefst, tiefstkurs, tagestief, bas, "
        "plus bas, mínimo, mínima, bajo, laag, najniższy, kurs minimalny, düşük, мин, минимум, 最低, 最低价, "
        "最低價, 低, 安値, 저가, bidlo, dlylow, prcld, prclm",
    ),
    "close": (
        "close, closing, close price, closing price, close last, px last, schluss, schlusskurs, clôture, "
        "fermeture, cours de clôture, cierre, precio de cierre, cerrar, fechamento, fecho, fechar, chiusura, slot, "
        "slotkoers, zamknięcie, kurs zamknięcia, kapanış, закрытие, 收盘, 收盘价, 收盤, 收盤價, 終値, 종가, prc, "
        "dlyprc, mthprc, prccd, prccm",
        "dlyclose, altprc, last, last price, settle, settlement, zuletzt, letzter, dernier, último, ostatnio, ostatni, "
        "şimdi, 最新价",
        "price, prices, ltp, nav, kurs, preis, cours, prix, precio, preço, cotação, prezzo, koers, cena, fiyat, "
        "цена, 价格, 单位净值",
        "value, values, rate, level, wert, valeur, valor, wartość",
    ),
    "adj_close": (
        "adj close, adjusted close, close adj, close adjusted, adjusted, adj price, adjusted price, "
        "adjusted closing price, adj schluss, bereinigter schlusskurs, schlusskurs bereinigt, "
        "angepasster schlusskurs, clôture ajustée, cours de clôture ajusté, cierre ajustado, "
        "precio de cierre ajustado, fechamento ajustado, fecho ajustado, chiusura aggiustata, "
        "zamknięcie skorygowane, skorygowane zamknięcie, 复权收盘价, 复权收盘, 调整后收盘价, 調整後終値",
    ),
    "volume": (
        "stuecke, stücke, stück, shares traded, tickvol, tick volume",
        "volume, vol, px volume, total traded quantity, volumen, volumi, wolumen, wol, hacim, объём, объем, "
        "成交量, 交易量, 出来高, 売買高, 거래량, 成交股數, dlyvol, mthvol, cshtrd, cshtrm",
        "quantity, qty, size",
    ),
    "total_return": ("ret, dlyret, mthret", "retx, dlyretx, mthretx"),
    "delisting_return": ("dlret, delret", "dlretx"),
    "unadjusted": ("unadjusted close, close unadj, unadj close, close unadjusted",),
    # An adjusted price is the price times this.
    "multiplier": ("adj factor, 复权因子",),
    "dividend": ("dividend, dividends, ex dividend, div cash, dividend amount, cash dividend, dividende, dividendo",),
    "split": ("split, splits, stock split, stock splits, split ratio, split factor, split coefficient",),
    # An adjusted price is the price over this.
    "factor": ("cfacpr, dlycumfacpr, mthcumfacpr, ajexdi, ajexm",),
}
# Names that mean a role only beside one another, since each is also a ticker.
_LETTERS = {"t": "date", "o": "open", "h": "high", "l": "low", "c": "close", "v": "volume"}
_WIDEST_LETTERED_HEADER = 12
# A column whose name holds one of these words is never one of the bar's prices, nor a symbol's.
_DERIVED = re.compile(
    r"(?i)%|\b(prev|previous|pre|prior|change|chg|pct|return|returns|ret|diff|log|ma|sma|ema|52w|dividends?|splits?)\b"
)
_RETURN = re.compile(
    r"(?i)(^|[\W_]+)((daily|weekly|monthly|simple|total|net|dly|mth)[\W_]*)?(returns?|rets?|rendite)([\W_]+|$)"
)
_CODES = re.compile(r"(?i)permco|gvkey|n?cusip|sedol|shrout|shrcd|h?exchcd|h?siccd|naics|.*[ _]id")
# Under these, a minus marks the midpoint of the bid and the ask, or a quote in place of a trade. Zero is no price.
_SIGNED = {"prc", "dlyprc", "mthprc", "altprc", "openprc", "askhi", "bidlo"}
_BID = re.compile(r"(?i)\b(bid|buy|geld|kauf|achat|compra|denaro)(?=\b|open|high|low|close|price|kurs)")
_ASK = re.compile(
    r"(?i)\b(ask|offer|sell|brief|verkauf|vente|venta|venda|lettera)(?=\b|open|high|low|close|price|kurs)"
)
PRICE_ROLES = ("open", "high", "low", "close", "adj_close")
VALUE_ROLES = (*PRICE_ROLES, "volume")
EVENT_ROLES = ("dividend", "split")
CLOSE_ROLES = ("close", "adj_close")
VAGUE = 3
"""The doubt of names such as "value" and "rate", which may well head something other than a close."""


class NameMatch(NamedTuple):
    """The role that a column's name suggests. A doubt of 0 is certain, and higher ones are less so."""

    role: str
    doubt: int


class Candidate(NamedTuple):
    """A column that may fill a role. Sorting puts the most certain first, and then the leftmost."""

    doubt: int
    position: int


CandidatesByRole = dict[str, list[Candidate]]


def _key(name: str) -> str:
    """Reduce a name to its letters and digits, without a bracketed unit or a leading number such as "4. ".

    A name in Latin script loses its accented letters too, since a wrong code page garbles just those.
    """
    name = unicodedata.normalize("NFKC", name).strip().lower()
    name = re.sub(r"(?<=.)[(\[][^)\]]*[)\]]|^\d+\.\s", "", name)
    letters = re.sub(r"[\W_]", "", name)
    if re.search("[a-z]", letters):
        return re.sub(r"[^a-z0-9]", "", letters)
    return letters


def _without_accents(name: str) -> str:
    # Unicode does not decompose these two letters.
    name = name.translate(str.maketrans("łı", "li"))
    return re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))


@cache
def _matches_by_key() -> dict[str, NameMatch]:
    """Index every known name, as it is spelled with and without its accents."""
    matches = {}
    for role, groups in _NAMES.items():
        for doubt, names in enumerate(groups):
            match = NameMatch(role, doubt)
            for name in names.split(", "):
                matches[_key(name)] = match
                matches[_key(_without_accents(name))] = match
    return matches


def role_of(name: str) -> NameMatch | None:
    """Return the role that a column's name suggests, and how doubtful that is."""
    if "%" in name or re.search(r"(?i)[(\[]\W*(prev|prior)", name):
        return None
    match = _matches_by_key().get(_key(name))
    if match and match.role == "close" and re.search(r"(?i)\(adj", name):
        return NameMatch("adj_close", doubt=0)
    # A volume may be followed by its unit, as in "Volume BTC".
    if match is None and re.match(r"(?i)\s*vol(ume)?[ _](?!ma\b)\w+\s*$", name):
        return NameMatch("volume", doubt=2)
    return match


def has_role(name: str, *roles: str) -> bool:
    """Tell whether a column's name suggests one of these roles."""
    match = role_of(name)
    return match is not None and match.role in roles


def roles_of(names: Sequence[str]) -> tuple[NameMatch | None, ...]:
    """Match each name of a whole header row, in which o, h, l and c have a role if they all appear."""
    return _roles_of(tuple(names))


def role_names(names: Sequence[str]) -> list[str]:
    """Return the role of each name of a whole header row, or an empty string where it has none."""
    return [match.role if match else "" for match in roles_of(names)]


@lru_cache(maxsize=16)
def _roles_of(names: tuple[str, ...]) -> tuple[NameMatch | None, ...]:
    is_lettered = len(names) <= _WIDEST_LETTERED_HEADER and {"o", "h", "l", "c"} <= set(map(_key, names))
    matches: list[NameMatch | None] = []
    for name in names:
        if is_lettered and _key(name) in _LETTERS:
            matches.append(NameMatch(_LETTERS[_key(name)], doubt=0))
        else:
            matches.append(role_of(name))
    return tuple(matches)


def candidates_by_role(names: Sequence[str], positions: Iterable[int], taken: Mapping[str, int]) -> CandidatesByRole:
    """List each role's candidates among the `positions` that are not `taken`, the most certain first."""
    matches = roles_of(names)
    by_role: CandidatesByRole = {}
    for position in positions:
        match = matches[position]
        if match and position not in taken.values():
            by_role.setdefault(match.role, []).append(Candidate(match.doubt, position))
    return {role: sorted(candidates) for role, candidates in by_role.items()}


def is_derived(name: str) -> bool:
    """Tell a change, return or average from a price. All-capital tickers such as MA are prices."""
    return bool(_DERIVED.search(name.replace("_", " "))) and not re.fullmatch(r"[A-Z]{1,4}", name.strip())


def is_return(name: str) -> bool:
    """Tell whether a column is called a return, as ``ret`` and ``SPY daily return`` are."""
    return without_return(name) != name.strip()


def without_return(name: str) -> str:
    """Strip words such as ``daily return`` from a heading. What is left may be a symbol."""
    return _RETURN.sub("", name).strip()


def is_code(name: str) -> bool:
    """Tell whether a name is that of an identifier, a classification, a count of shares or an adjustment."""
    if _CODES.fullmatch(name.strip()):
        return True
    return has_role(name, "identifier", "factor", "total_return", "delisting_return")


def is_from_yfinance(names: Sequence[str]) -> bool:
    """Tell whether a table has the headings of yfinance, whose prices are already adjusted for splits and dividends."""
    text = re.sub(r"[ _]", "", "|".join(names).lower())
    return "dividends" in text and "stocksplits" in text


def is_quarter(name: str) -> bool:
    """Tell whether a column is called a quarter, or a year and a quarter in five digits."""
    return _key(name) in ("quarter", "qtr", "quartal", "trimestre", "yyyyq")


def is_signed(name: str) -> bool:
    """Tell whether a column is one of CRSP's prices, whose sign is a flag and no part of the value."""
    return _key(name) in _SIGNED


def bids_and_asks(names: Sequence[str]) -> dict[int, tuple[int, str]]:
    """Pair the columns whose names differ only in the side of the quote, as ``BidOpen`` and ``AskOpen`` do.

    The result maps each bid's position to its ask's position and the rest of their name, here ``Open``.
    """
    bids: dict[str, int] = {}
    asks: dict[str, int] = {}
    for position, name in enumerate(names):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|[_()]", " ", name)
        for side, pattern in ((bids, _BID), (asks, _ASK)):
            rest, count = pattern.subn("", words)
            if count == 1:
                field = " ".join(rest.split()).strip(" .:-")
                side[field] = position
    return {position: (asks[field], field) for field, position in bids.items() if field in asks}


class SplitName(NamedTuple):
    """The two parts of a heading such as ``SPY.Close``."""

    symbol: str
    field: str


def split_symbol(name: str) -> SplitName | None:
    """Split a name such as ``SPY.Close``, ``Close_SPY`` or ``('Close', 'SPY')`` into symbol and field.

    Every gap is tried both ways round. The longest known field wins, so that ``Adj Close`` stays whole.
    """
    name = name.strip("() ").replace("'", "")
    splits = []
    for gap in re.finditer(r"[\s._,:|]+", name):
        left = name[: gap.start()]
        right = name[gap.end() :]
        for symbol, field in ((left, right), (right, left)):
            if symbol and _is_field(field) and not is_derived(symbol):
                splits.append(SplitName(symbol, field))
    return max(splits, key=lambda split: len(split.field), default=None)


def _is_field(name: str) -> bool:
    match = _matches_by_key().get(_key(name))
    return match is not None and match.role in (*VALUE_ROLES, *EVENT_ROLES) and match.doubt < VAGUE
