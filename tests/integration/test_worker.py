"""`run` on Apache Kafka: what comes out for what goes in."""

import ctypes
import gzip
import json
import os
import re
import time

import psutil
import pytest
from confluent_kafka import Producer, TopicPartition

from tests.decode.test_envelopes import firehose
from tests.documents import document, save
from tests.services import Deployment, Kafka

IDS = document({"id": "int64", "s": "string"})


def rows(*ids):
    return [json.dumps({"id": number}).encode() for number in ids]


def ids(deployment):
    return [row["id"] for row in deployment.rows()]


def test_hydrolix_failures_give_its_reasons_in_files_of_its_name_and_shape(deployment, s3):
    columns = {"at": {"type": "epoch", "format": "s", "primary": True}, "i": "int32", "u": "uint32"}
    table = {"project_id": "3470db40", "table_id": "61d30656", "cold_data_max_age_days": 30}
    deployment.configure(
        document(columns, compression="none"), table, rejects={"url": s3.new_url(), "options": s3.options}
    )
    now = int(time.time())
    bad = [{"at": now, "i": "text"}, {"at": now, "u": "unknown"}, {"at": now - 31 * 86_400}]
    deployment.produce([*(json.dumps(row).encode() for row in [{"at": now}, *bad]), gzip.compress(b"{}")])
    log = deployment.drain().log()
    files = deployment.files()
    for path, file in files.items():
        assert re.fullmatch(r"3470db40/61d30656/unknown/stream/\d{14}-rejects-format-[A-Za-z0-9]{12}\.json", path)
        assert (file["project_id"], file["table_id"], file["transform_id"]) == ("3470db40", "61d30656", "")
        assert path in log
    data = {file["reason"]: file["data"] for file in files.values()}
    assert len(data.pop("unexpected EOF")) == 1
    assert data == {
        'strconv.ParseInt: parsing "text": invalid syntax': [bad[0]],
        'strconv.ParseUInt: parsing "unknown": invalid syntax': [bad[1]],
        "event primary too old": [bad[2]],
    }
    assert len(deployment.rows()) == 1


@pytest.mark.parametrize("delivery", ["exactly-once", "at-least-once"])
def test_keys_headers_and_timestamps_carry_over_and_a_second_run_repeats_nothing(deployment, kafka, delivery):
    headers = [("a", None), ("b", b"\x9f"), ("b", b"2")]
    envelope = {"key": b"\xfe\x01", "headers": headers, "timestamp": 1_700_000_000_123}
    deployment.configure(IDS, delivery=delivery)
    deployment.produce([{"value": b'{"id":1}\n{"id":"x"}'} | envelope, None, b"", b"\n", b"[]"])
    for _ in range(2):
        deployment.drain()
    [message], [reject] = kafka.read(deployment.output_topic), deployment.rejects()
    assert (message.value(), message.key(), message.headers()) == (b'{"id":1,"s":null}', b"\xfe\x01", headers)
    assert message.timestamp()[1] == reject["origin"]["timestamp"] == 1_700_000_000_123
    assert (reject["origin"]["key"], reject["origin"]["key_encoding"]) == ("/gE=", "base64")
    assert [header.get("value") for header in reject["origin"]["headers"]] == [None, "nw==", "2"]
    latest, earlier = map(json.loads, deployment.cli("runs", "--json").stdout.splitlines())
    assert (latest["processed"], latest["run"], earlier["status"]) == (0, earlier["run"], "finished")
    assert [earlier[name] for name in ("processed", "published", "rejected", "skipped")] == [6, 1, 1, 4]


def test_several_tables_each_with_its_own_way_out(deployment, kafka):
    packed_in, packed_out, keyed_in = kafka.topics([f"{deployment.group}-logs", "packed", "keyed"])
    keyed_out = kafka.topic("compacted", config={"cleanup.policy": "compact"})
    common = {"project": "web", "transforms": [save(deployment.folder, IDS).name]}
    tables = [
        {
            "name": "packed",
            "topics": [f"^{deployment.group}-logs.*"],
            "output_topic": packed_out,
            "rows_per_message": 3,
        },
        {"name": "keyed", "topics": [keyed_in], "output_topic": keyed_out, "tombstones": "forward"},
    ]
    deployment.configure(IDS, tables=[common | table for table in tables])
    kafka.produce(packed_in, [b"\n".join(rows(1, 2, 3, 4)), {"key": b"k", "value": b"\n".join(rows(5, 6))}])
    kafka.produce(keyed_in, [{"key": b"k", "value": rows(1)[0]}, {"key": b"k", "value": None}, *rows(2)])
    deployment.drain()
    packs = [[json.loads(line)["id"] for line in message.value().splitlines()] for message in kafka.read(packed_out)]
    assert packs == [[1, 2, 3], [4], [5], [6]]
    assert [message.value() for message in kafka.read(keyed_out)] == [b'{"id":1,"s":null}', None]
    assert [(r["table"], r["code"]) for r in deployment.rejects()] == [("keyed", "CONSTRAINT_VIOLATION")]


def test_small_csv_messages_keep_their_order_and_their_rejects_their_places(deployment):
    deployment.configure(document({"id": "int32"}, type="csv", format_details={"header": True}))
    cells = [number if number % 100 != 7 else "x" for number in range(1200)]
    deployment.produce([f"id\n{a}\n{b}\n".encode() for a, b in zip(cells[::2], cells[1::2], strict=True)])
    deployment.drain()
    assert ids(deployment) == [cell for cell in cells if cell != "x"]
    places = [(reject["origin"]["offset"], reject["origin"]["row"], reject["raw"]) for reject in deployment.rejects()]
    assert sorted(places) == [(offset, 1, "x") for offset in range(3, 600, 50)]


def test_flattened_rows_in_envelopes_stay_the_same_once_their_shape_is_learned(deployment):
    rest = {"type": "map", "catch_all": True, "elements": [{"type": "string"}] * 2}
    columns = {"id": "int32", "requestId": "string", "geo.city": "string", "hops[1]": "int8", "rest": rest}
    strategies = {"map_flattening_strategy": {"left": "."}, "slice_flattening_strategy": {"left": "[", "right": "]"}}
    details = {"subtype": "firehose", "flattening": {"active": True, **strategies}}
    sent = [{"id": n, "geo": {"city": f"c{n}"}, "hops": [1, n % 100], "pod": {f"k{n}": "v"}} for n in range(3000)]
    deployment.configure(document(columns, format_details=details))
    deployment.produce([firehose(json.dumps(row).encode()) for row in sent])
    deployment.drain()
    assert deployment.rows() == [
        {"id": n, "requestId": "r1", "geo.city": f"c{n}", "hops[1]": n % 100}
        | {"rest": {"hops[0]": "1", f"pod.k{n}": "v", "timestamp": "9"}}
        for n in range(3000)
    ]


def test_rows_too_large_for_their_topics_are_kept_whole(deployment, kafka):
    large_input = kafka.topic("large", config={"max.message.bytes": 6_000_000})
    deployment.output_topic = kafka.topic("small", config={"max.message.bytes": 100_000})
    deployment.configure(IDS, {"topics": [large_input]})
    bad, good, *fitting = (  # The good one is also larger than a whole fetch may be.
        json.dumps({"id": number, "s": os.urandom(size // 2).hex()}).encode()
        for number, size in (("x", 1_048_000), (1, 5_000_000), *((n, 90_000) for n in range(2, 12)))
    )
    kafka.produce(large_input, [bad, good, *fitting])
    assert "trying again" not in deployment.drain().log()
    assert ids(deployment) == list(range(2, 12))
    listed = map(json.loads, deployment.cli("rejects", "list", "--json").stdout.splitlines())
    assert {r["code"]: r["raw"].encode() for r in listed} == {"TRANSFORM_EVALUATION_ERROR": bad, "LIMIT_EXCEEDED": good}


def test_a_message_that_outlasts_the_transaction_timeout_still_commits(deployment):
    slow = "const until = Date.now() + 50; while (Date.now() < until); 1"
    transform = document({"id": "int64", "slow": {"type": "int8", "script": slow}})
    kafka = {"producer": {"transaction.timeout.ms": 1000}}
    deployment.configure(transform, kafka=kafka)
    # The first batch opens the transaction, and the slow rows come after it.
    deployment.produce([gzip.compress((b"?" * 100 + b"\n") * 8000 + b"\n".join(rows(*range(70))))])
    assert "may now take 4 s" in deployment.drain().log()
    assert ids(deployment) == list(range(70))
    assert len(deployment.rejects()) == 8000


def produce_with_header_named(name, kafka, topic, value):
    """Through librdkafka itself, as the Python client sends only UTF-8 names."""
    [path] = {file.path for file in psutil.Process().memory_maps() if "librdkafka" in file.path}
    library, pointer = ctypes.CDLL(path), ctypes.c_void_p
    library.rd_kafka_conf_new.restype = library.rd_kafka_new.restype = pointer
    settings = pointer(library.rd_kafka_conf_new())
    library.rd_kafka_conf_set(settings, b"bootstrap.servers", kafka.brokers.encode(), None, 0)
    client = pointer(library.rd_kafka_new(0, settings, None, 0))
    # Each part follows its tag: 1 is the topic, 4 the value, 9 a header, and 0 the end.
    parts = (1, topic.encode(), 4, value, ctypes.c_size_t(len(value)), 9, name, b"1", ctypes.c_ssize_t(1), 0)
    assert library.rd_kafka_producev(client, *parts) == library.rd_kafka_flush(client, 30_000) == 0
    library.rd_kafka_destroy(client)


def test_a_header_name_that_is_not_utf8_costs_only_its_message(deployment, kafka):
    deployment.configure(IDS)
    first, odd, last = rows(1, 2, 3)
    deployment.produce([first])
    produce_with_header_named(b"\xff", kafka, deployment.input_topic, odd)
    deployment.produce([last])
    deployment.drain()
    assert ids(deployment) == [1, 3]
    assert [(reject["code"], reject["raw"]) for reject in deployment.rejects()] == [("MALFORMED_RECORD", odd.decode())]


def test_aborted_input_is_not_read_and_lag_reaches_zero(deployment, kafka, wait_until):
    producer = Producer({"bootstrap.servers": kafka.brokers, "transactional.id": deployment.group + "-source"})
    producer.init_transactions(30)
    for number, end in enumerate((producer.commit_transaction, producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(deployment.input_topic, rows(number)[0])
        producer.flush()
        end()
    deployment.configure(IDS).drain()
    assert ids(deployment) == [0]
    deployment.start()
    lag = wait_until(lambda: [s.value for s in deployment.metrics() if s.name == "stream_ingest_consumer_lag"])
    assert lag == [0]


def test_metrics_count_what_is_committed_and_sigterm_files_the_rejects(deployment, wait_until):
    worker = deployment.configure(IDS).start()
    deployment.produce(rows(1, "first"))
    wait_until(lambda: deployment.metrics().total("rows_total") == 2)
    wait_until(lambda: deployment.get("/readyz")[0] == 200 and deployment.metrics().total("rejects_total"))
    series = len(deployment.metrics())
    deployment.produce(rows(*(f"secret{number}" for number in range(1000))))
    wait_until(lambda: deployment.metrics().total("rejects_total", stage="transform") == 1001)
    scraped = deployment.metrics()
    assert (len(scraped), scraped.total("messages_total"), scraped.total("rows_total")) == (series, 1002, 1002)
    assert worker.stop() == 0
    assert sum(len(file["data"]) for file in deployment.files().values()) == 1001
    assert "secret" not in worker.log()


def test_a_group_that_starts_at_latest_skips_only_what_was_there(deployment):
    deployment.configure(IDS, start="latest")
    for number in (1, 2):
        deployment.produce(rows(number))
        deployment.drain()
    assert ids(deployment) == [2]


def test_input_that_retention_removed_is_reported(deployment, kafka, wait_until):
    deployment.configure(IDS, start="latest").drain()
    deployment.produce(rows(*range(10)))
    [deletion] = kafka.admin.delete_records([TopicPartition(deployment.input_topic, 0, 7)]).values()
    deletion.result()
    worker = deployment.start()
    wait_until(lambda: ids(deployment) == [7, 8, 9])
    assert deployment.metrics().total("lost_offsets_total") == 7
    assert "retention removed offsets 0 to 6" in worker.log()


def test_a_recreated_topic_is_read_from_its_start(deployment, kafka, wait_until):
    deployment.configure(IDS).start()
    deployment.produce(rows(*range(5)))
    wait_until(lambda: len(ids(deployment)) == 5)
    kafka.admin.delete_topics([deployment.input_topic])[deployment.input_topic].result()
    wait_until(lambda: deployment.input_topic not in kafka.admin.list_topics(timeout=5).topics)
    kafka.create([deployment.input_topic])
    deployment.produce(rows(5))
    wait_until(lambda: ids(deployment) == list(range(6)))


def test_a_backfill_takes_a_time_range_and_leaves_the_live_group_alone(deployment):
    deployment.configure(IDS)
    hours = [{"value": rows(hour)[0], "timestamp": (1_735_689_600 + hour * 3600) * 1000} for hour in range(6)]
    deployment.produce([*hours[:3], hours[2] | {"value": b"bad"}, *hours[3:]])
    span = ("--from", "2025-01-01T02:00:00Z", "--until", "2025-01-01 04:00:00")
    refused = deployment.cli("run", *span)
    assert (refused.returncode, "--group of its own" in refused.stderr) == (2, True)
    backfill = deployment.start(*span, "--group", f"{deployment.group}-again", "--max-rows-per-second", 10)
    assert (backfill.wait(60), ids(deployment)) == (0, [2, 3])
    assert deployment.cli("rejects", "list", "--json").stdout == ""
    summary = deployment.cli("rejects", "summary")
    assert "No filed rejects match" in summary.stdout + summary.stderr
    assert '"bad"' in deployment.cli("rejects", "list", "--json", "--group", f"{deployment.group}-again").stdout
    deployment.drain()
    assert ids(deployment) == [2, 3, *range(6)]


def test_missing_and_compacted_topics_are_refused_with_what_to_do(deployment, kafka):
    compacted = kafka.topic("rejects", config={"cleanup.policy": "compact"})
    deployment.configure(IDS, {"output_topic": "nowhere"}, rejects={"topic": compacted})
    for command in ("run", "check"):
        result = deployment.cli(command)
        assert result.returncode == 2
        assert "--create --topic nowhere" in result.stderr
        assert "set its cleanup.policy to delete" in result.stderr


def test_check_warns_of_rejects_kept_too_briefly_or_for_ever(deployment, kafka):
    deployment.configure(IDS, rejects={"topic": kafka.topic("rejects", config={"retention.ms": 3_600_000})})
    result = deployment.cli("check")
    assert result.returncode == 0
    assert "for only 1 hours" in result.stderr
    assert "kept for ever" in result.stderr


def test_a_cluster_that_cannot_start_transactions_says_what_to_change(tmp_path):
    with (
        Kafka(settings={"transaction.state.log.replication.factor": 3}) as lone,
        Deployment(lone, tmp_path) as deployment,
    ):
        result = deployment.configure(IDS).cli("run")
    assert result.returncode == 2
    assert "transaction.state.log.replication.factor" in result.stderr


def test_try_samples_a_topic_and_commits_nothing(deployment):
    deployment.configure(IDS).produce(rows(*range(10)))
    result = deployment.cli("try", "transform.json", "--topic", deployment.input_topic, "--last", 3)
    assert [json.loads(line)["id"] for line in result.stdout.splitlines()] == [7, 8, 9]
    deployment.drain()
    assert ids(deployment) == list(range(10))
