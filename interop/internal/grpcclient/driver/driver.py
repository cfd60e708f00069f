"""Runs RocketMQ's Python client on commands from standard input, each on a thread of its own."""

import asyncio
import base64
import itertools
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from rocketmq.v5.client.connection import RpcClient
from rocketmq.v5.util import Misc

# The client would learn its own address by connecting a socket to a public one.
Misc.get_local_ip = staticmethod(lambda: "127.0.0.1")

import rocketmq as mq  # noqa: E402
from rocketmq.grpc_protocol import FilterType, definition_pb2, service_pb2  # noqa: E402

Json = dict[str, Any]

output, sys.stdout = sys.stdout, sys.stderr
output_lock = threading.Lock()
clients: dict[int, Any] = {}
received: dict[int, mq.Message] = {}
refs = itertools.count(1)


def emit(command: int, kind: str, value: object) -> None:
    with output_lock:
        print(json.dumps({"id": command, kind: value}), file=output, flush=True)


def describe(m: mq.Message) -> Json:
    return {
        "id": m.message_id, "topic": m.topic, "tag": m.tag, "keys": sorted(m.keys), "properties": m.properties,
        "body": base64.b64encode(m.body).decode(), "messageGroup": m.message_group, "attempt": m.delivery_attempt,
    }


class Checker(mq.TransactionChecker):
    def __init__(self, command: int) -> None:
        self.command = command

    def check(self, message: mq.Message) -> int:
        emit(self.command, "event", describe(message))
        return mq.TransactionResolution.COMMIT


class Listener(mq.MessageListener):
    def __init__(self, command: int, failures: int) -> None:
        self.command, self.failures = command, failures

    def consume(self, message: mq.Message) -> mq.ConsumeResult:
        emit(self.command, "event", describe(message))
        fails = message.tag == "poison" and message.delivery_attempt <= self.failures
        return mq.ConsumeResult.FAILURE if fails else mq.ConsumeResult.SUCCESS


def open_client(command: int, args: Json) -> int:
    config = mq.ClientConfiguration(args["endpoint"], mq.Credentials(args["accessKey"], args["secretKey"]), args["namespace"])
    wanted = mq.FilterExpression(args["filter"] or "*", FilterType.SQL if args["sql92"] else FilterType.TAG)
    subscriptions = {topic: wanted for topic in args["topics"]}
    if args["kind"] == "producer":
        client = mq.Producer(config, args["topics"], checker=Checker(command))
    elif args["kind"] == "simple":
        client = mq.SimpleConsumer(config, args["group"], subscriptions)
    else:
        client = mq.PushConsumer(config, args["group"], Listener(command, args["failures"]), subscriptions)
    # The client expects a loop on the thread that starts it, as the main thread has.
    asyncio.set_event_loop(RpcClient.get_channel_io_loop())
    client.startup()
    clients[command] = client
    return command


def send(producer: mq.Producer, args: Json) -> Json:
    given, m = args["message"], mq.Message()
    m.topic, m.body = given["topic"], base64.b64decode(given["body"])
    if given["tag"]:
        m.tag = given["tag"]
    if given["messageGroup"]:
        m.message_group = given["messageGroup"]
    if given["dueMillis"]:
        m.delivery_timestamp = given["dueMillis"] // 1000
    for key in given["keys"] or []:
        m.keys = key  # The setter adds.
    for name, value in (given["properties"] or {}).items():
        m.add_property(name, value)
    transaction = producer.begin_transaction() if args["verdict"] else None
    receipt = producer.send(m, transaction)
    if args["verdict"] in ("commit", "rollback"):
        getattr(transaction, args["verdict"])()
    return {"id": receipt.message_id, "recallHandle": receipt.recall_handle}


def receive(consumer: mq.SimpleConsumer, args: Json) -> list[Json]:
    batch = {next(refs): m for m in consumer.receive(args["count"], args["seconds"]) or []}
    received.update(batch)
    return [describe(m) | {"ref": ref} for ref, m in batch.items()]


def run(command: int, op: str, args: Json) -> object:
    client = clients.get(args.get("handle", -1))
    queries: dict[str, Callable[[], object]] = {
        "open": lambda: open_client(command, args),
        "send": lambda: send(client, args),
        "receive": lambda: receive(client, args),
        "descriptors": lambda: [base64.b64encode(m.DESCRIPTOR.serialized_pb).decode() for m in (definition_pb2, service_pb2)],
    }
    if op in queries:
        return queries[op]()
    actions: dict[str, Callable[[], object]] = {
        "recall": lambda: client.recall_message(args["topic"], args["recallHandle"]),
        "ack": lambda: client.ack(received[args["ref"]]),
        "change": lambda: client.change_invisible_duration(received[args["ref"]], args["seconds"]),
        "close": lambda: client and clients.pop(args["handle"]).shutdown(),
    }
    actions[op]()
    return True


def answer(command: Json) -> None:
    try:
        emit(command["id"], "result", run(command["id"], command["op"], command["args"]))
    except Exception as failure:
        emit(command["id"], "error", f"{type(failure).__name__}: {failure}")


for line in sys.stdin:
    threading.Thread(target=answer, args=(json.loads(line),), daemon=True).start()
os._exit(0)
