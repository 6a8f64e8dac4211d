import re
from pathlib import Path

import msgspec
import pytest

from stream_ingest.config import load_config, schema
from stream_ingest.errors import SetupError

CONFIG = """
{top}
[kafka]
"bootstrap.servers" = "${{KAFKA:-127.0.0.1:9092}}"
{kafka}
[rejects]
url = "rejects"
[defaults]
cold_data_max_age_days = 30
max_future_days = 2
[[tables]]
project = "web"
name = "requests"
output_topic = "requests"
transforms = ["cdn.json"]
max_future_days = 1
{table}
"""


def load(folder, top="", kafka="", table='topics = ["raw"]'):
    (folder / "config.toml").write_text(CONFIG.format(top=top, kafka=kafka, table=table))
    return load_config(folder / "config.toml")


def test_defaults_the_environment_and_paths_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA", "broker:1")
    config = load(tmp_path)
    [table] = config.tables
    assert (config.kafka["bootstrap.servers"], config.rejects.topic) == ("broker:1", "stream-ingest.rejects")
    assert (table.cold_data_max_age_days, table.max_future_days) == (30, 1)
    assert (table.transforms, config.rejects.url) == ([str(tmp_path / "cdn.json")], str(tmp_path / "rejects"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"top": 'grop = "a"'}, 'unknown key "grop"; try "group"'),
        ({"top": 'group = "${NOT_SET_ANYWHERE}"'}, "NOT_SET_ANYWHERE is not set"),
        ({"top": 'group = "../other"'}, "group: "),
        ({"kafka": "enable.auto.commit = true"}, 'remove the Kafka property "enable.auto.commit"'),
        ({"kafka": '[kafka.producer]\nacks = "1"'}, 'remove the Kafka property "acks"'),
        ({"kafka": 'message.max.bytes = "16MB"'}, 'the Kafka property "message.max.bytes" must be a whole number'),
        ({"kafka": "[kafka.producer]\nbatch.size = [1]"}, 'the Kafka property "batch.size" must be a whole number'),
        ({"kafka": "consumer = 5"}, "kafka.consumer must be a section"),
        ({"table": 'topics = ["requests"]'}, "would read requests, which is an output topic"),
        ({"table": 'topics = ["^req.*"]'}, "would read requests, which is an output topic"),
        ({"table": 'topics = ["^stream.*"]'}, "which is the rejects topic"),
        ({"table": 'topics = ["^("]'}, "is not a regular expression"),
        ({"table": 'stop_above = "5"'}, "stop_above"),
    ],
)
def test_a_bad_setting_is_refused_with_its_cause(tmp_path, change, message):
    with pytest.raises(SetupError, match=re.escape(message)):
        load(tmp_path, **change)


def test_all_faults_come_at_once_and_none_quotes_a_secret(tmp_path):
    with pytest.raises(SetupError) as refusal:
        load(tmp_path, top='grop = 1\n[schema_registry]\npasword = "hunter2"')
    assert len(refusal.value.problems) == 3
    assert "hunter2" not in str(refusal.value)


def test_the_reference_lists_every_setting_with_its_default():
    page = Path(__file__).parents[1].joinpath("docs/configuration.md").read_text()
    listed = dict(re.findall(r"^\| `(\w+)` \| ([^|]*?) ?\|", page, re.MULTILINE))
    sections = [kind for kind in vars(schema).values() if getattr(kind, "__module__", "") == schema.__name__]
    fields = [field for kind in sections for field in msgspec.structs.fields(kind)]
    assert listed.keys() == {field.name for field in fields}
    for field in fields:
        if field.default not in (msgspec.NODEFAULT, None, ""):
            assert listed[field.name] == f"`{msgspec.json.encode(field.default).decode()}`", field.name
