<!-- The jars of the Kafka Streams peer. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>stream-ingest</groupId>
    <artifactId>parent</artifactId>
    <version>0</version>
    <relativePath>../../../services/java/parent.xml</relativePath>
  </parent>
  <artifactId>peer-kafka-streams</artifactId>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>kafka-streams</artifactId>
      <version>4.4.0</version>
    </dependency>
    <dependency>
      <groupId>tools.jackson.core</groupId>
      <artifactId>jackson-databind</artifactId>
      <version>3.3.1</version>
    </dependency>
    <dependency>
      <groupId>tools.jackson.module</groupId>
      <artifactId>jackson-module-blackbird</artifactId>
      <version>3.3.0</version>
    </dependency>
    <!-- Or Kafka's older one would win. -->
    <dependency>
      <groupId>com.fasterxml.jackson.core</groupId>
      <artifactId>jackson-annotations</artifactId>
      <version>2.23</version>
    </dependency>
  </dependencies>
</project>
