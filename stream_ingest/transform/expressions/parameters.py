"""The kinds of argument that functions and operators take."""

from dataclasses import replace
from datetime import datetime
from decimal import Decimal

from stream_ingest.transform.expressions import coercion, date_patterns, dates, regexes, text, urls
from stream_ingest.transform.expressions.emitter import Parameter

VALUE = Parameter()
TEXT = Parameter(coercion.to_text, (str,))
NUMBER = Parameter(coercion.to_number, (int, float, Decimal))
INTEGER = Parameter(coercion.to_integer, (int,))
DOUBLE = Parameter(coercion.to_float, (float,))
DECIMAL = Parameter(coercion.to_decimal, (Decimal,))
TRUTH = Parameter(coercion.to_truth, (bool,))
ARRAY = Parameter(coercion.to_list, (list,))
DATE = Parameter(dates.to_date, (datetime,))

# Settings written as text, and compiled once where they are constant.
REGEX = Parameter(regexes.row_regex, convert_constant=regexes.constant_regex)
CHARSET = Parameter(text.to_charset)
ANCHOR = Parameter(urls.to_anchor)
ZONE = Parameter(dates.row_zone, convert_constant=dates.constant_zone)
PART = Parameter(dates.to_part)
READING_PATTERN = Parameter(date_patterns.to_reader)
WRITING_PATTERN = Parameter(date_patterns.to_writer)


def or_null(parameter: Parameter) -> Parameter:
    return replace(parameter, takes_null=True)
