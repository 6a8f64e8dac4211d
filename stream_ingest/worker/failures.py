"""Sorts Kafka's errors: routine, an outage to wait out, or the end of this worker."""

from confluent_kafka import KafkaError, KafkaException

from stream_ingest.errors import Outage, RunError

_ROUTINE = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.STALE_MEMBER_EPOCH,
    KafkaError._ASSIGNMENT_LOST,
}
_FORBIDDEN = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
# After these the client moves on past the messages that it could not read.
_UNREADABLE = {KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED}


def final(error: KafkaError) -> RunError:
    if error.code() == KafkaError.FENCED_INSTANCE_ID or "fenced by other consumer" in error.str():
        return RunError('another worker took this one\'s identity; give each machine its own host name, or set "host"')
    if error.code() in _FORBIDDEN:
        return RunError(f"{error.str()}; docs/security.md lists the rights that a worker needs")
    return RunError(f"Kafka: {error.str()}")


def raise_if_final(error: KafkaError, consuming: bool) -> None:
    """A producer's fatal error is not final, since a new producer takes over."""
    unreadable = consuming and (error.fatal() or error.code() == KafkaError._FATAL or error.code() in _UNREADABLE)
    if unreadable or error.code() in _FORBIDDEN:
        raise final(error)


def classify(error: KafkaException | Outage, failed_delivery: KafkaError | None) -> Outage | None:
    """None for an abort that a rebalance caused."""
    if isinstance(error, Outage):
        return error
    cause = error.args[0]
    if cause.code() == KafkaError._STATE and failed_delivery:
        cause = failed_delivery
        raise_if_final(cause, consuming=False)
    return None if cause.code() in _ROUTINE else Outage("broker", cause.str())
