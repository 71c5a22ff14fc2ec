// Two Spring Kafka listeners that always fail, so that Spring itself writes dead letters: one
// through DeadLetterPublishingRecoverer to PREFIX-blocking-dlt, and one through a retry topic to
// PREFIX-retrying-dlt. Usage: DeadLetters BROKER PREFIX TIMESTAMP. It runs until it is killed.
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.internals.RecordHeader;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.springframework.context.annotation.AnnotationConfigApplicationContext;
import org.springframework.context.annotation.Bean;
import org.springframework.context.annotation.Configuration;
import org.springframework.kafka.annotation.EnableKafka;
import org.springframework.kafka.annotation.EnableKafkaRetryTopic;
import org.springframework.kafka.annotation.KafkaListener;
import org.springframework.kafka.annotation.RetryableTopic;
import org.springframework.kafka.config.ConcurrentKafkaListenerContainerFactory;
import org.springframework.kafka.config.TopicBuilder;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaAdmin;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.DeadLetterPublishingRecoverer;
import org.springframework.kafka.listener.DefaultErrorHandler;
import org.springframework.scheduling.concurrent.ThreadPoolTaskScheduler;
import org.springframework.util.backoff.FixedBackOff;

@Configuration(proxyBeanMethods = false)
@EnableKafka
@EnableKafkaRetryTopic
public class DeadLetters {
    static String broker;
    static String prefix;

    public static class Listeners {
        @KafkaListener(topics = "${prefix}-blocking", groupId = "${prefix}-blocking")
        public void blocking(String value) {
            throw new IllegalStateException("no customer " + value.length());
        }

        @RetryableTopic(attempts = "2", numPartitions = "2")
        @KafkaListener(topics = "${prefix}-retrying", groupId = "${prefix}-retrying")
        public void retrying(String value) {
            throw new IllegalStateException("no customer " + value.length());
        }
    }

    @Bean
    Listeners listeners() {
        return new Listeners();
    }

    @Bean
    ThreadPoolTaskScheduler scheduler() {
        return new ThreadPoolTaskScheduler();
    }

    @Bean
    KafkaAdmin admin() {
        return new KafkaAdmin(Map.of("bootstrap.servers", broker));
    }

    @Bean
    KafkaAdmin.NewTopics topics() {
        return new KafkaAdmin.NewTopics(
                TopicBuilder.name(prefix + "-blocking").partitions(2).build(),
                TopicBuilder.name(prefix + "-blocking-dlt").partitions(2).build(),
                TopicBuilder.name(prefix + "-retrying").partitions(2).build());
    }

    @Bean
    KafkaTemplate<String, String> kafkaTemplate() {
        return new KafkaTemplate<>(new DefaultKafkaProducerFactory<>(
                Map.of("bootstrap.servers", broker), new StringSerializer(), new StringSerializer()));
    }

    @Bean
    ConcurrentKafkaListenerContainerFactory<String, String> kafkaListenerContainerFactory(
            KafkaTemplate<String, String> template) {
        var factory = new ConcurrentKafkaListenerContainerFactory<String, String>();
        factory.setConsumerFactory(new DefaultKafkaConsumerFactory<>(
                Map.of("bootstrap.servers", broker, "auto.offset.reset", "earliest"),
                new StringDeserializer(), new StringDeserializer()));
        var recoverer = new DeadLetterPublishingRecoverer(
                template, (record, cause) -> new TopicPartition(record.topic() + "-dlt", 0));
        factory.setCommonErrorHandler(new DefaultErrorHandler(recoverer, new FixedBackOff(0, 0)));
        return factory;
    }

    public static void main(String[] arguments) throws Exception {
        broker = arguments[0];
        prefix = arguments[1];
        System.setProperty("prefix", prefix);
        var context = new AnnotationConfigApplicationContext(DeadLetters.class);
        @SuppressWarnings("unchecked")
        KafkaTemplate<String, String> template = context.getBean(KafkaTemplate.class);
        long stamp = Long.parseLong(arguments[2]);
        for (String topic : List.of(prefix + "-blocking", prefix + "-retrying")) {
            for (int i = 0; i < 3; i++) {
                template.send(new ProducerRecord<>(topic, 1, stamp + i, "key" + i, "ok".repeat(i + 1),
                        List.of(new RecordHeader("trace", new byte[] {'t'})))).get();
            }
        }
    }
}
