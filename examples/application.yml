# A Spring application's file, for check_config. Set DB_URL to try another database.
server:
  port: 8080
spring:
  datasource:
    url: "${DB_URL:jdbc:sqlite::memory:}"
    druid:
      initial-size: 2
      max-active: 20
      max-wait: 60000
      filter:
        stat:
          slow-sql-millis: 2000
