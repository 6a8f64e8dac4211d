"""What can be wrong with one value."""


class BadValue(Exception):
    """A value cannot become its column's. The row's policy decides what follows.

    `reason` is the searchable text, Hydrolix's where it has one. `message` and `hint` are plain words.
    """

    def __init__(self, reason: str, message: str, hint: str = "") -> None:
        self.reason, self.message, self.hint = reason, message, hint
