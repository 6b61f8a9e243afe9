<?xml version="1.0" encoding="UTF-8"?>
<!-- Apicurio's POMs name further repositories. Everything must come from Maven Central. -->
<settings>
  <mirrors>
    <mirror>
      <id>only-central</id>
      <mirrorOf>*,!central</mirrorOf>
      <url>file:///dev/null</url>
      <blocked>true</blocked>
    </mirror>
  </mirrors>
</settings>
