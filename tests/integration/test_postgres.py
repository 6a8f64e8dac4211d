"""The PostgreSQL output, on a real database and a real broker."""

import json
import random
import signal
from contextlib import ExitStack, closing, suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from ipaddress import ip_address
from uuid import UUID

import psycopg
import pytest
from confluent_kafka import KafkaException, TopicPartition

from stream_ingest import clients
from stream_ingest.config import load_config
from stream_ingest.errors import Outage, SetupError
from stream_ingest.model import Messages
from stream_ingest.outputs import Position, Sender, new_output
from stream_ingest.outputs.postgres import database as database_module
from stream_ingest.pipeline import Pipeline, Stamp
from stream_ingest.rejects.store import Store
from stream_ingest.worker.assignment import committed_positions
from stream_ingest.worker.course import Course, Services
from tests.services.loading import Database, lines, transform
from tests.services.process import wait_until

ID = transform({"id": "int64"})
KEYED = "CREATE TABLE t (id bigint PRIMARY KEY)"


class Rig:
    """The calls that a worker makes, one at a time, so that a test can stop between any two."""

    def __init__(self, deployment, name="worker"):
        self.config = config = load_config(deployment.config_file)
        [table] = config.tables
        self.topic, self.pipeline = deployment.input_topic, Pipeline(table)
        self.sender = Sender(config, f"{config.group}.{name}")
        self.sender.connect()
        self.output = new_output(config, table, self.sender)
        self.consumer = clients.new_consumer(config, config.group)
        services = Services(config, Stamp(config.group, name), self.sender, Store(config.rejects))
        self.course = Course(services, self.pipeline, self.output)
        self.next = 0
        wait_until(self._has_coordinator)

    def _has_coordinator(self):
        """A new broker takes a moment, which a worker would wait out."""
        with suppress(KafkaException):
            return committed_positions(self.consumer, [(self.topic, 0)])

    def recover(self, partition=0):
        position = self.output.recover(*committed_positions(self.consumer, [(self.topic, partition)]))
        self.next = max(position.offset, 0)
        return position

    def take(self, rows, headers=None):
        """Returns the faults, by row."""
        count = len(rows)
        offsets, nothing = range(self.next, self.next + count), [None] * count
        [batch] = self.pipeline.process(
            Messages(self.topic, 0, offsets, lines(rows), nothing, [1] * count, headers or nothing)
        )
        self.course.deliver(batch)
        self.next += len(batch)
        return batch.faults

    def commit(self, kafka=True, settle=True):
        position = Position(self.topic, 0, self.next, f"at {self.next}")
        self.output.commit([position])
        if kafka:
            self.sender.commit([position], self.consumer, self.consumer.consumer_group_metadata())
        if kafka and settle:
            self.output.settle()

    def load(self, rows, headers=None):
        self.recover()
        faults = self.take(rows, headers)
        self.commit()
        return faults

    def set_offset(self, offset):
        self.consumer.commit(offsets=[TopicPartition(self.topic, 0, offset)], asynchronous=False)

    def abort(self):
        self.output.abort()
        self.sender.abort()

    def close(self):
        self.abort()
        self.sender.close()
        self.consumer.close()


@pytest.fixture
def db(postgres, deployment):
    return Database(postgres, deployment)


@pytest.fixture
def rig(deployment):
    with ExitStack() as rigs:
        yield lambda name="worker": rigs.enter_context(closing(Rig(deployment, name)))


def ids(*numbers):
    return [{"id": number} for number in numbers]


def reject_offsets(deployment):
    return [reject["origin"]["offset"] for reject in deployment.rejects()]


def problems(deployment):
    config = load_config(deployment.config_file)
    with pytest.raises(SetupError) as raised:
        new_output(config, config.tables[0], Sender(config, None)).check()
    return raised.value.problems


TEXT = 'tab\t "quote" \\N \\. \\u0000 new\r\nline {é, 😀} $$ %s'
MOMENT = "2025-06-15T15:06:40.123456Z"
TYPES = [
    ("uint64", "numeric(20)", 2**64 - 1, Decimal(2**64 - 1)),
    ("int64", "bigint", -(2**63), -(2**63)),
    ("double", "float8", 0.1 + 0.2, 0.1 + 0.2),
    ("double", "float8", 5e-324, 5e-324),
    ({"type": "decimal", "scale": 20}, "numeric(40, 20)", "1e-20", Decimal("1e-20")),
    ("boolean", "boolean", "no", False),
    ("boolean", "text", True, "true"),
    ("string", "text", TEXT, TEXT),
    ("string", "varchar(3)", "", ""),
    ("uuid", "uuid", "0" * 31 + "1", UUID(int=1)),
    ("ip", "inet", "192.0.2.7", ip_address("192.0.2.7")),
    ("ip", "inet", "2001:db8::1", ip_address("2001:db8::1")),
    ({"type": "datetime", "resolution": "us"}, "timestamptz", MOMENT, datetime(2025, 6, 15, 15, 6, 40, 123456, UTC)),
    ("datetime", "timestamp(0)", MOMENT, datetime(2025, 6, 15, 15, 6, 40)),
    ("datetime", "date", "2025-06-10", date(2025, 6, 10)),
    ("json", "jsonb", {"a": [TEXT, 2**70]}, {"a": [TEXT, 2**70]}),
    ("json", "json", "plain", "plain"),
    ({"type": "map", "elements": [{"type": "uint8"}, {"type": "string"}]}, "jsonb", {"1": "a"}, {"1": "a"}),
    ({"type": "array", "elements": [{"type": "string"}]}, "text[]", [TEXT, "NULL", None], [TEXT, "NULL", None]),
    ({"type": "array", "elements": [{"type": "boolean"}]}, "boolean[]", [True, False], [True, False]),
    ({"type": "array", "elements": [{"type": "int32"}]}, "int[]", [], []),
]


def test_every_type_arrives_unchanged_with_or_without_a_refused_neighbour(db, rig):
    columns = ", ".join(f"c{n} {declared}" for n, (_, declared, _, _) in enumerate(TYPES))
    types = {"id": "int64"} | {f"c{n}": datatype for n, (datatype, *_) in enumerate(TYPES)}
    db.set_up(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", transform(types))
    row, worker = {f"c{n}": given for n, (_, _, given, _) in enumerate(TYPES)}, rig()
    assert worker.load([row | {"id": 1}, {"id": 2}]) == {}
    assert list(worker.load([row | {"id": 3}, {"id": 4}, {"id": 1}, row | {"id": 5}, {"id": 6}])) == [2]
    full, empty = tuple(stored for *_, stored in TYPES), (None,) * len(TYPES)
    assert db.rows() == [(n, *(full if n % 2 else empty)) for n in range(1, 7)]


def test_each_refusal_names_its_cause_and_the_neighbours_load(db, rig):
    schema = """
    CREATE TABLE parent (id int PRIMARY KEY); INSERT INTO parent VALUES (1);
    CREATE DOMAIN code AS varchar(2) CHECK (VALUE <> 'no');
    CREATE TABLE t (id int PRIMARY KEY, name varchar(3) NOT NULL, size smallint CONSTRAINT positive CHECK (size > 0),
      parent int CONSTRAINT late REFERENCES parent DEFERRABLE INITIALLY DEFERRED, code code, day date,
      tags varchar(2)[], doc jsonb, serial bigint GENERATED ALWAYS AS IDENTITY);
    CREATE UNIQUE INDEX one_size ON t (size);
    CREATE FUNCTION veto() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN IF NEW.name = 'bad' THEN RAISE 'vetoed' USING ERRCODE = 'ZZ001'; END IF; RETURN NEW; END $$;
    CREATE TRIGGER veto BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION veto()
    """
    types = {"id": "int64", "name": "string", "size": "int64", "parent": "int64", "code": "string", "day": "datetime"}
    db.set_up(schema, transform(types | {"tags": {"type": "array", "elements": [{"type": "string"}]}, "doc": "json"}))
    cases = [
        ({"id": 0, "name": "2nd"}, "id", "t_pkey"),
        ({"size": 7}, "size", "one_size"),
        ({"size": -1}, "size", "positive"),
        ({"size": 40_000}, "size", "out of range"),
        ({"parent": 2}, "parent", "late"),
        ({"name": None}, "name", "not-null"),
        ({"name": "long"}, "name", "too long"),
        ({"name": "abc "}, "name", "too long"),
        ({"name": "a\0"}, "name", "NUL"),
        ({"name": "bad"}, "", "vetoed"),
        ({"code": "no"}, "code", "code_check"),
        ({"code": "abc"}, "code", "too long"),
        ({"day": MOMENT}, "day", "time of day"),
        ({"tags": ["ab "]}, "tags", "too long"),
        ({"doc": {"a": "\0"}}, "doc", "Unicode"),
    ]
    rows = [{"id": 0, "name": "1st", "size": 7}]
    for n, (change, _, _) in enumerate(cases, 1):
        rows += [{"id": -n, "name": "ok"} | change, {"id": n, "name": "ok", "parent": 1}]
    faults = rig().load(rows)
    assert sorted(faults) == list(range(1, len(rows), 2))
    for (_, column, words), (_, fault) in zip(cases, sorted(faults.items()), strict=True):
        code = "NOT_NULL_CONSTRAINT_VIOLATION" if words == "not-null" else "CONSTRAINT_VIOLATION"
        assert (fault.stage, fault.code, fault.errors[0].column) == ("load", code, column)
        assert words in fault.reason
    assert db.rows("id, name") == [(0, "1st"), *((n, "ok") for n in range(1, len(cases) + 1))]


def test_the_first_row_wins_at_any_share_of_refusals(db, rig):
    db.set_up("CREATE TABLE t (id int PRIMARY KEY, n int)", transform({"id": "int64", "n": "int64"}))
    worker, chance, kept = rig(), random.Random(5), {}
    worker.recover()
    for spread in (10**9, 50_000, 500, 1, 10**9, 10**9):
        rows = [{"id": chance.randrange(spread), "n": worker.next + n} for n in range(1500)]
        refused = {at for at, row in enumerate(rows) if kept.setdefault(row["id"], row["n"]) != row["n"]}
        assert set(worker.take(rows)) == refused
    worker.commit()
    assert db.rows() == sorted(kept.items())
    [(subtransactions,)] = db.rows("count(DISTINCT xmin::text)")
    assert subtransactions <= 12


def test_transforms_share_a_batch_in_order_and_names_stay_names(db, rig, deployment):
    odd = "Odd; %s {x} $$'"
    other = transform({odd: "string", "id": "int64"}) | {"name": "other"}
    (deployment.folder / "other.json").write_text(json.dumps(other))
    schema = f'''CREATE SCHEMA "S %s"; CREATE TABLE "S %s"."T""; {{}}" (id int PRIMARY KEY, "{odd}" text DEFAULT 'd')'''
    files = ["transform.json", "other.json"]
    db.set_up(schema, transform({"id": "int64"}, is_default=True), '"S %s"."T""; {}"', transforms=files)
    named, worker = [("x-hdx-transform", b"other")], rig()
    assert worker.load([{"id": n, odd: "x"} for n in (1, 2)], [None, named]) == {}
    assert list(worker.load([{"id": n, odd: "x"} for n in (3, 4, 4, 5)], [None, named, None, named])) == [2]
    assert db.rows() == [(1, "d"), (2, "x"), (3, "d"), (4, "x"), (5, "x")]


def test_rows_after_a_threshold_are_taken_back(db, rig):
    db.set_up(KEYED, ID, stop_after=0)
    worker = rig()
    worker.recover()
    worker.take(ids(1))
    worker.take(ids(2, 1, 3))
    worker.commit()
    assert db.rows() == [(1,), (2,)]


def test_check_reports_every_column_that_would_change_a_value(db, deployment):
    schema = """CREATE TABLE t (price numeric(9, 1), ratio real, big float8, at timestamptz(0), fine timestamptz,
      round numeric(5, -1), status int, needed int NOT NULL, twice int GENERATED ALWAYS AS (status * 2) STORED)"""
    types = {"price": {"type": "decimal", "scale": 2}, "ratio": "double", "big": "int64", "round": "int32"}
    types |= {"at": {"type": "datetime", "resolution": "ms"}, "fine": {"type": "datetime", "resolution": "ns"}}
    db.set_up(schema, transform(types | {"Status": "int32", "twice": "int32"}))
    result = deployment.cli("check")
    errors = [line for line in result.stderr.splitlines() if line.startswith("error")]
    assert result.returncode == 2
    assert [line.split('"')[1] for line in errors] == [*types, "Status", "twice", "needed"]
    assert 'try "status"' in result.stderr


def test_a_reload_that_does_not_fit_the_table_is_refused(db, deployment):
    db.set_up(KEYED, ID)
    worker = deployment.start()
    wait_until(lambda: deployment.get("/readyz")[0] == 200)
    deployment.write_transform(transform({"id": "int64", "added": "string"}))
    wait_until(lambda: deployment.metrics().total("reloads_total", result="refused"))
    deployment.produce(lines([{"id": 1}]))
    wait_until(lambda: db.rows() == [(1,)])
    assert "added" in worker.log()


def test_check_changes_nothing_and_tries_the_rights_it_needs(db, deployment):
    db.set_up(KEYED, ID)
    config = load_config(deployment.config_file)
    new_output(config, config.tables[0], Sender(config, None)).check()
    assert db.query("SELECT to_regclass('stream_ingest_offsets')") == [(None,)]
    role = deployment.group.replace("-", "_")
    db.url = db.url.replace("postgres@", f"{role}@")
    db.set_up(f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC", ID)
    assert "grant INSERT" in problems(deployment)[0]
    db.set_up(f"GRANT INSERT ON t TO {role}", ID)
    assert "permission denied for schema" in problems(deployment)[0]


def test_a_missing_table_stops_the_worker_at_its_start(db, deployment):
    db.set_up(KEYED, ID, "missing")
    result = deployment.cli("run", "--drain")
    assert result.returncode == 2
    assert 'PostgreSQL has no table "missing"' in result.stderr


@pytest.mark.parametrize("password", ["hunter@two", "hunter/two", "hunter%zz"])
def test_a_misread_url_is_not_repeated(db, deployment, password):
    db.url = db.url.replace("postgres@", f"postgres:{password}@")
    db.set_up(KEYED, ID)
    [problem] = problems(deployment)
    assert "percent-encoded" in problem
    assert "hunter" not in problem


def test_rejects_reach_the_topic_once_wherever_a_commit_is_cut(db, rig, deployment):
    db.set_up(KEYED, ID)
    worker = rig()
    worker.recover()
    for number, cut in enumerate([{"kafka": False}, {"kafka": False}, {"settle": False}, {"kafka": False}]):
        worker.take(ids(number, number))
        worker.commit(**cut)
        worker.abort()
        assert worker.recover().offset == 2 * number + 2
    worker.commit(settle=False)
    worker.take(ids(8))
    worker.commit(kafka=False)
    worker.abort()
    worker.load(ids(9, 9))
    assert reject_offsets(deployment) == [1, 3, 5, 7, 10]
    assert db.rows() == [(0,), (1,), (2,), (3,), (8,), (9,)]
    assert db.query("TABLE stream_ingest_outbox") == []


def test_a_stale_worker_commits_nothing(db, rig):
    db.set_up("CREATE TABLE t (id bigint)", ID)
    stale, live = rig("stale"), rig("live")
    stale.recover()
    stale.take(ids(1))
    live.load(ids(1))
    with pytest.raises(Outage, match="another worker"):
        stale.commit()
    stale.abort()
    assert stale.output.recover(Position(stale.topic, 0, 0, "read long ago")).offset == 1
    assert stale.output.recover(Position(stale.topic, 0, 0, "")).offset == 1
    assert db.rows() == [(1,)]


def test_a_frozen_worker_loses_its_locks(db, rig, monkeypatch):
    monkeypatch.setattr(database_module, "STALL_SECONDS", 1)
    db.set_up(KEYED, ID)
    frozen, live = rig("frozen"), rig("live")
    frozen.recover()
    frozen.take(ids(1))
    assert live.load(ids(1)) == {}
    with pytest.raises(Outage):
        frozen.commit()


def test_a_copy_frozen_halfway_is_ended(db, rig, monkeypatch):
    db.set_up(KEYED, ID)
    with closing(psycopg.connect(db.url, application_name="stream-ingest")) as frozen:
        frozen.pgconn.exec_(b"COPY t FROM STDIN")
        waiting = "SELECT FROM pg_stat_activity WHERE query ^@ 'COPY t' AND now() - query_start > '1s'"
        wait_until(lambda: db.query(waiting))
        monkeypatch.setattr(database_module, "STALL_SECONDS", 1)
        rig().recover()
        wait_until(lambda: not db.query(waiting), timeout=10)


def test_a_reset_is_obeyed_once_and_expired_offsets_are_not_a_reset(db, rig):
    db.set_up("CREATE TABLE t (id bigint)", ID)
    worker = rig()
    worker.load(ids(1, 2, 3))
    assert worker.output.recover(Position(worker.topic, 0, -1001)).offset == 3
    for _ in range(2):
        worker.set_offset(1)
        assert worker.recover().offset == 1
        worker.take(ids(2, 3))
        worker.commit(kafka=False)
        worker.abort()
        assert worker.recover().offset == 3
        worker.commit()
    assert db.rows("count(*)") == [(7,)]


def test_a_recreated_topic_is_read_from_its_start(db, rig, kafka):
    db.set_up(KEYED, ID)
    worker = rig()
    worker.load(ids(1, 2, 3))
    kafka.admin.delete_topics([worker.topic])[worker.topic].result()
    wait_until(lambda: worker.topic not in kafka.admin.list_topics(timeout=5).topics)
    kafka.create([worker.topic])
    assert worker.output.recover(Position(worker.topic, 0, -1001)).offset < 0


def test_groups_keep_their_own_positions_and_recovery_commits_no_rows(db, rig, deployment):
    db.set_up(KEYED, ID)
    worker = rig()
    worker.load(ids(1))
    worker.take(ids(2))
    assert worker.output.recover(Position(worker.topic, 1, -1001)).offset < 0
    assert db.rows() == [(1,)]
    deployment.configure(ID, deployment.settings["tables"][0], group=f"{deployment.group}-second")
    assert rig().recover().offset < 0


def test_a_worker_waits_out_an_outage(db, deployment, postgres):
    db.url = db.url.replace("postgres@", "postgres:hunter2@")
    db.set_up(KEYED, ID)
    deployment.produce(lines(ids(1, 1)))
    worker = deployment.start()
    worker.wait_for(lambda: reject_offsets(deployment))
    try:
        postgres.stop()
        deployment.produce(lines(ids(2, 1, 3)))
        worker.wait_for(lambda: "database unavailable" in worker.log())
    finally:
        postgres.start()
    worker.wait_for(lambda: len(db.rows()) == 3 and not db.query("TABLE stream_ingest_outbox"))
    assert worker.stop(signal.SIGTERM) == 0
    assert reject_offsets(deployment) == [1, 3]
    assert "hunter2" not in worker.log()


def test_a_table_altered_under_a_worker_is_compared_again(db, rig):
    db.set_up("CREATE TABLE t (price numeric(9, 2))", transform({"price": {"type": "decimal", "scale": 2}}))
    worker = rig()
    worker.load([{"price": "1.00"}])
    db.query("ALTER TABLE t ALTER price TYPE numeric(9, 1)")
    for words in ("was altered", "cannot hold every decimal"):
        with pytest.raises(Outage, match=words):
            worker.load([{"price": "1.25"}])
        worker.abort()
    db.query("ALTER TABLE t ALTER price TYPE numeric")
    worker.load([{"price": "1.25"}])
    assert db.rows() == [(1,), (Decimal("1.25"),)]


def test_a_deadlock_is_an_outage_and_never_a_reject(db, rig):
    trigger = """CREATE FUNCTION jam() RETURNS trigger LANGUAGE plpgsql AS
      $$ BEGIN IF NEW.id = 2 THEN RAISE deadlock_detected; END IF; RETURN NEW; END $$;
    CREATE TRIGGER jam BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION jam()"""
    db.set_up(f"{KEYED}; {trigger}", ID)
    worker = rig()
    worker.load(ids(1, 1))
    for _ in ("row by row", "by COPY"):
        with pytest.raises(Outage, match="database"):
            worker.load(ids(2))
        worker.abort()
