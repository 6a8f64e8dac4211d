import com.github.luben.zstd.Zstd;
import java.io.ByteArrayOutputStream;
import java.time.DateTimeException;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.time.format.DateTimeFormatterBuilder;
import java.util.Arrays;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.Topology;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.ProcessorSupplier;
import org.apache.kafka.streams.processor.api.Record;
import tools.jackson.core.JacksonException;
import tools.jackson.core.JsonGenerator;
import tools.jackson.core.json.JsonFactory;
import tools.jackson.core.util.JsonRecyclerPools;
import tools.jackson.databind.DeserializationFeature;
import tools.jackson.databind.ObjectReader;
import tools.jackson.databind.ObjectWriter;
import tools.jackson.databind.SerializationFeature;
import tools.jackson.databind.json.JsonMapper;
import tools.jackson.module.blackbird.BlackbirdModule;

/** Both jobs in Kafka Streams, for this one schema. Arguments: job, brokers, group, input, output, rejects, days. */
public final class Peer {
  public static final class Place {
    public String country, city;
    public long asn;
  }

  public static final class Sent {
    public String timestamp, status, trace, client, method, host, path, protocol, upstream_ms, agent, referer, cipher;
    public long bytes, received, logged;
    public double wait_ms;
    public boolean cached;
    public Place geo;
  }

  public record Typed(
      String timestamp, int status, long bytes, String trace, String client, String method, String host, String path,
      String protocol, long received, double wait_ms, Integer upstream_ms, boolean cached, String agent,
      String referer, String logged, String cipher, String country, String city, long asn) {}

  // Buffers are kept by the thread, which is faster than the default of a shared pool.
  private static final JsonMapper JSON = JsonMapper.builder(
          JsonFactory.builder().recyclerPool(JsonRecyclerPools.threadLocalPool()).rootValueSeparator("").build())
      .addModule(new BlackbirdModule())
      .disable(DeserializationFeature.FAIL_ON_TRAILING_TOKENS)
      .disable(SerializationFeature.FLUSH_AFTER_WRITE_VALUE)
      .build();
  private static final ObjectReader SENT = JSON.readerFor(Sent.class);
  private static final ObjectWriter TYPED = JSON.writerFor(Typed.class);
  private static final DateTimeFormatter TO_THE_MILLISECOND =
      new DateTimeFormatterBuilder().appendInstant(3).toFormatter();
  private static long maxAgeMillis;

  private static String orNull(String text) {
    return "-".equals(text) ? null : text;
  }

  /** Null for a row that is bad or too old. */
  private static Typed type(byte[] data, int start, int end) {
    try {
      Sent row = SENT.readValue(data, start, end - start);
      if (System.currentTimeMillis() - Instant.parse(row.timestamp).toEpochMilli() > maxAgeMillis) {
        return null;
      }
      Integer upstream = orNull(row.upstream_ms) == null ? null : Integer.valueOf(row.upstream_ms);
      return new Typed(
          row.timestamp, Integer.parseInt(row.status), row.bytes, orNull(row.trace), orNull(row.client),
          orNull(row.method), orNull(row.host), orNull(row.path), orNull(row.protocol), row.received, row.wait_ms,
          upstream, row.cached, orNull(row.agent), orNull(row.referer),
          TO_THE_MILLISECOND.format(Instant.ofEpochMilli(row.logged)), orNull(row.cipher), orNull(row.geo.country),
          orNull(row.geo.city), row.geo.asn);
    } catch (JacksonException | NumberFormatException | DateTimeException _) {
      return null;
    }
  }

  private static final class OneRow extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    @Override
    public void process(Record<byte[], byte[]> message) {
      Typed row = type(message.value(), 0, message.value().length);
      if (row == null) {
        context().forward(message, "bad");
      } else {
        context().forward(message.withValue(TYPED.writeValueAsBytes(row)), "good");
      }
    }
  }

  private static final class PackedRows extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    private final ByteArrayOutputStream packed = new ByteArrayOutputStream();

    @Override
    public void process(Record<byte[], byte[]> message) {
      byte[] lines = Zstd.decompress(message.value(), (int) Zstd.getFrameContentSize(message.value()));
      packed.reset();
      try (JsonGenerator out = JSON.createGenerator(packed)) {
        for (int start = 0, end = 0; start < lines.length; start = ++end) {
          while (end < lines.length && lines[end] != '\n') {
            end++;
          }
          Typed row = type(lines, start, end);
          if (row == null) {
            context().forward(message.withValue(Arrays.copyOfRange(lines, start, end)), "bad");
          } else {
            TYPED.writeValue(out, row);
            out.writeRaw('\n');
          }
        }
      }
      context().forward(message.withValue(packed.toByteArray()), "good");
    }
  }

  static void main(String[] arguments) throws InterruptedException {
    boolean packed = arguments[0].equals("packed");
    maxAgeMillis = TimeUnit.DAYS.toMillis(Long.parseLong(arguments[6]));
    ProcessorSupplier<byte[], byte[], byte[], byte[]> typing = packed ? PackedRows::new : OneRow::new;
    Topology topology = new Topology()
        .addSource("raw", new ByteArrayDeserializer(), new ByteArrayDeserializer(), arguments[3])
        .addProcessor("type", typing, "raw")
        .addSink("good", arguments[4], new ByteArraySerializer(), new ByteArraySerializer(), "type")
        .addSink("bad", arguments[5], new ByteArraySerializer(), new ByteArraySerializer(), "type");

    Properties settings = new Properties();
    settings.putAll(Map.of(
        "bootstrap.servers", arguments[1],
        "application.id", arguments[2],
        "state.dir", "state",
        "processing.guarantee", "exactly_once_v2",
        "commit.interval.ms", 150, // As often as stream-ingest, and less often than its own default.
        "consumer.max.poll.records", packed ? 20 : 5000,
        "producer.compression.type", "lz4",
        "producer.batch.size", 1_000_000,
        "producer.linger.ms", 100));
    KafkaStreams streams = new KafkaStreams(topology, settings);
    streams.setStateListener((state, _) -> {
      if (state == KafkaStreams.State.ERROR) {
        Runtime.getRuntime().halt(1);
      }
    });
    streams.start();
    Thread.sleep(Long.MAX_VALUE);
  }
}
