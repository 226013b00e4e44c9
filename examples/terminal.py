"""A store terminal: accepts paid orders, and prints kitchen tickets on standard output.

    DOCKET_TOKEN=... python3 examples/terminal.py gangnam [127.0.0.1:7420] [--tls]

It needs Python 3.11 or later. Its feed cursor and what it has printed are stored in
terminal-STORE_ID.db, in the working directory.

An event only identifies the order to read. The terminal prints the difference between that order's
current state and what it has printed, so a live event, a resumed feed and a snapshot are handled
alike, and an order that ended while the terminal was offline is never printed.
"""

import argparse
import asyncio
import collections
import contextlib
import dataclasses
import json
import os
import random
import sqlite3
import sys
import time
import urllib.parse
from collections.abc import AsyncIterator
from datetime import UTC, datetime
from typing import Any, Literal

Json = dict[str, Any]

PING_INTERVAL_SECONDS = 20
RESPONSE_TIMEOUT_SECONDS = 30
MIN_RECONNECT_DELAY_SECONDS = 0.5
MAX_RECONNECT_DELAY_SECONDS = 10
# A snapshot is one line that contains every open order.
MAX_LINE_BYTES = 1 << 30

UNPREPARED_STATUSES = {"PENDING_STORE_ACCEPT", "ACCEPTED", "IN_PREPARATION"}
OPEN_STATUSES = UNPREPARED_STATUSES | {"PENDING_PAYMENT", "READY_FOR_PICKUP"}
RETRYABLE_ERROR_CODES = {"overloaded", "rate_limited"}
# The heading of the notice, by the cause that ended the order.
STOP_HEADINGS = {
    "order.cancel": "CANCELED",
    "order.reject": "REJECTED",
    "order.fail": "FAILED",
    "timeout": "TIMED OUT",
}

SCHEMA = """
-- A second process with the same file would print every ticket twice.
PRAGMA locking_mode = EXCLUSIVE;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS cursor (id INTEGER PRIMARY KEY, sequence TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS orders (
    order_id TEXT PRIMARY KEY, state TEXT NOT NULL, record TEXT NOT NULL, updated_at TEXT NOT NULL);
CREATE INDEX IF NOT EXISTS orders_by_state ON orders (state, updated_at);
CREATE TABLE IF NOT EXISTS print_jobs (
    id INTEGER PRIMARY KEY, text TEXT NOT NULL, is_started INTEGER DEFAULT FALSE);
COMMIT;
"""


class CommandError(Exception):
    """An error response that a retry would not change."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


class Connection:
    """A JSON-RPC connection with one call in flight. Raises OSError if a reconnect may help."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.reader = reader
        self.writer = writer
        self.events: collections.deque[Json] = collections.deque()

    async def call(self, method: str, **params: Any) -> Json:
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        self.writer.write(json.dumps(request).encode() + b"\n")
        result = None
        while result is None:
            result = await asyncio.wait_for(self.read_message(), RESPONSE_TIMEOUT_SECONDS)
        return result

    async def read_events(self, duration_seconds: float) -> AsyncIterator[Json]:
        """Yields the feed's events in order, until `duration_seconds` have passed."""
        deadline = time.monotonic() + duration_seconds
        while (remaining_seconds := deadline - time.monotonic()) > 0:
            if self.events:
                yield self.events.popleft()
            else:
                try:
                    await asyncio.wait_for(self.read_message(), remaining_seconds)
                except TimeoutError:
                    return

    async def read_message(self) -> Json | None:
        """Reads one line. Returns a call's result, or queues an event and returns None."""
        line = await self.reader.readline()
        if not line.endswith(b"\n"):
            raise ConnectionError("the server closed the connection")
        message = json.loads(line)
        if error := message.get("error"):
            if error["data"]["code"] in RETRYABLE_ERROR_CODES:
                raise ConnectionError(error["message"])
            raise CommandError(error["data"]["code"], error["message"])
        if message.get("method") == "event":
            self.events.append(message["params"])
        result: Json | None = message.get("result")
        return result


@dataclasses.dataclass
class OrderRecord:
    """The printed state of one order."""

    state: Literal["scheduled", "printed", "closed", "reopened"]
    pickup_number: int
    due_at: str | None = None
    # The printed quantity of each line, less printed refunds, by line_id.
    quantities: dict[str, int] = dataclasses.field(default_factory=dict)


class Database:
    """The terminal's durable state. Each write is committed before its method returns."""

    def __init__(self, path: str) -> None:
        self.sqlite = sqlite3.connect(path)
        self.sqlite.executescript(SCHEMA)

    def get_cursor(self) -> str | None:
        row = self.sqlite.execute("SELECT sequence FROM cursor").fetchone()
        return row[0] if row else None

    def set_cursor(self, sequence: str) -> None:
        with self.sqlite:
            self.sqlite.execute("REPLACE INTO cursor VALUES (1, ?)", [sequence])

    def get_record(self, order_id: str) -> OrderRecord | None:
        query = "SELECT record FROM orders WHERE order_id = ?"
        row = self.sqlite.execute(query, [order_id]).fetchone()
        return OrderRecord(**json.loads(row[0])) if row else None

    def list_open_records(self) -> dict[str, OrderRecord]:
        query = """SELECT order_id, record FROM orders
                   WHERE state IN ('scheduled', 'printed', 'reopened') ORDER BY order_id"""
        rows = self.sqlite.execute(query)
        return {order_id: OrderRecord(**json.loads(record)) for order_id, record in rows}

    def save_record(self, order_id: str, record: OrderRecord, lines: list[str]) -> None:
        """Stores `record` and queues `lines` for the printer, in one transaction."""
        with self.sqlite:
            row = [order_id, record.state, json.dumps(dataclasses.asdict(record))]
            self.sqlite.execute("REPLACE INTO orders VALUES (?, ?, ?, datetime('now'))", row)
            if lines:
                text = "".join(f"{replace_control_characters(line)}\n" for line in lines)
                self.sqlite.execute("INSERT INTO print_jobs (text) VALUES (?)", [text])

    def delete_expired_records(self) -> None:
        with self.sqlite:
            self.sqlite.execute(
                """DELETE FROM orders WHERE state = 'closed'
                   AND updated_at < datetime('now', '-30 days')"""
            )

    def run_print_jobs(self) -> None:
        """Prints the queue. A job interrupted by a crash or printer error is marked REPRINT."""
        query = "SELECT id, text, is_started FROM print_jobs ORDER BY id"
        for job_id, text, is_started in self.sqlite.execute(query).fetchall():
            with self.sqlite:
                self.sqlite.execute("UPDATE print_jobs SET is_started = 1 WHERE id = ?", [job_id])
            write_to_printer(f"REPRINT: check for a duplicate\n{text}" if is_started else text)
            with self.sqlite:
                self.sqlite.execute("DELETE FROM print_jobs WHERE id = ?", [job_id])


def write_to_printer(text: str) -> None:
    """Replace this with your printer's driver. Exits on failure, so no order is missed."""
    try:
        sys.stdout.buffer.write(f"{text}\n".encode(sys.stdout.encoding, errors="replace"))
        sys.stdout.buffer.flush()
    except OSError as error:
        sys.exit(f"cannot write to the printer: {error}")


def replace_control_characters(text: str) -> str:
    """Customers write notes: an ESC could open the cash drawer, and a newline forge a line."""
    return "".join(character if character.isprintable() else " " for character in text)


def has_passed(instant: str) -> bool:
    return datetime.fromisoformat(instant) <= datetime.now(UTC)


def count_units(line: Json) -> int:
    """Returns the number of units of `line` that have not been refunded."""
    return int(line["quantity"] - line.get("refunded_quantity", 0))


def format_line(line: Json, quantity: int) -> list[str]:
    output = [f"{quantity} x {line['name']}"]
    for option in line["option_details"]:
        group_name = option.get("group_name")
        output.append(
            f"    {group_name}: {option['name']}" if group_name else f"    {option['name']}"
        )
    if line["note"]:
        output.append(f"    Note: {line['note']}")
    return output


def format_ticket(order: Json) -> list[str]:
    promised_at = datetime.fromisoformat(order["promised_at"]).astimezone()
    output = [
        f"NEW #{order['pickup_number']}",
        f"Promised for {promised_at:%a %H:%M}, {order['fulfillment']}",
    ]
    for line in order["lines"]:
        if quantity := count_units(line):
            output += format_line(line, quantity)
    if order["note"]:
        output.append(f"Order note: {order['note']}")
    return output


def format_stop_notice(order: Json) -> list[str]:
    """Returns the notice for a closed `order`, which is empty if it was completed or a no-show."""
    entry = next(entry for entry in order["timeline"] if entry["to"] not in OPEN_STATUSES)
    if entry["to"] in ("COMPLETED", "NO_SHOW"):
        return []
    heading = STOP_HEADINGS.get(entry["cause"], "ENDED")
    output = [f"{heading} #{order['pickup_number']}: do not make"]
    if reason := entry.get("reason"):
        output.append(f"Reason: {reason}")
    return output


def plan_update(
    order: Json, record: OrderRecord | None, is_due: bool
) -> tuple[OrderRecord, list[str]]:
    """Returns the record that replaces `record` for `order`, and the lines to print."""
    pickup_number = order["pickup_number"]
    is_printed = record is not None and record.state == "printed"
    quantities = {str(line["line_id"]): count_units(line) for line in order["lines"]}

    if order["status"] not in OPEN_STATUSES:
        return OrderRecord("closed", pickup_number), format_stop_notice(order) if is_printed else []

    if record and is_printed:
        output = []
        for line_id, line in zip(quantities, order["lines"]):
            printed_quantity = record.quantities.get(line_id, 0)
            # A failed refund restores its units, but the kitchen has already discarded them.
            quantities[line_id] = min(quantities[line_id], printed_quantity)
            if refunded_quantity := printed_quantity - quantities[line_id]:
                output += format_line(line, refunded_quantity)
        if output:
            output.insert(0, f"REFUNDED from #{pickup_number}: do not make")
        return OrderRecord("printed", pickup_number, quantities=quantities), output

    if record and record.state == "reopened":
        return record, []
    if order["status"] not in UNPREPARED_STATUSES:
        return OrderRecord("closed", pickup_number), []
    if record and record.state == "closed":
        # The server was restored to a point before the order ended. Only staff know its outcome.
        notice = f"ALREADY ENDED #{pickup_number}: do not make; repeat its last steps at the till"
        return OrderRecord("reopened", pickup_number), [notice]
    if order["due_at"] and not (is_due or has_passed(order["due_at"])):
        return OrderRecord("scheduled", pickup_number, due_at=order["due_at"]), []
    return OrderRecord("printed", pickup_number, quantities=quantities), format_ticket(order)


class Session:
    """A subscription to a store's feed over one connection.

    The cursor is stored after its event is handled, and handling an event twice changes nothing.
    """

    def __init__(self, connection: Connection, database: Database) -> None:
        self.connection = connection
        self.database = database

    async def subscribe(self, store_id: str) -> None:
        after = self.database.get_cursor()
        result = await self.connection.call("feed.subscribe", store_id=store_id, after=after)
        if "orders" in result:
            # A snapshot omits the orders that have ended, so the stored open ones are read too.
            order_ids = {order["order_id"] for order in result["orders"]}
            for order_id in sorted(order_ids.union(self.database.list_open_records())):
                await self.sync_order(order_id)
        self.database.set_cursor(result["sequence"])

    async def process_events(self) -> None:
        while True:
            async for event in self.connection.read_events(PING_INTERVAL_SECONDS):
                if order_id := event["data"].get("order_id"):
                    await self.sync_order(order_id, is_due=event["type"] == "order.due")
                self.database.set_cursor(event["sequence"])
            await self.connection.call("ping")
            # If the local clock is behind, a snapshot can replace an order's `order.due` event
            # while its due_at still appears to be in the future.
            for order_id, record in self.database.list_open_records().items():
                if record.due_at and has_passed(record.due_at):
                    await self.sync_order(order_id)
            self.database.delete_expired_records()

    async def sync_order(self, order_id: str, is_due: bool = False) -> None:
        """Prints the order's changes since its stored record, then accepts it if it is pending."""
        record = self.database.get_record(order_id)
        order = await self.try_call("not_found", "order.get", order_id)
        should_accept = False
        if order:
            record, lines = plan_update(order, record, is_due)
            self.database.save_record(order_id, record, lines)
            should_accept = order["status"] == "PENDING_STORE_ACCEPT" and record.state != "reopened"
        elif record:
            # The server was restored to a point before the order, or its archive has expired it.
            notice = [f"NOT FOUND #{record.pickup_number}: ask the customer for a receipt"]
            lines = notice if record.state == "printed" else []
            self.database.save_record(order_id, OrderRecord("closed", record.pickup_number), lines)
        self.database.run_print_jobs()
        if should_accept:
            # If a timeout or a cancellation comes first, its event follows.
            await self.try_call("invalid_transition", "order.accept", order_id)

    async def try_call(self, error_code: str, method: str, order_id: str) -> Json | None:
        """Returns the result of `method`, or None if it fails with `error_code`."""
        try:
            return await self.connection.call(method, order_id=order_id)
        except CommandError as error:
            if error.code != error_code:
                raise
            return None


async def run_terminal(arguments: argparse.Namespace, token: str, database: Database) -> None:
    """Reconnects, with exponential back-off and jitter, until a CommandError."""
    database.run_print_jobs()
    delay_seconds = MIN_RECONNECT_DELAY_SECONDS
    while True:
        try:
            connect_coroutine = asyncio.open_connection(
                *arguments.address, ssl=arguments.tls, limit=MAX_LINE_BYTES
            )
            reader, writer = await asyncio.wait_for(connect_coroutine, RESPONSE_TIMEOUT_SECONDS)
            with contextlib.closing(writer):
                connection = Connection(reader, writer)
                await connection.call("hello", token=token)
                session = Session(connection, database)
                await session.subscribe(arguments.store_id)
                delay_seconds = MIN_RECONNECT_DELAY_SECONDS
                await session.process_events()
        except OSError as error:
            print(f"offline: {str(error) or 'timed out'}", file=sys.stderr)
        await asyncio.sleep(delay_seconds * random.uniform(0.5, 1))
        delay_seconds = min(2 * delay_seconds, MAX_RECONNECT_DELAY_SECONDS)


def parse_address(text: str) -> tuple[str, int]:
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise argparse.ArgumentTypeError(f"expected HOST:PORT, found {text!r}")
    return host.strip("[]"), int(port)


def main() -> None:
    parser = argparse.ArgumentParser(description="Accepts a store's orders and prints its tickets.")
    parser.add_argument("store_id")
    parser.add_argument("address", nargs="?", default="127.0.0.1:7420", type=parse_address)
    parser.add_argument("--tls", action="store_true", help="SSL_CERT_FILE can name a private CA")
    arguments = parser.parse_intermixed_args()
    token = os.environ.get("DOCKET_TOKEN") or parser.error("DOCKET_TOKEN is not set")
    path = f"terminal-{urllib.parse.quote(arguments.store_id, safe='')}.db"
    try:
        asyncio.run(run_terminal(arguments, token, Database(path)))
    except CommandError as error:
        sys.exit(str(error))
    except sqlite3.Error as error:
        sys.exit(f"{path}: {error}")
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
