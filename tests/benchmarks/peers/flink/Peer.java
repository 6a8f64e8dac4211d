import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** The standard job in Flink SQL, in one process. Arguments: job, brokers, group, input, output, rejects, days. */
public final class Peer {
  // Fields that may hold bad text are read as text, because a failed parse would stop the job.
  private static final String SOURCE = """
      CREATE TABLE sent (
        `timestamp` TIMESTAMP_LTZ(3), status STRING, `bytes` STRING, trace STRING, client STRING, `method` STRING,
        host STRING, path STRING, protocol STRING, received BIGINT, wait_ms DOUBLE, upstream_ms STRING,
        cached BOOLEAN, agent STRING, referer STRING, logged BIGINT, cipher STRING,
        geo ROW<country STRING, city STRING, asn BIGINT>
      ) WITH (
        'connector' = 'kafka', 'properties.bootstrap.servers' = '%2$s', 'topic' = '%4$s',
        'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601',
        'properties.group.id' = '%3$s', 'scan.startup.mode' = 'earliest-offset',
        'properties.isolation.level' = 'read_committed', 'properties.max.poll.records' = '5000'
      )""";

  private static final String SINK = """
      CREATE TABLE typed (
        `timestamp` TIMESTAMP_LTZ(3), status INT, `bytes` BIGINT, trace STRING, client STRING, `method` STRING,
        host STRING, path STRING, protocol STRING, received BIGINT, wait_ms DOUBLE, upstream_ms INT,
        cached BOOLEAN, agent STRING, referer STRING, logged TIMESTAMP_LTZ(3), cipher STRING,
        country STRING, city STRING, asn BIGINT
      ) WITH (
        'connector' = 'kafka', 'properties.bootstrap.servers' = '%2$s', 'topic' = '%5$s',
        'format' = 'json', 'json.timestamp-format.standard' = 'ISO-8601',
        'sink.delivery-guarantee' = 'exactly-once', 'sink.transactional-id-prefix' = '%3$s',
        'properties.transaction.timeout.ms' = '120000', 'properties.compression.type' = 'lz4',
        'properties.batch.size' = '1000000', 'properties.linger.ms' = '100'
      )""";

  private static final String QUERY = """
      INSERT INTO typed
      SELECT `timestamp`, TRY_CAST(status AS INT), TRY_CAST(`bytes` AS BIGINT), NULLIF(trace, '-'),
        NULLIF(client, '-'), NULLIF(`method`, '-'), NULLIF(host, '-'), NULLIF(path, '-'), NULLIF(protocol, '-'),
        received, wait_ms, CAST(NULLIF(upstream_ms, '-') AS INT), cached, NULLIF(agent, '-'), NULLIF(referer, '-'),
        TO_TIMESTAMP_LTZ(logged, 3), NULLIF(cipher, '-'), NULLIF(geo.country, '-'), NULLIF(geo.city, '-'), geo.asn
      FROM sent
      WHERE TRY_CAST(status AS INT) IS NOT NULL AND TRY_CAST(`bytes` AS BIGINT) IS NOT NULL
        AND `timestamp` >= TIMESTAMPADD(DAY, -%7$s, CURRENT_TIMESTAMP)""";

  static void main(String[] arguments) throws Exception {
    TableEnvironment tables = TableEnvironment.create(Configuration.fromMap(Map.of(
        "execution.checkpointing.interval", "1 s",
        "restart-strategy.type", "none",
        "parallelism.default", "1",
        "pipeline.object-reuse", "true",
        "table.local-time-zone", "UTC",
        "jobmanager.bind-host", "127.0.0.1",
        "taskmanager.bind-host", "127.0.0.1",
        "rest.bind-address", "127.0.0.1")));
    tables.executeSql(SOURCE.formatted((Object[]) arguments));
    tables.executeSql(SINK.formatted((Object[]) arguments));
    tables.executeSql(QUERY.formatted((Object[]) arguments)).await();
  }
}
