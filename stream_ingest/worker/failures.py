"""Sorts Kafka's errors: routine, an outage to wait out, or the end of this worker."""

from confluent_kafka import KafkaError, KafkaException

from stream_ingest.errors import Outage, RunError

_ROUTINE = {
    KafkaError.ILLEGAL_GENERATION,
    KafkaError.UNKNOWN_MEMBER_ID,
    KafkaError.REBALANCE_IN_PROGRESS,
    KafkaError.STALE_MEMBER_EPOCH,
    KafkaError.FENCED_INSTANCE_ID,
    KafkaError._ASSIGNMENT_LOST,
}
_FORBIDDEN = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
# After these the client moves on past the messages that it could not read.
_UNREADABLE = {KafkaError._BAD_COMPRESSION, KafkaError._BAD_MSG, KafkaError._NOT_IMPLEMENTED}


class ConsumerFailed(RunError):
    """This consumer cannot go on. A new one may: a member that rejoins after an outage can even fence itself."""

    def __init__(self, error: KafkaError) -> None:
        advice = '; if two machines have one host name, give each its own "host"' if "fenced" in error.str() else ""
        super().__init__(f"the consumer failed: {error.str()}{advice}")


def raise_if_final(error: KafkaError, consuming: bool) -> None:
    """A producer's fatal error is not final, since a new producer takes over."""
    if error.code() in _FORBIDDEN:
        raise RunError(f"{error.str()}; docs/security.md lists the rights that a worker needs")
    if consuming and (error.fatal() or error.code() == KafkaError._FATAL or error.code() in _UNREADABLE):
        raise ConsumerFailed(error)


def classify(error: KafkaException | Outage, failed_delivery: KafkaError | None) -> Outage | None:
    """None for an abort that a rebalance caused."""
    if isinstance(error, Outage):
        return error
    cause = error.args[0]
    if cause.code() == KafkaError._STATE and failed_delivery:
        cause = failed_delivery
        raise_if_final(cause, consuming=False)
    return None if cause.code() in _ROUTINE else Outage("broker", cause.str())
