"""Rows that are hard to show."""

import json

MARKUP = '</pre><script>document.title="taken"</script><img src=x onerror=alert(1)>'


def row(size, **more):
    return json.dumps({"time": "2025-06-15T15:06:40Z", "note": size, "body": {"bytes": size}} | more).encode()


AWKWARD = {
    "markup": row(MARKUP),
    "controls": '{"note":"a\x00\x1b[31m\r\u202egnp.exe\u200f"}'.encode(),
    "bytes": b'{"note":"p\xe2t \xff"}',
    "huge": row("x", padding="é" * 50_000),
}


def write_transform(folder, *null_values):
    size = {"type": "uint64", "null_values": null_values, "source": {"from_json_pointers": ["/body/bytes"]}}
    columns = [
        {"name": "time", "datatype": {"type": "datetime", "primary": True, "format": "auto"}},
        {"name": "bytes", "datatype": size},
    ]
    (folder / "t.json").write_text(json.dumps({"name": "cdn", "settings": {"output_columns": columns}}))
