import random

from stream_ingest import jsontext


def test_encoded_values_are_never_said_to_fit_a_size_that_one_exceeds():
    chance = random.Random(0)
    for _ in range(2000):
        values = ["\n" * chance.randrange(12) for _ in range(chance.randint(1, 9))]
        encoded, size = jsontext.Encoded(values), chance.randrange(-1, 30)
        assert list(encoded) == list(map(jsontext.encode, values))
        assert encoded.all_within(size) == (max(map(len, encoded)) <= size)
