import bz2
import gzip
import io
import lzma
import zipfile
import zlib

import cramjam
import lz4.frame
import pytest
import zstandard

from stream_ingest.errors import SetupError

ROWS = b'{"id":1}\n{"id":2}\n'


def unsized_zstd(data):
    writer = zstandard.ZstdCompressor().compressobj()
    return writer.compress(data) + writer.flush()


def xerial(data):
    blocks = [bytes(cramjam.snappy.compress_raw(data[at : at + 32768])) for at in range(0, len(data), 32768)]
    return b"\x82SNAPPY\x00" + (1).to_bytes(4) * 2 + b"".join(len(block).to_bytes(4) + block for block in blocks)


def zipped(*files):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for number, content in enumerate(files):
            archive.writestr(zipfile.ZipInfo(f"{number}.txt"), content, zipfile.ZIP_DEFLATED)
        archive.writestr(zipfile.ZipInfo("__MACOSX/._0.txt"), b"\0\5")
    return data.getvalue()


JOINABLE = {
    "gzip": lambda data: gzip.compress(data, 1, mtime=0),
    "zstd": zstandard.compress,
    "zstd unsized": unsized_zstd,
    "zlib": zlib.compress,
    "zlib fast": lambda data: zlib.compress(data, 3),
    "bzip2": lambda data: bz2.compress(data, 1),
    "xz": lambda data: lzma.compress(data, preset=0),
    "lz4": lz4.frame.compress,
    "snappy framed": lambda data: bytes(cramjam.snappy.compress(data)),
    "snappy xerial": xerial,
}
RECOGNISED = JOINABLE | {"zip": zipped}
PACKERS = RECOGNISED | {
    "snappy raw": lambda data: bytes(cramjam.snappy.compress_raw(data)),
    "deflate raw": lambda data: zlib.compress(data, wbits=-15),
    "deflate wrapped": zlib.compress,
    "zip as zlib": zlib.compress,
}


@pytest.mark.parametrize("name", PACKERS)
def test_a_named_codec_reads_small_and_large_messages(ingest, name):
    table = ingest(compression=name.split()[0])
    assert table.both(PACKERS[name](ROWS)).ids == [1, 2]
    large = b"".join(b'{"id":%d,"s":"%s"}\n' % (n, b"%d " % n * 700) for n in range(1000 if "zstd" in name else 120))
    assert table.both(PACKERS[name](large)).ids == list(range(large.count(b"\n")))


@pytest.mark.parametrize("setting", [None, "", "auto"])
def test_codecs_are_recognised_per_message(ingest, setting):
    outcome = ingest(compression=setting).messages(ROWS, *(pack(ROWS) for pack in RECOGNISED.values()))
    assert outcome.ids == [1, 2] * (1 + len(RECOGNISED))


@pytest.mark.parametrize("name", JOINABLE)
def test_every_frame_is_read(ingest, name):
    pack = JOINABLE[name]
    assert ingest().both(pack(b'{"id":1}\n') + pack(b"") + pack(b'{"id":2}\n')).ids == [1, 2]


@pytest.mark.parametrize("name", RECOGNISED)
def test_a_cut_off_message_is_one_reject_and_never_a_partial_success(ingest, name):
    cut = (RECOGNISED[name](ROWS) * (1 + (name in JOINABLE)))[:-3]
    outcome = ingest().messages(cut, b'{"id":3}')
    assert (outcome.ids, outcome.raws) == ([3], [cut])
    assert (outcome.rejects[0].stage, outcome.rejects[0].reason) == ("decompress", "unexpected EOF")
    assert [reject.reason for reject in ingest().file(cut).rejects] == ["unexpected EOF"]


@pytest.mark.parametrize("name", JOINABLE)
def test_bytes_after_the_last_frame_are_not_dropped(ingest, name):
    assert ingest().messages(JOINABLE[name](ROWS) + b'{"id":3}\n' * 3).refusal.stage == "decompress"


def test_a_wrong_checksum_is_refused(ingest):
    packed = bytearray(gzip.compress(ROWS))
    packed[-6] ^= 1
    assert ingest().messages(bytes(packed)).refusal.stage == "decompress"


@pytest.mark.parametrize("name", PACKERS)
def test_the_size_limit_counts_the_bytes_that_come_out(ingest, name):
    table = ingest(compression=name.split()[0], limits={"max_decompressed_bytes": 100_000})
    assert table.messages(PACKERS[name](ROWS.ljust(100_000))).ids == [1, 2]
    assert table.messages(PACKERS[name](ROWS.ljust(100_001))).refusal.code == "LIMIT_EXCEEDED"


def test_layers_are_removed_from_the_right(ingest):
    packed = gzip.compress(zstandard.compress(unsized_zstd(bz2.compress(ROWS))))
    assert ingest(compression="bzip2, zstd, zstd, x-gzip").both(packed).ids == [1, 2]


@pytest.mark.parametrize(
    ("setting", "payload", "reason", "hint"),
    [
        ("none", gzip.compress(ROWS), "unexpected EOF", 'set compression to "gzip"'),
        ("gzip", gzip.compress(bz2.compress(ROWS)), "unexpected EOF", 'set compression to "bzip2, gzip"'),
        ("gzip", zstandard.compress(ROWS), "gzip: invalid header", 'set compression to "zstd"'),
        ("gzip", b'{"id":1}', "gzip: invalid header", "looks uncompressed"),
        ("zstd", ROWS, "zstd: invalid header", "looks uncompressed"),
    ],
    ids=range(5),
)
def test_a_mismatch_names_the_setting_that_would_work(ingest, setting, payload, reason, hint):
    outcome = ingest(compression=setting).both(payload)
    assert outcome.refusal.reason == reason
    assert hint in outcome.hint


def test_a_zip_of_several_files_is_read_only_where_they_can_be_joined(ingest):
    assert ingest().both(zipped(b'{"id":1}', b'{"id":2}')).ids == [1, 2]
    outcome = ingest("csv", format_details={"header": True}).messages(zipped(b"id,s\n1,a", b"s,id\n2,3"))
    assert "holds 2 files" in outcome.refusal.reason


def test_text_that_begins_like_a_codec_is_text(ingest):
    table = ingest("csv", format_details={"header": True, "delimiter": "^"})
    assert table.both(b"x^id\n0^1\n").ids == [1]


def test_every_mistake_in_the_settings_is_reported_at_once(ingest):
    details = {"delimeter": ";", "quote": "''", "skip_head": -1, "subtype": "firehos", "flattening": {"activ": True}}
    with pytest.raises(SetupError) as caught:
        ingest(compression="gzp", format_details=details)
    assert [problem.partition(".json: ")[2] for problem in caught.value.problems] == [
        'unknown compression "gzp"; try "gzip"',
        'format_details: unknown key "delimeter"; try "delimiter"',
        'format_details: "skip_head": Expected `int` >= 0',
        'format_details: unknown key "activ"; try "active"',
        'format_details: "quote" must be one ASCII character or its number, such as "\\t" or 9',
        'format_details: unknown envelope "firehos"; try "firehose"',
    ]
