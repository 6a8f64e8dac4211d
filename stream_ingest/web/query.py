"""A page's filters, as its address, its form and a suggested command spell them."""

import shlex
from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from urllib.parse import urlencode

from stream_ingest.errors import SetupError
from stream_ingest.model import CODES, OUTCOMES, STAGES
from stream_ingest.moments import parse_time
from stream_ingest.rejects.filter import Filter

KINDS = {"transform": ("decompress", "parse", "transform"), "load": ("load",)}
CHOICES = {"code": CODES, "stage": STAGES, "outcome": (*OUTCOMES, "all"), "kind": (*KINDS,)}


@dataclass(frozen=True)
class Query:
    table: str = ""
    since: str = ""
    until: str = ""
    code: str = ""
    stage: str = ""
    column: str = ""
    outcome: str = ""
    run: str = ""
    kind: str = ""  # Tells the errors made before the output from those that it made.

    @classmethod
    def parse(cls, given: Mapping[str, str]) -> Query:
        for name, choices in CHOICES.items():
            if given.get(name) and given[name] not in choices:
                raise SetupError(f'unknown {name} "{given[name][:100]}"; use {", ".join(choices)}')
        return cls(**{field.name: given.get(field.name, "") for field in fields(cls)})

    def but(self, **changes: str) -> Query:
        return replace(self, **changes)

    def link(self, path: str, **changes: str) -> str:
        given = urlencode({name: value for name, value in (asdict(self) | changes).items() if value})
        return f"{path}?{given}" if given else path

    @property
    def stages(self) -> tuple[str, ...]:
        return (self.stage,) if self.stage else KINDS.get(self.kind, ())

    def filter(self) -> Filter:
        return Filter(
            table=self.table or None,
            since=parse_time(self.since) if self.since else None,
            until=parse_time(self.until) if self.until else None,
            codes=(self.code,) if self.code else (),
            stages=self.stages,
            column=self.column or None,
            outcomes={"": Filter().outcomes, "all": ()}.get(self.outcome, (self.outcome,)),
            run=self.run or None,
        )

    def replay_command(self, *options: str) -> str:
        given = asdict(self.but(outcome="", kind="", stage=",".join(self.stages)))
        filters = [word for name, value in given.items() if value for word in (f"--{name}", value)]
        return shlex.join(["stream-ingest", "rejects", "replay", *options, *filters])
