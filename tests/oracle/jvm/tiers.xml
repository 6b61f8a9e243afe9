<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>

  <groupId>kafkafs-offline</groupId>
  <artifactId>tiers</artifactId>
  <version>0</version>
  <description>Tiered storage plug-ins, one to a profile, without the jars that a broker has itself.</description>

  <profiles>
    <profile>
      <id>local</id>
      <dependencies>
        <dependency>
          <groupId>org.apache.kafka</groupId>
          <artifactId>kafka-storage</artifactId>
          <version>4.4.0</version>
          <classifier>test-fixtures</classifier>
          <exclusions>
            <exclusion>
              <groupId>*</groupId>
              <artifactId>*</artifactId>
            </exclusion>
          </exclusions>
        </dependency>
      </dependencies>
    </profile>
    <profile>
      <id>aiven</id>
      <dependencies>
        <dependency>
          <groupId>io.aiven</groupId>
          <artifactId>tiered-storage-for-apache-kafka-core</artifactId>
          <version>1.0.0</version>
        </dependency>
        <dependency>
          <groupId>io.aiven</groupId>
          <artifactId>tiered-storage-for-apache-kafka-storage-filesystem</artifactId>
          <version>1.0.0</version>
        </dependency>
      </dependencies>
    </profile>
  </profiles>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <excludeArtifactIds>kafka-clients,kafka-storage-api,kafka-server-common,slf4j-api,slf4j-log4j12,slf4j-reload4j</excludeArtifactIds>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
