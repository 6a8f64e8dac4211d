<!-- The jars of the Kafka broker that tests and benchmarks start. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>stream-ingest</groupId>
    <artifactId>parent</artifactId>
    <version>0</version>
    <relativePath>parent.xml</relativePath>
  </parent>
  <artifactId>test-kafka</artifactId>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka_2.13</artifactId>
      <version>4.4.0</version>
    </dependency>
  </dependencies>
</project>
