import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelEoSStreamProcessor;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.MessageListener;

/**
 * Runs a peer until it is killed: first on the warm-up topic, and then on the measured one. Like
 * weir, each keeps the order of keys and commits every second. Settings are system properties.
 */
final class Peer {
    private static final Duration COMMIT_INTERVAL = Duration.ofSeconds(1);
    private static final Duration LONGEST_WARM_UP = Duration.ofSeconds(15);
    private static final int THREADS = Integer.getInteger("threads");

    private Peer() {}

    public static void main(String[] arguments) throws Exception {
        String group = System.getProperty("group");
        Tally warming = new Tally();
        AutoCloseable warm = start(System.getProperty("warm.topic"), group + "-warm", warming);
        long until = System.nanoTime() + LONGEST_WARM_UP.toNanos();
        while (warming.handled() < Long.getLong("warm.records") && System.nanoTime() < until) {
            Thread.sleep(10);
        }
        warm.close();
        start(System.getProperty("topic"), group, new Tally(Path.of(System.getProperty("tally"))));
        Thread.currentThread().join();
    }

    private static AutoCloseable start(String topic, String group, Tally tally) {
        Map<String, Object> settings = new HashMap<>();
        settings.put("bootstrap.servers", System.getProperty("bootstrap"));
        settings.put("group.id", group);
        settings.put("auto.offset.reset", "earliest");
        settings.put("enable.auto.commit", "false");
        settings.put("max.poll.records", System.getProperty("poll"));
        settings.put("receive.buffer.bytes", -1);
        settings.put("key.deserializer", ByteArrayDeserializer.class);
        settings.put("value.deserializer", ByteArrayDeserializer.class);
        return System.getProperty("peer").equals("spring")
                ? spring(topic, settings, tally)
                : parallelConsumer(topic, settings, tally);
    }

    private static AutoCloseable spring(String topic, Map<String, Object> settings, Tally tally) {
        var properties = new ContainerProperties(topic);
        properties.setAckMode(ContainerProperties.AckMode.TIME);
        properties.setAckTime(COMMIT_INTERVAL.toMillis());
        properties.setSyncCommits(false);
        MessageListener<byte[], byte[]> listener = record -> tally.record(record.value());
        properties.setMessageListener(listener);
        var consumers = new DefaultKafkaConsumerFactory<byte[], byte[]>(settings);
        var container = new ConcurrentMessageListenerContainer<>(consumers, properties);
        container.setConcurrency(THREADS);
        container.start();
        return container::stop;
    }

    private static AutoCloseable parallelConsumer(
            String topic, Map<String, Object> settings, Tally tally) {
        // Its keys need equals, which arrays lack.
        settings.put("key.deserializer", "org.apache.kafka.common.serialization.StringDeserializer");
        var options =
                ParallelConsumerOptions.<String, byte[]>builder()
                        .consumer(new KafkaConsumer<>(settings))
                        .ordering(ParallelConsumerOptions.ProcessingOrder.KEY)
                        .maxConcurrency(THREADS)
                        .messageBufferSize(Integer.getInteger("buffer", 0))
                        .commitInterval(COMMIT_INTERVAL)
                        .build();
        var processor =
                new ParallelEoSStreamProcessor<String, byte[]>(options) {
                    @Override
                    protected ThreadPoolExecutor setupWorkerPool(int size) {
                        return Boolean.getBoolean("virtual")
                                ? virtualPool(size)
                                : super.setupWorkerPool(size);
                    }
                };
        processor.subscribe(List.of(topic));
        processor.poll(context -> tally.record(context.value()));
        return processor::close;
    }

    /** By reflection, so that this compiles on Java 17. */
    private static ThreadPoolExecutor virtualPool(int size) {
        try {
            Object builder = Thread.class.getMethod("ofVirtual").invoke(null);
            Object factory =
                    Class.forName("java.lang.Thread$Builder").getMethod("factory").invoke(builder);
            return new ThreadPoolExecutor(
                    size, size, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>(),
                    (ThreadFactory) factory);
        } catch (ReflectiveOperationException cause) {
            throw new IllegalStateException("virtual threads need Java 21", cause);
        }
    }
}
