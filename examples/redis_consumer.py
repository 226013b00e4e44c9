"""Sums each store's takings from the Redis stream, counting every order once.

    pip install redis
    python3 examples/redis_consumer.py takings.db [redis://127.0.0.1:6379]

An event can be delivered twice: this program may stop before acknowledging it, and Docket refills a
stream that Redis has lost. After Docket is restored from a backup, a payment that is reported again
also gives its order a second `order.paid`, with a new `id`. So the key for deduplication is the
order's id, which is saved in the same transaction as the order's total.
"""

import json
import sqlite3
import sys
import time
from typing import Any

import redis

STREAM = "docket:events"
GROUP = "takings"
CONSUMER = "only"
# The special ids of XREADGROUP.
PENDING_ENTRIES_ID = "0"
NEW_ENTRIES_ID = ">"
SCHEMA = """
    CREATE TABLE IF NOT EXISTS counted_orders (order_id TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS takings (store_id TEXT, amount INTEGER);
"""


def record_paid_order(database: sqlite3.Connection, event: dict[str, Any]) -> None:
    """Adds an `order.paid` event's total to its store's takings, and prints the new sum."""
    if event["type"] != "order.paid":
        return
    store_id = event["data"]["store_id"]
    amount = event["data"]["total"]
    order_id = event["data"]["order_id"]
    with database:
        cursor = database.execute("INSERT OR IGNORE INTO counted_orders VALUES (?)", [order_id])
        if not cursor.rowcount:
            return
        database.execute("INSERT INTO takings VALUES (?, ?)", [store_id, amount])
    total = database.execute("SELECT sum(amount) FROM takings WHERE store_id = ?", [store_id])
    print(store_id, total.fetchone()[0], flush=True)


def consume_stream(database: sqlite3.Connection, client: redis.Redis) -> None:
    try:
        client.xgroup_create(STREAM, GROUP, id="0", mkstream=True)
    except redis.ResponseError as error:
        if "BUSYGROUP" not in str(error):
            raise
    # Read this consumer's unacknowledged entries first, then new entries.
    start_id = PENDING_ENTRIES_ID
    while True:
        reply: Any = client.xreadgroup(GROUP, CONSUMER, {STREAM: start_id}, count=100, block=1000)
        entries = reply[0][1] if reply else []
        for entry_id, fields in entries:
            # A pending entry that has since been trimmed has no fields.
            if fields:
                record_paid_order(database, json.loads(fields[b"event"]))
            client.xack(STREAM, GROUP, entry_id)
        if not entries:
            start_id = NEW_ENTRIES_ID


def main(database_path: str, redis_url: str = "redis://127.0.0.1:6379") -> None:
    database = sqlite3.connect(database_path)
    database.executescript(SCHEMA)
    while True:
        try:
            consume_stream(database, redis.Redis.from_url(redis_url))
        except redis.RedisError as error:
            print(f"offline: {error}", file=sys.stderr)
            time.sleep(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
