import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** A stock client that knows nothing of Antecede: Relay URL FROM TO. */
final class Relay {
  private Relay() {}

  public static void main(String[] arguments) throws Exception {
    Map<String, Object> config = Map.of("bootstrap.servers", arguments[0].replace("kafka://", ""));
    var reader = new ByteArrayDeserializer();
    var writer = new ByteArraySerializer();
    try (var consumer = new KafkaConsumer<>(config, reader, reader);
        var producer = new KafkaProducer<>(config, writer, writer)) {
      var source = List.of(new TopicPartition(arguments[1], 0));
      consumer.assign(source);
      consumer.seekToBeginning(source);
      var record = consumer.poll(Duration.ofSeconds(30)).iterator().next();
      var foreign = new String(record.headers().lastHeader("foreign").value(), StandardCharsets.UTF_8);
      System.out.println(HexFormat.of().formatHex(record.value()) + " " + foreign);

      producer.send(new ProducerRecord<>(arguments[2], 0, record.key(), record.value(), record.headers())).get();
      producer.send(new ProducerRecord<>(arguments[2], "plain".getBytes(StandardCharsets.UTF_8))).get();
    }
  }
}
