import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import io.debezium.engine.format.Json;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Runs Debezium's embedded engine. Arguments: its properties, a file, and optionally a broker. Each message is added to
 * the file as a line like those of kcat -J, after it has been sent to its topic on the broker.
 */
public class RunDebezium {
  public static void main(String[] args) throws Exception {
    var settings = new Properties();
    settings.load(Files.newBufferedReader(Path.of(args[0])));
    var out = Files.newBufferedWriter(Path.of(args[1]));
    var text = new StringSerializer();
    var producer =
        args.length < 3 ? null : new KafkaProducer<>(Map.of("bootstrap.servers", args[2], "linger.ms", 0), text, text);
    var json = new ObjectMapper();
    var offsets = new HashMap<String, Long>();

    DebeziumEngine.ChangeConsumer<ChangeEvent<String, String>> consumer =
        (events, committer) -> {
          try {
            for (var event : events) {
              var message = new ProducerRecord<>(event.destination(), event.key(), event.value());
              var line = json.createObjectNode().put("topic", event.destination()).put("partition", 0);
              var headers = line.putArray("headers");
              for (var header : event.<String>headers()) {
                var value = String.valueOf(header.getValue());
                message.headers().add(header.getKey(), value.getBytes(UTF_8));
                headers.add(header.getKey()).add(value);
              }
              if (producer != null) {
                producer.send(message).get();
              }
              line.put("offset", offsets.merge(event.destination(), 1L, Long::sum) - 1);
              out.write(line.put("key", event.key()).put("payload", event.value()) + "\n");
              committer.markProcessed(event);
            }
            out.flush();
            committer.markBatchFinished();
          } catch (IOException | ExecutionException e) {
            throw new IllegalStateException(e);
          }
        };
    DebeziumEngine.create(Json.class, Json.class, Json.class).using(settings).notifying(consumer).build().run();
    System.exit(1);
  }
}
