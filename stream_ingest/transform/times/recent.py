"""What a time reader shares with generated code, so that a row in the same second as the last needs no call."""

from collections.abc import Container, Sequence


class LastSecond:
    """The reader fills it in. Until then, or where its format does not allow it, nothing matches."""

    def __init__(self) -> None:
        # How every text in that second starts; the row's text so far; the row's ending for each rest of a text;
        # and the rests with which a text is already the row's.
        self.of_texts: tuple[str, str, dict[str, str], Container[str]] = ("", "", {}, ())
        # The second's first count; the row's text so far; and the row's ending for each count from there.
        self.of_counts: tuple[int, str, Sequence[str]] = (0, "", ())
        self.counts_per_second = 0  # 0 where `of_counts` is never filled in.
        self.counts_per_ending = 1
