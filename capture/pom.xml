<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
         xsi:schemaLocation="http://maven.apache.org/POM/4.0.0 https://maven.apache.org/xsd/maven-4.0.0.xsd">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>io.stallwatch</groupId>
    <artifactId>stallwatch-parent</artifactId>
    <version>0.2.0</version>
  </parent>
  <artifactId>stallwatch-capture</artifactId>
  <description>Captures evidence from a live process.</description>

  <dependencies>
    <dependency>
      <groupId>io.stallwatch</groupId>
      <artifactId>stallwatch-core</artifactId>
      <version>${project.version}</version>
    </dependency>
    <dependency>
      <groupId>io.stallwatch</groupId>
      <artifactId>stallwatch-core</artifactId>
      <version>${project.version}</version>
      <type>test-jar</type>
      <scope>test</scope>
    </dependency>
  </dependencies>
</project>
