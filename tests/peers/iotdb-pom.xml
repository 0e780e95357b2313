<!-- Apache IoTDB's two servers. scripts/tools.sh gives the version. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>metergate</groupId>
  <artifactId>test-store</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.iotdb</groupId>
      <artifactId>iotdb-server</artifactId>
      <version>${iotdb.version}</version>
    </dependency>
    <dependency>
      <groupId>org.apache.iotdb</groupId>
      <artifactId>iotdb-confignode</artifactId>
      <version>${iotdb.version}</version>
    </dependency>
  </dependencies>
</project>
